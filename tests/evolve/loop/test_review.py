"""What a run does for the console's Review page, and with what was marked there."""

from dataclasses import replace
from pathlib import Path

import pytest

from assistant.state import AuditRecord, State
from assistant.state.review import Mark
from evolve.archive.records import GateDecision
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.collected import collect
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceQuestion
from evolve.gate import gate
from tests.assistant.state.test_review import question
from tests.evolve.loop.sums import pair

pytestmark = pytest.mark.usefixtures("undrawn")

RIGHT, WRONG = range(102, 114, 3), range(101, 125, 3)  # until the model is trained
SPARE = {"question": "Report 9 lists names.", "sql": "SELECT name FROM staff"}
MADE = {"learn": [pair(2), pair(3)], "select": [pair(5), pair(8), pair(12), SPARE]}
SEED = 1  # draws 5 and 8 first


@pytest.fixture
def state(sums, monkeypatch):
    monkeypatch.setattr(gate, "FEWEST", len(RIGHT) + len(WRONG))
    monkeypatch.setattr(gate, "MOST", len(RIGHT) + len(WRONG))
    sums.configure(role="boss", mode="model-only", rounds=1, questions={"select": 2})
    with State(sums.config.state) as state:
        yield state


def marked(state, number, kind, given=None):
    made = pair(number)
    sql = given or pair(number + (kind == "wrong"))["sql"]
    state.review.offer(question(made["question"], Mark(kind, "admin", sql * (kind == "right")), answers=[sql]))


def by_number(state):
    return {int(found.question.split()[1]): found for found in state.review.of("shop")}


async def build(sums):
    source = await collect(None, sums.folder / "rolesql.yaml", None, None, {}, 0, 0)
    made = [(split, text) for split, held in MADE.items() for text in held]
    entries = [
        SourceQuestion(
            SourceRecord(Path("made"), n, n, {}), "shop", **text, split=split, roles=("boss",), synthetic=True
        )
        for n, (split, text) in enumerate(made)
    ]
    await build_dataset(replace(source, entries=source.entries + entries), sums.folder / "set", seed=SEED)


async def run(sums) -> GateDecision:
    await sums.run()
    return sums.archive.all(GateDecision)[-1]


async def test_questions_marked_wrong_come_back_with_the_challengers_answer_and_then_pass_it(sums, state):
    for number in (*RIGHT, *WRONG):
        marked(state, number, "right" if number in RIGHT else "wrong")
    await build(sums)
    decision = await run(sums)
    assert (decision.shard, decision.needs) == (None, 0) and "has 8 new answers to judge" in str(decision.reasons)

    returned = [by_number(state)[number] for number in WRONG]
    assert [[answer.sql for answer in found.unjudged] for found in returned] == [[pair(n)["sql"]] for n in WRONG]
    for found in returned[:-1]:
        state.review.mark(found, Mark("right", "admin", found.unjudged[0].sql))
    assert "since the data set was built" in str((await run(sums)).reasons)

    # The one that nobody judged counts as wrong for both, and is spent with the rest.
    await build(sums)
    decision = await run(sums)
    assert (decision.verdict, decision.p) == ("promoted", 2**-7)
    assert {by_number(state)[number].gate for number in (*RIGHT, *WRONG)} == {"spent"}
    await run(sums)
    assert {row.case.partition(":")[0] for training in sums.trainings for row in training.rows} == {"made"}


async def test_no_test_is_taken_while_the_incumbent_may_be_right_where_it_counts_as_wrong(sums, state):
    for number in WRONG:
        marked(state, number, "right")
    for number in RIGHT:
        marked(state, number, "wrong" if number == RIGHT[0] else "right")  # as an earlier release had answered
    await build(sums)
    assert "has 1 new answer to judge" in str((await run(sums)).reasons)


async def test_a_run_short_of_questions_finds_disagreements_and_spare_generated_ones(sums, state):
    marked(state, 102, "right")
    for number, sql in {104: "SELECT id + 105 FROM staff", 105: "SELECT 105 + id FROM staff"}.items():
        asked = {"question": pair(number)["question"], "query": sql, "roles": ["boss"], "database": "shop"}
        state.audit.write(AuditRecord("ask", "ada", "answered", **asked))
    await build(sums)
    assert ((await run(sums)).needs, state.review.target("shop")) == (11, 12)
    found = by_number(state)
    assert {number: (entry.source, entry.gate) for number, entry in found.items()} == {
        102: ("audit", ""),
        104: ("audit", ""),
        9: ("generated", ""),
    }
    assert [answer.sql for answer in found[104].answers] == [pair(105)["sql"], pair(104)["sql"]]

    state.review.mark(found[9], Mark("right", "admin", found[9].answers[0].sql))
    marked(state, 3, "right")  # which has been learned
    await build(sums)
    assert ((await run(sums)).needs, by_number(state)[3].gate) == (10, "unusable")
