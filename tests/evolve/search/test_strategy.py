import pytest

from assistant.config.evolve import Mode
from evolve.archive import Archive
from evolve.archive.records import Candidate, Hypothesis, Idea, Strategy
from evolve.editors import StructureEditor
from evolve.search.curator import Curator
from evolve.search.history import History
from evolve.search.strategy import INITIAL_STRATEGY, MAX_WEIGHT, MIN_WEIGHT, revised
from tests.evolve.loop.conftest import (
    sums,  # noqa: F401
    undrawn,  # noqa: F401
)
from tests.evolve.loop.sums import BARE
from tests.evolve.search.test_curator import CURRENT, failing
from tests.scripted import ScriptedModel


def idea(editor, part) -> Idea:
    return Idea(editor=editor, part=part, change="on", targets=())


def tried(editor, part, gain, round=1) -> Candidate:
    hypothesis = Hypothesis(base="", ideas=(idea(editor, part),), directive="explore", reason="")
    return Candidate(round=round, slot=0, hypothesis=hypothesis, checkpoint="", gain=gain)


async def test_what_has_gained_weighs_more_and_an_untried_part_like_its_editor():
    record = [tried("structure", "verify", 0.1), tried("structure", "verify.rules", 0.01)]
    record += [tried("structure", "link", 0), tried("prompt", "prompts/system.txt", None)]
    strategy = await revised(INITIAL_STRATEGY, record, 2, None, 0)
    assert (strategy.curator, strategy.editors) == (INITIAL_STRATEGY.curator, INITIAL_STRATEGY.editors)
    asked = ["structure verify.repairs", "structure vote", "memory playbook.yaml", "structure link", "prompt other"]
    assert [strategy.weight(idea(*text.split())) for text in asked] == [1.6, 1.2, 1, 0.8, 0.67]


async def test_weights_stay_within_bounds_and_old_results_fade():
    record = [tried("memory", "playbook", 0.1)] * 10 + [tried("structure", "link", -0.1)] * 200
    assert {*(await revised(INITIAL_STRATEGY, record, 2, None, 0)).weights.values()} == {MIN_WEIGHT, MAX_WEIGHT}
    assert {*(await revised(INITIAL_STRATEGY, record, 80, None, 0)).weights.values()} == {1}


async def test_the_curator_follows_the_weights(tmp_path):
    async def chosen(**weights):
        strategy = INITIAL_STRATEGY.model_copy(
            update={"weights": {f"structure {part}": weight for part, weight in weights.items()}}
        )
        history = History(archive, [], CURRENT, failing("query_fails"))
        rounds = [await Curator(history, [StructureEditor()], None, seed, strategy).curate(1) for seed in range(9)]
        return {curation.hypotheses[0].ideas[0].part for curation in rounds}

    with (archive := Archive(tmp_path / "archive")).held("shop"):
        archive.add_harness(BARE)
        assert await chosen(verify=MAX_WEIGHT) == {"verify"} and "verify" not in await chosen(verify=MIN_WEIGHT)


@pytest.mark.parametrize(
    ("reply", "curator", "editors"),
    [
        ("1. **Curator:** Be bold.\n- Editor: Be brief.\nEditors: Be brief.", ("Be bold.",), ("Be brief.",)),
        ("\n".join(f"Editors: {n}" for n in range(9)), INITIAL_STRATEGY.curator, tuple("01234")),
        ("Gate: margin 0\nweights: {structure: 99}\nCurator: Pass.", ("Pass.",), INITIAL_STRATEGY.editors),
        (f"Curator: {'long ' * 50}\nEditors: \x1b[2J", INITIAL_STRATEGY.curator, INITIAL_STRATEGY.editors),
    ],
    ids=["markdown", "too many", "out of its reach", "unusable"],
)
async def test_the_editing_model_rewrites_the_words_and_nothing_else(reply, curator, editors):
    async def editor_model():
        return model

    model, record = ScriptedModel(lambda _: f"<principles>{reply}</principles>"), [tried("structure", "link", 0.031)]
    strategy = await revised(INITIAL_STRATEGY, record, 2, editor_model, 0)
    assert (strategy.curator, strategy.editors) == (curator, editors)
    assert bool(strategy.error) == ((curator, editors) == (INITIAL_STRATEGY.curator, INITIAL_STRATEGY.editors))
    assert strategy.weights == (await revised(INITIAL_STRATEGY, record, 2, None, 0)).weights
    assert "link: on. It changed fitness by +3.1 points." in model.requests[0].messages[0].content


@pytest.mark.usefixtures("undrawn")
@pytest.mark.parametrize("switched_on", [True, False])
async def test_the_next_round_works_by_the_new_principles_unless_the_layer_is_off(sums, switched_on, monkeypatch):  # noqa: F811
    sums.editor = lambda request: "<principles>Curator: Be bold.\nEditors: Be brief.</principles>"
    monkeypatch.setattr(StructureEditor, "ideas", lambda *_: [])
    await sums.build({"learn": 3, "select": 1}, hypotheses=3, editor={"name": "editor"}, strategy=switched_on)
    await sums.run(rounds=2, mode=Mode.harness_only)
    logs = {path.stem: path.read_text() for path in (sums.archive.folder / "logs").iterdir()}
    assert [strategy.editors for strategy in sums.archive.all(Strategy)] == [
        INITIAL_STRATEGY.editors,
        ("Be brief.",),
    ] * switched_on
    assert ("- Be bold." in logs["2-curator"], "2-strategy" in logs) == (switched_on, switched_on)
    assert any("- Be brief." in logs[f"2-{slot}"] for slot in range(3)) == switched_on
