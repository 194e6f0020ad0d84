"""`evolve run` with no data set. The composer is replaced by sums, which the scripted model knows."""

import asyncio
import re
from dataclasses import replace
from pathlib import Path

import pytest

from assistant.errors import SetupError, Unavailable
from assistant.harness import Harness
from assistant.models import ModelSettings
from assistant.state import State
from evolve.archive.records import Adaptation, Candidate, Cost, GateDecision, Round, Selection
from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import DatasetSource, SourceDatabase, SourceQuestion
from evolve.editors import StructureEditor
from evolve.loop import evolve, night, preparation, steps, weights
from evolve.loop.budget import BudgetSpent
from evolve.loop.schedule import Schedule
from evolve.loop.weights import CheckpointBuilder
from policy import Policy
from tests.evolve.loop.sums import pair
from tests.evolve.shop import POLICY, ROLES, invoke, make_spider, rolesql

pytestmark = pytest.mark.usefixtures("undrawn")


@pytest.fixture(autouse=True)
def _composed(sums, monkeypatch):
    async def collect(written, path, database, *more):
        entries = [
            SourceQuestion(
                SourceRecord(Path("synthetic"), n, n, {}), "shop", **pair(n), roles=("boss",), synthetic=True
            )
            for n in range(2, 16)
        ]
        origin = SourceDatabase(sums.config.databases["shop"].url, policy=Policy.from_yaml(POLICY))
        return DatasetSource("own", entries, {"shop": origin}, path.resolve())

    def editor(request):
        asked = request.messages[-1].content
        if not (number := re.search(r"\d+", asked)):
            return "A fact."
        return f" Raise each id by {number[0]}." if request.prefill == "1." else f"SELECT id + {number[0]} FROM staff"

    sums.editor = editor
    monkeypatch.setattr(preparation, "collect", collect)
    monkeypatch.setattr(preparation, "_SELECT_ONE_IN", 2)
    monkeypatch.setattr(preparation, "first_model", lambda say: ModelSettings(name="editor"))
    monkeypatch.setattr(night, "_is_too_large", lambda *arguments: False)
    monkeypatch.setattr("assistant.models.open_model", sums.open_model)


def test_with_no_labelled_question_a_night_rewords_trains_and_offers_an_untested_release(sums, monkeypatch):
    def train(builder, data, start, out, recipe):
        assert all(model.closed for model in sums.models)
        minutes.append(builder.minutes_left())
        return sums._train(data, start, out)

    minutes = []
    monkeypatch.setattr(CheckpointBuilder, "_train", train)
    spider = read_spider(make_spider(sums.folder / "spider", train_databases="a"))
    asyncio.run(build_dataset(spider, sums.folder / "general", roles={"a": ROLES}, splits={"a": "learn"}))
    sums.configure(role="boss", general="general", rounds=2, hypotheses=3)
    status = rolesql("evolve", "run", "--minutes", 60)

    cases = list(Dataset.load(sums.archive.folder / "cases").cases())
    assert len(cases) == 28 and len({(case.cluster, case.split) for case in cases}) == 14
    asked = [row.messages[-1].content for row in sums.trainings[0].rows]
    general = [text for text in asked if not re.search("Add|Raise", text)]
    assert any("Raise each id" in text for text in asked) and len(general) / len(asked) == pytest.approx(0.2, abs=0.05)
    assert {row.source for row in sums.trainings[0].rows} == {"gold"} and 40 < minutes[0] < 60
    edits = sums.archive.all(Candidate)
    assert {edit.round for edit in edits} == {1}
    assert not [edit for edit in edits if re.search("vote|confidence|playbook|prompt", str(edit.hypothesis))]

    with State(sums.config.state) as state:
        offer = next(offer for offer in state.releases.offers("shop") if offer.release == status["run"]["release"])
        assert offer.pending and "is untested by the gate" in offer.comment and "fitted to earlier" in offer.comment
        assert state.releases.load(offer.release).checkpoint.adapter and not state.releases.chosen()
    assert sums.archive.get(GateDecision, 2).needs >= 60
    assert [folder.parent.name for folder in sums.archive.folder.glob("scoring/*/profiles")] == ["general"]

    sums.models.clear()
    rolesql("evolve", "run", "--rounds", 0)
    assert not [model for model in sums.models if model.script is sums.editor]
    assert len(list(Dataset.load(sums.archive.folder / "cases").cases())) == 28


@pytest.mark.parametrize("settings", [{"editor": False}, {"minutes": 0.001}, {}], ids=["off", "no time", "failing"])
def test_templates_alone_end_in_trained_weights_too(sums, settings):
    def down(request):
        raise Unavailable("The model is down.")

    sums.editor = down
    sums.configure(rounds=1, **settings)
    assert rolesql("evolve", "run", "--role", "boss")["run"]["release"]
    assert bool(sums.archive.get(Cost, "0-reword")) == (not settings) and len(sums.trainings) == 1


@pytest.mark.parametrize(
    ("stage", "threshold"),
    [
        ({"unsure_below": 0.2, "fitted_for": "earlier"}, 0.6),
        ({"unsure_below": 0.2, "wrong_budget": 0.1}, 0.6),
        ({"unsure_below": 0.2}, 0.2),
    ],
    ids=["fitted", "calibrated", "chosen"],
)
def test_a_low_threshold_that_was_fitted_to_earlier_weights_is_not_kept(sums, stage, threshold):
    sums.configure(role="boss", editor=False, rounds=1)
    Harness.load(sums.folder / "bare").with_stages({"confidence": stage | {"weights": {"bias": 2}}}).save(
        sums.folder / "bare"
    )
    offered = rolesql("evolve", "run")["run"]["release"]
    with State(sums.config.state) as state:
        assert state.releases.load(offered).harness.stages.confidence.unsure_below == threshold


def test_a_training_that_was_stopped_goes_on_within_the_next_budget(sums, monkeypatch):
    def stopped(builder, data, start, out, recipe):
        begun.append((out, builder.minutes_left()))
        raise SetupError("Too little memory is free.")

    begun = []
    monkeypatch.setattr(CheckpointBuilder, "_train", stopped)
    sums.configure(role="boss", editor=False)
    assert [invoke("evolve", "run", "--minutes", minutes).exit_code for minutes in (480, 20)] == [2, 2]
    assert begun[0][0] == begun[1][0] and begun[0][1] > 300 and 10 < begun[1][1] < 20


def test_a_night_also_teaches_repairs_and_says_what_it_cannot_learn(sums, monkeypatch):
    async def make_rows(*arguments, repairs, **options):
        assert repairs == 0.1
        return replace(await real(*arguments, **options), left_out={"secret": 3})

    real = weights.make_rows
    monkeypatch.setattr(weights, "make_rows", make_rows)
    sums.configure(role="boss", editor=False, rounds=1)
    assert "gave no row: 3 secret." in invoke("evolve", "run").stderr


async def test_weights_are_trained_under_the_edited_harness_and_the_gate_waits_for_them(sums):
    await sums.build(rounds=2, hypotheses=8)
    result = await evolve(replace(sums.plan(), schedule=Schedule(3600)), sums.archive)
    edited, trained = sums.archive.all(GateDecision)
    assert (edited.verdict, edited.shard, trained.verdict) == ("no challenge", None, "promoted")
    assert sums.archive.harness(edited.challenger.harness).stages.verify and not sums.archive.get(Round, 1).release
    assert [data.harness for data in sums.trainings] == [sums.archive.get(Selection, 2).pair.harness]
    assert sums.archive.get(Selection, 2).pair == edited.challenger and result.release


async def stop(*arguments, **options):
    raise BudgetSpent("Stopped.")


async def test_a_round_that_began_with_edits_and_was_stopped_in_training_goes_on_training(sums, monkeypatch):
    def train(builder, data, start, out, recipe):
        begun.append((out, recipe.epochs))
        if len(begun) == 1:
            raise BudgetSpent("Stopped.")
        return sums._train(data, start, out)

    begun = []
    monkeypatch.setattr(CheckpointBuilder, "_train", train)
    await sums.build(hypotheses=8)
    with monkeypatch.context() as patch:
        patch.setattr(steps, "select", stop)
        await evolve(replace(sums.plan(), schedule=Schedule(3600)), sums.archive)
    await evolve(replace(sums.plan(rounds=1), schedule=Schedule(3600)), sums.archive)
    await evolve(replace(sums.plan(rounds=2), schedule=Schedule(3600)), sums.archive)
    decision = sums.archive.get(GateDecision, 1)
    assert begun[0] == begun[1] and decision.verdict == "promoted"
    assert sums.archive.harness(decision.challenger.harness).stages.verify


async def test_a_round_whose_pair_is_settled_trains_no_weights_that_it_would_drop(sums, monkeypatch):
    await sums.build(hypotheses=8)
    with monkeypatch.context() as patch:
        patch.setattr(steps, "challenge", stop)
        await evolve(replace(sums.plan(), schedule=Schedule(3600)), sums.archive)
    result = await evolve(replace(sums.plan(rounds=1), schedule=Schedule(3600)), sums.archive)
    assert result.release and not sums.trainings


async def test_edits_that_gain_nothing_do_not_end_a_night_before_its_training(sums, monkeypatch):
    monkeypatch.setattr(StructureEditor, "ideas", lambda *_: [])
    await sums.build(rounds=9, patience=1, editors=["structure"])
    await evolve(replace(sums.plan(), schedule=Schedule(3600)), sums.archive)
    assert sums.archive.all(Adaptation)[0].round == 2 and sums.archive.get(GateDecision, 2).verdict == "promoted"


@pytest.mark.parametrize(("editors", "learns"), [([], False), (["memory"], True)])
def test_synthetic_questions_enter_a_playbook_only_on_request(sums, editors, learns):
    sums.configure(role="boss", editor=False, mode="harness-only", rounds=1, hypotheses=64, editors=editors)
    rolesql("evolve", "run")
    assert ("memory" in {edit.hypothesis.ideas[0].editor for edit in sums.archive.all(Candidate)}) == learns


async def test_no_untested_pair_is_offered_over_a_promoted_one_that_waits(sums):
    await sums.build(mode="model-only", rounds=1)
    promoted = await sums.run()
    honest = sums.draft

    def draft(request, checkpoint):
        sql = honest(request, checkpoint)
        return sql if checkpoint.id in earlier else sql.replace("stáff", "staff")

    earlier, sums.draft = {model.identity for model in sums.models}, draft
    later = await evolve(replace(sums.plan(), schedule=Schedule(3600)), sums.archive)
    assert promoted.promoted and sums.archive.get(GateDecision, 2).verdict == "inconclusive" and not later.release


def test_what_cannot_work_is_refused_before_any_work(sums):
    asyncio.run(sums.build({"learn": 1, "select": 1}, role="boss", general="set"))
    result = invoke("evolve", "run")
    assert (result.exit_code, "somebody's own questions" in result.stderr, sums.models) == (2, True, [])
    sums.configure(role="boss")
    with sums.archive.held("shop"):
        assert invoke("evolve", "run").exit_code == 3
    assert not (sums.archive.folder / "cases").exists()
