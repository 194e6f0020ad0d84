import asyncio
import json
import re
import sys
from dataclasses import replace

import pytest

from assistant.config.evolve import Mode
from assistant.errors import SetupError, Unavailable
from assistant.harness import Harness
from assistant.harness.release import configured_release
from assistant.models import Completion
from assistant.state import State
from evolve.archive import Archive
from evolve.archive import archive as archive_module
from evolve.archive.export import query
from evolve.archive.records import (
    KINDS,
    Candidate,
    Cost,
    Curation,
    GateDecision,
    Hypothesis,
    Idea,
    Inheritance,
    Round,
    Score,
    ThresholdFit,
    Weights,
)
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from evolve.gate import ledger as ledger_module
from evolve.loop import evolve, gpu
from evolve.loop.context import RunContext
from evolve.report import evolution
from evolve.report.status import Status, shapley
from evolve.search.race import Race
from tests.evolve.loop.sums import SIZES, pair
from tests.evolve.shop import POLICY, ROLES, invoke, make_spider, rolesql

SMALL = {"learn": 3, "select": 3, "gate": 12}


def serving(sums) -> str | None:
    with State(sums.config.state) as state:
        return state.releases.chosen().get("shop")


def prefer_threshold(monkeypatch, threshold):
    async def preferring(race, pair, length):
        return replace(await score(race, pair, length), unsure_below=threshold)

    score = Race.score
    monkeypatch.setattr(Race, "score", preferring)


def as_before_the_fit_step(archive, fit):
    """A fitted threshold was stored as one more candidate, and none as nothing."""
    (archive.folder / "records/fits/1.json").unlink()
    if fit.unsure_below is not None:
        idea = Idea(editor="race", part="vote.unsure_below", change=f"{fit.unsure_below:g}", targets=())
        hypothesis = Hypothesis(base=fit.winner.harness, ideas=(idea,), directive="exploit", reason="")
        archive.put(
            Candidate(round=1, slot=0, hypothesis=hypothesis, checkpoint=fit.pair.checkpoint, child=fit.pair.harness)
        )


def test_a_night_from_the_command_line_ends_in_a_release_that_is_approved_and_rolled_back(sums, monkeypatch):
    monkeypatch.setattr("assistant.models.open_model", sums.open_model)
    asyncio.run(sums.build(hypotheses=5))
    assert rolesql("evolve", "status").items() >= {"rounds": 0, "promotions": 0, "candidates": 0}.items()

    status = rolesql("evolve", "run", "set", "--rounds", 1, "--detailed-exit", status=10)
    assert status.pop("run")["ended"] == "rounds"
    assert status == rolesql("evolve", "status")
    assert (status["rounds"], status["promotions"], status["candidates"]) == (1, 1, 6)
    assert [line["scores"]["safe_ex"] for line in status["history"]] == pytest.approx([1 / 3, 1])
    [shares] = status["attribution"]
    assert (shares["split"], shares["harness"], shares["weights"]) == ("test", *[pytest.approx(1 / 3)] * 2)
    assert status["model_calls"] == len(sums.requests)
    assert all(model.closed for model in sums.models)

    release = status["history"][-1]["release"]
    assert serving(sums) is None
    assert rolesql("release", "approve")["id"] == release == serving(sums)
    rolesql("release", "rollback")
    # The pair that was rolled back is still the best, and does not come back.
    assert rolesql("evolve", "run", "set", "--mode", "model_only", "--rounds", 1)["promotions"] == 1
    assert (sums.archive.get(GateDecision, 2).reasons, serving(sums)) == (
        ("The best pair had its test in round 1.",),
        None,
    )

    with State(sums.config.state) as state:
        second, first = state.reports.of("shop")
        page = state.reports.html("shop", second.run)
    assert (first.release, first.summary) == (release, "Run 1 is finished. Round 1: promoted.")
    assert all(part in page for part in ("Round 1: promoted", "+  verify:", "<svg", "TIMR", "share of the gain"))
    assert not re.search(r'<script|<link|(src|href)="(?!#)', page)
    found = rolesql("evolve", "query", "SELECT split, count(DISTINCT question_id) FROM outcomes GROUP BY 1")
    assert dict(found["rows"]) == SIZES


def test_each_half_gets_its_shapley_share():
    assert shapley(44.3, 53.6, 59.2, 64.2) == pytest.approx((7.15, 12.75, 4.3))


@pytest.mark.usefixtures("undrawn")
class TestRuns:
    async def test_harness_only_trains_nothing_and_stops_when_patience_runs_out(self, sums):
        await sums.build(SMALL, hypotheses=5, publish="at_once")
        assert (await sums.run(mode=Mode.harness_only, rounds=9, patience=1)).ended == "patience"
        assert ([record.round for record in sums.archive.all(Round)], sums.trainings) == ([0, 1, 2], [])
        # Four wins on the gate's twelve questions could be luck, so not even `at_once` serves it.
        decision = sums.archive.get(GateDecision, 1)
        assert (decision.verdict, decision.approvable, serving(sums)) == ("inconclusive", True, None)
        with State(sums.config.state) as state:
            [offer] = state.releases.offers("shop")
            comparison = state.releases.comparison("shop", offer.release)
        safe_ex, gained = comparison.scores[0], {(answer.before, answer.after) for answer in comparison.changed}
        assert (comparison.against, gained) == (configured_release(sums.config.model).id, {("unanswered", "right")})
        assert safe_ex.after > safe_ex.before and comparison.changed[0].sql_after.startswith("SELECT id + ?")
        assert "is untested by the gate" in offer.comment

    @pytest.mark.parametrize(("mode", "safe_ex", "fits"), [(Mode.full, 2 / 3, True), (Mode.model_only, 1 / 3, False)])
    async def test_weights_that_guess_at_what_is_withheld_win_by_holding_back(self, sums, mode, safe_ex, fits):
        honest = sums.draft

        def draft(request, checkpoint):
            if checkpoint.adapter and request.messages[-1].content.endswith("6 to each salary."):
                return [Completion("```sql\nSELECT id FROM staff\n```", (-5.0,))]
            return honest(request, checkpoint)

        sums.draft = draft
        await sums.build({"learn": 3, "select": 12, "gate": 3}, editors=["library"])
        await sums.run(mode=mode, rounds=1)
        first, last = (line.scores for line in Status.of(sums.archive).history)
        stage = sums.archive.harness(sums.archive.get(Round, 1).best.harness).stages.confidence
        threshold = stage.unsure_below if stage else 0
        assert (last["safe_deny"], threshold > 0) == (first["safe_deny"], fits)
        assert last["safe_ex"] == pytest.approx(safe_ex, abs=0.09)
        assert (f"confidence.unsure_below at {threshold:g}" in evolution.page(sums.archive)) == fits
        assert sums.archive.get(ThresholdFit, 1).unsure_below == (threshold or None)
        assert (sums.archive.all(Candidate), Status.of(sums.archive).candidates) == ([], 1 + bool(stage))

    @pytest.mark.parametrize(("budget", "is_fitted"), [(0.3, True), (0.01, False)])
    async def test_new_weights_are_fitted_to_the_budget_or_said_to_be_uncalibrated(self, sums, budget, is_fitted):
        await sums.build({"learn": 3, "select": 9, "gate": 3})
        stage = {"unsure_below": 0.1, "wrong_budget": budget, "fitted_for": "the old weights"}
        Harness.load(sums.folder / "bare").with_stages({"confidence": stage}).save(sums.folder / "bare")
        await sums.run(mode=Mode.model_only, rounds=1)
        release = sums.archive.release(sums.archive.get(Round, 1).best)
        stage = release.harness.stages.confidence
        assert release.checkpoint.adapter and stage.wrong_budget == budget
        assert stage.fitted_for == (release.checkpoint.id if is_fitted else None)
        assert (stage.weights is not None, stage.unsure_below > 0.5) == (is_fitted, is_fitted)

    @pytest.mark.parametrize(("first", "older"), [(None, False), (None, True), (0.001, False), (0.001, True)])
    async def test_a_new_threshold_buys_no_second_test_in_its_round_or_after(self, sums, monkeypatch, first, older):
        async def cut_off(context, pair, eval_set):
            if eval_set.cases[0].split == "gate":
                raise Unavailable("The model is down.")
            return await evaluate(context, pair, eval_set)

        await sums.build({"learn": 3, "select": 6, "gate": 21}, editors=["library"])
        with monkeypatch.context() as patch, pytest.raises(Unavailable):
            evaluate = RunContext._evaluate
            patch.setattr(RunContext, "_evaluate", cut_off)
            prefer_threshold(patch, first)
            await sums.run(rounds=1)
        fit = sums.archive.get(ThresholdFit, 1)
        if older:
            as_before_the_fit_step(sums.archive, fit)
        prefer_threshold(monkeypatch, 0.002)
        assert (await sums.run(rounds=1)).promoted
        await sums.run(rounds=1, mode=Mode.harness_only)
        tested, untested = sums.archive.all(GateDecision)
        assert (tested.shard, untested.reasons) == (1, ("The best pair had its test in round 1.",))
        assert fit.pair == tested.challenger != untested.challenger

    @pytest.mark.slow
    @pytest.mark.parametrize("mode", [Mode.full, Mode.latest_only])
    async def test_only_history_brings_other_bases_and_merges(self, sums, mode):
        await sums.build(SMALL, questions={"warm_start": 2, "adapt": 2}, keep_checkpoints=2)
        await sums.run(mode=mode, rounds=3, patience=3)
        archive = sums.archive
        bests = [record.best for record in archive.all(Round)]
        other_base = any(
            candidate.hypothesis.base != bests[candidate.round - 1].harness for candidate in archive.all(Candidate)
        )
        merged = any(weights.origin == "merged" for weights in archive.all(Weights))
        assert (other_base, merged) == (mode is Mode.full,) * 2
        assert not any(inheritance.errors for inheritance in archive.all(Inheritance))
        assert {row.source for row in sums.trainings[0].rows} == {"gold"}

        stored = {folder.name for folder in (archive.folder / "checkpoints").iterdir()}
        assert {bests[0].checkpoint, bests[-1].checkpoint} <= stored
        assert len(stored) <= 3 < query(archive, "SELECT count(files) FROM checkpoints")[1][0][0]

    async def test_only_learn_reaches_editors_and_training_and_a_bad_reply_is_archived(self, sums):
        await sums.build(hypotheses=12, strategy=True, editor={"name": "editor"})
        await sums.run(rounds=1)
        read = [request for model in sums.models if model.script is sums.editor for request in model.requests]
        assert all(request.thinking for request in read)
        learn = {str(number) for number in range(SIZES["learn"])}
        [data] = sums.trainings
        assert {row.case for row in data.rows} <= {case.id for case in sums.plan().dataset.cases("learn")}
        seen = {
            number for request in read for number in re.findall(r"Question: Add (\d+)", request.messages[0].content)
        }
        assert seen and len(seen) <= len(learn)
        assert "has no <advice>" in sums.archive.get(Curation, 1).error
        failed = [
            candidate for candidate in sums.archive.all(Candidate) if candidate.hypothesis.ideas[0].editor == "prompt"
        ]
        assert failed and all("has no <prompt>" in candidate.error for candidate in failed)

    async def test_a_public_data_set_evolves_across_databases_and_is_only_ever_offered(self, sums):
        sums.configure(hypotheses=3, publish="at_once")
        asked = {line["question"]: line["sql"] for line in map(pair, (2, 5, 8, 11, 14, 17))}
        source = read_spider(make_spider(sums.folder / "spider", dict(list(asked.items())[:1]), asked, "abc"))
        splits = {"a": "learn", "b": "select", "c": "gate", "shop": "test"}
        roles = {name: {"boss": ROLES["boss"]} for name in splits}
        await build_dataset(source, sums.folder / "set", roles=roles, splits=splits)
        archive = Archive(sums.folder / "public")
        assert (await evolve(sums.plan(rounds=1), archive)).promoted
        [candidate] = [
            candidate for candidate in archive.all(Candidate) if candidate.hypothesis.ideas[0].editor == "memory"
        ]
        assert {example.database for example in archive.harness(candidate.child).playbook.examples} == {None}
        with State(sums.config.state) as state:
            assert ([offer.approver for offer in state.releases.offers("shop")], serving(sums)) == ([""], None)

    async def test_runs_that_each_hit_their_budget_add_up_to_the_same_round(self, sums):
        await sums.build(SMALL)
        results = []
        while "rounds" not in results:
            results.append((await sums.run(rounds=1, model_calls=12)).ended)
        status = Status.of(sums.archive)
        assert (results[0], status.rounds, status.unfinished) == ("budget", 1, False)
        assert status.model_calls == len(sums.requests)
        assert (await sums.run(minutes=1e-9)).ended == "budget"

    async def test_an_outage_stops_the_run_and_counts_against_no_pair(self, sums):
        await sums.build(SMALL | {"gate": 21})
        drafted = sums.draft

        def down_for_the_incumbent(request, checkpoint):
            if not checkpoint.adapter and re.search(r"Add 1\d ", request.messages[-1].content):
                raise Unavailable("The model is down.")
            return drafted(request, checkpoint)

        sums.draft = down_for_the_incumbent
        with pytest.raises(Unavailable):
            await sums.run(rounds=1, mode=Mode.model_only)
        assert not sums.archive.all(GateDecision)

    async def test_what_would_go_wrong_later_is_refused_at_once(self, sums):
        await sums.build({"learn": 2, "gate": 2})
        with pytest.raises(SetupError, match="no `select` questions"):
            await sums.run()
        await sums.build(SMALL)
        (sums.folder / "policy.yaml").write_text(POLICY.replace("[salary]", "[salary, name]"))
        with pytest.raises(SetupError, match="policy of shop has changed"):
            await sums.run()
        assert not sums.models


@pytest.mark.slow
@pytest.mark.usefixtures("undrawn")
async def test_a_run_that_dies_after_every_single_write_ends_like_one_that_never_did(sums, monkeypatch):
    class Killed(BaseException):
        pass

    def records(archive):
        kinds = [kind for kind in KINDS if kind not in (Cost, Score)]
        return {
            (kind, record.key): record.model_dump(exclude={"time"}) for kind in kinds for record in archive.all(kind)
        }

    await sums.build(hypotheses=5, strategy=True, folder="calm", publish="on_approval")
    await sums.run(rounds=2)
    calm, calls = records(sums.archive), len(sums.requests)

    written, write = set(), archive_module.write_file

    def dying(path, text):
        write(path, text)
        news = (path, re.sub(r'"time":"[^"]*"', "", text) if path.name != "ledger.json" else len(text))
        if path.parent.name not in ("costs", "scores") and news not in written:
            written.add(news)
            raise Killed

    monkeypatch.setattr(archive_module, "write_file", dying)
    monkeypatch.setattr(ledger_module, "write_file", dying)
    sums.configure(hypotheses=5, strategy=True, folder="killed", publish="at_once")
    while Status.of(sums.archive).unfinished or not sums.archive.all(Round):
        with pytest.raises(Killed):
            await sums.run(rounds=2)
    assert len(written) > 40
    assert records(sums.archive) == calm
    assert (len(sums.requests), len(sums.trainings)) == (2 * calls, 4)
    assert [shard["passed"] for shard in json.loads((sums.archive.folder / "ledger.json").read_text())["shards"]] == [
        True
    ]
    with State(sums.config.state) as state:
        assert state.releases.fallbacks("shop") == [calm[Round, "1"]["release"], None]


def test_a_second_run_is_turned_away_with_its_own_status(sums):
    asyncio.run(sums.build({"learn": 1, "select": 1}))
    with sums.archive.held("shop"):
        result = invoke("evolve", "run", "set")
    assert (result.exit_code, "Another run is going on" in result.stderr) == (3, True)


def test_the_gpu_is_given_back_after_training_and_after_a_kill(sums, monkeypatch):
    def noting(word):
        return [sys.executable, "-SIc", f"print('{word}', file=open('log', 'a'))"]

    monkeypatch.setattr(gpu, "_held_by_others", lambda: 0.9)
    sums.configure(free_gpu=noting("freed"), restore_gpu=noting("restored"))
    settings, said = sums.config.evolve, []
    with gpu.room_to_train(settings, sums.folder, said.append):
        assert (sums.folder / "log").read_text() == "freed\n"
        left_by_a_kill = [path for path in sums.folder.iterdir() if "gpu" in path.name]
    left_by_a_kill[0].touch()
    for _ in range(2):
        gpu.restore_gpu(settings, sums.folder)
    assert ((sums.folder / "log").read_text().split(), said) == (["freed", "restored", "restored"], [])

    sums.configure()
    with gpu.room_to_train(sums.config.evolve, sums.folder, said.append):
        assert "holds 90% of the only GPU" in said[0]
