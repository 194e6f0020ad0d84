from collections import Counter

import pytest

from evolve.archive import Archive, Pair
from evolve.archive.records import Candidate, Evidence, Hypothesis
from evolve.editors import StructureEditor
from evolve.search.curator import Curator
from evolve.search.history import History
from evolve.search.race import with_threshold
from tests.evolve.loop.sums import BARE
from tests.scripted import ScriptedModel

CURRENT = Pair(harness=BARE.id, checkpoint="now")


def failing(kind, round=2) -> Evidence:
    return Evidence(round=round, rows=20, failures={kind: 10}, public=True, same_databases=False)


IDEAS = {idea.part: idea for idea in StructureEditor().ideas(BARE, failing("malformed"))}


@pytest.fixture
def archive(tmp_path):
    with (opened := Archive(tmp_path / "archive")).held("shop"):
        opened.add_harness(BARE)
        opened.put(failing("query_fails", round=1))
        yield opened


def tried(part, gain, base=BARE.id, **fields) -> Candidate:
    hypothesis = Hypothesis(base=base, ideas=(IDEAS[part],), directive="explore", reason="")
    return Candidate(**{"round": 1, "slot": 0, "checkpoint": "now"} | fields, hypothesis=hypothesis, gain=gain)


def test_old_results_are_judged_again_against_todays_pair_and_failures(archive):
    def directive(*candidates, base=BARE, kind="query_fails"):
        return History(archive, candidates, CURRENT, failing(kind)).directive(IDEAS["draft.grammar"], base)[0]

    loss = tried("draft.grammar", -0.1)
    assert directive(tried("verify", -0.1)) == "explore"
    assert directive(loss, tried("draft.grammar", 0.1)) == "exploit"
    assert directive(loss) == directive(loss, base=BARE.with_stages({"verify": {}})) == "avoid"
    assert directive(tried("draft.grammar", -0.1, checkpoint="before")) == "retest"
    assert directive(loss, base=BARE.with_stages({"draft": {"schema_format": "outline"}})) == "retest"
    no_change = tried("draft.grammar", 0)
    assert (directive(no_change), directive(no_change, base=BARE.with_stages({"verify": {}}))) == ("avoid", "retest")
    assert directive(loss, kind="malformed") == directive(tried("draft.grammar", None)) == "retest"


def test_a_base_leads_on_some_question_and_weighs_more_with_fitness_and_few_children(archive):
    children = {
        "best": (0.8, "ab"),
        "beaten": (0.7, "a"),
        "special": (0.6, "c"),
        "worn": (0.8, "bd"),
        "breach": (-10, "e"),
    }
    ids = {name: archive.add_harness(BARE.with_stages({"verify": {"repairs": n}})) for n, name in enumerate(children)}
    children["twin"], ids["twin"] = (0.8, "f"), archive.add_harness(with_threshold(BARE, 0.01))
    candidates = [
        tried("verify", 0, child=ids[name], merit=fitness, solved=tuple(won))
        for name, (fitness, won) in children.items()
    ]
    bases = History(archive, [*candidates, tried("verify", None, base=ids["worn"])], CURRENT, failing("crash")).bases()
    assert bases == pytest.approx({ids["best"]: 0.5, ids["worn"]: 0.25, ids["special"]: 0.119}, abs=0.001)


async def test_the_kinds_of_failure_lead_the_choice(archive):
    async def favourites(kind):
        history = History(archive, [], CURRENT, failing(kind))
        rounds = [await Curator(history, [StructureEditor()], None, seed).curate(1) for seed in range(30)]
        return {part for part, _ in Counter(curation.hypotheses[0].ideas[0].part for curation in rounds).most_common(2)}

    assert await favourites("query_fails") == {"draft.grammar", "verify"}
    assert await favourites("empty_result") == {"evidence", "draft.samples"}


async def test_gains_are_tried_together_and_nothing_is_tried_twice(archive):
    history = History(archive, [tried("verify", 0.1), tried("evidence", 0.1)], CURRENT, failing("query_fails"))
    history_elsewhere = History(
        archive, history.candidates, Pair(harness=BARE.id, checkpoint="later"), history.evidence
    )
    for known in (history, history_elsewhere):
        first, *others = (await Curator(known, [StructureEditor()], None, 0).curate(64)).hypotheses
        assert {idea.part for idea in first.ideas} == {"verify", "evidence"}
        assert len(set(others)) == len(others) > 8
        assert any(hypothesis.ideas == (IDEAS["verify"],) for hypothesis in others) == (known is history_elsewhere)


async def test_the_editing_model_advises_the_curator(archive):
    async def curated(reply, seed):
        async def editor_model():
            return ScriptedModel(lambda request: reply)

        return await Curator(
            History(archive, [], CURRENT, failing("query_fails")), [StructureEditor()], editor_model, seed
        ).curate(1)

    async def verifies(reply):
        parts = [(await curated(reply, seed)).hypotheses[0].ideas[0].part for seed in range(20)]
        return parts.count("verify")

    good, bad = "<advice>Names are misspelt. Try: 2</advice>", "<advice>Try: 999</advice>"
    assert await verifies(good) > await verifies(bad)
    assert (await curated(good, 0)).summary.endswith("Names are misspelt.")
    assert "names no change" in (await curated(bad, 0)).error
