"""From accepted feedback and verified queries to cases, training rows and what editors are shown."""

import json
from datetime import UTC, datetime

import pytest

from assistant.harness import Harness, Turn
from assistant.state import AuditRecord, Revision, State
from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.collected import collect
from evolve.privacy.redactor import Redactor
from evolve.scoring import Scorer
from evolve.training.sampling import make_rows
from tests.evolve.shop import make_config, write_lines
from tests.scripted import ScriptedModel

POLICY = """\
version: 1
roles:
  boss: {tables: {staff: "*"}}
  clerk: {tables: {staff: [id, name, country]}}
  local: {tables: {staff: [id, name, country], teams: {columns: "*", rows: "id = :team"}}}
"""
HARNESS = Harness.load("default").with_stages({"draft": {"samples": 1, "reply_format": "bare"}})
FLU, HER_SALARY = "Since Ada has flu, what is her salary?", "SELECT salary FROM staff WHERE name = 'Ada'"
NAMES = "SELECT name FROM staff"


@pytest.fixture
def state(tmp_path):
    make_config(tmp_path, more="    notes: notes.yaml\nevolve: {role: boss}")
    (tmp_path / "policy.yaml").write_text(POLICY)
    write_lines(tmp_path / "notes.yaml", [{}])
    with State(f"sqlite:///{tmp_path}/.rolesql/state.db") as state:
        yield state


def accept(state, question, sql, role="boss", revision=0, **detail):
    asked = AuditRecord(
        "ask", "ada", database="shop", roles=[role], question=question, revision=revision, detail=detail
    )
    return state.feedback.review(state.feedback.add(asked, helpful=False, correction=sql).id, "admin", accept=True).id


@pytest.fixture
def build(tmp_path):
    async def build():
        source = await collect(None, tmp_path / "rolesql.yaml", None, None, {"team": 1}, 0, 0)
        return await build_dataset(source, tmp_path / "set")

    return build


async def released(dataset):
    """All that can become part of a release."""
    scorer, cases = Scorer(dataset), list(dataset.cases())
    rows = (await make_rows(scorer, HARNESS, cases)).rows
    return repr(rows), repr(list(map(Redactor(scorer).shareable, cases)))


async def test_a_privileged_callers_words_wait_for_an_admin(state, build):
    number = accept(state, FLU, HER_SALARY)
    accept(state, "Name the folk", NAMES, "clerk")
    accept(state, "Name our flu team", f"{NAMES} ORDER BY id", "local")
    dataset = await build()
    assert "Nothing is learned from 2 cases of feedback" in dataset.manifest.warnings[-1]
    assert all("flu" not in text and "salary?" not in text and "folk" in text for text in await released(dataset))

    state.feedback.pass_wording(number, "admin", ["What is Ada's wage?"])
    assert all("flu" not in text and "wage" in text for text in await released(await build()))


async def test_a_sender_is_judged_by_the_policy_of_their_question_too(state, build):
    for number, text in enumerate([POLICY.replace("[id, name, country]}}\n", '"*"}}\n'), POLICY], 1):
        state.revisions.add(Revision("shop", number, text, "admin"))
    accept(state, "Then", NAMES, "clerk", revision=1)
    accept(state, "Since", NAMES, "clerk", revision=2)
    assert {case.question: case.is_private for case in (await build()).cases()} == {"Then": True, "Since": False}


async def test_feedback_in_a_data_set_from_before_wording_was_passed_is_private(state, build):
    state.feedback.pass_wording(accept(state, FLU, HER_SALARY), "admin", [FLU])
    file = (await build()).folder / "cases.jsonl"
    case = json.loads(file.read_text())
    del case["turns"], case["wording_cleared"]
    write_lines(file, [case])
    assert await released(Dataset.load(file.parent)) == ("()", "[None]")


async def test_turns_reach_scoring_and_training_without_their_secrets(state, build):
    turn = Turn("Who earns 7364519?", "SELECT name FROM staff WHERE salary = 7364519 /* flu */")
    number = accept(state, "How many?", "SELECT count(*) FROM staff WHERE salary = 7364519", turns=[vars(turn)])
    state.feedback.pass_wording(number, "admin", [turn.question, "How many?"])
    accept(state, "How many?", "SELECT count(*) FROM staff", "boss")
    dataset = await build()
    assert [case.turns for case in dataset.cases()] == [(turn,), ()]

    await Scorer(dataset).score(HARNESS, model := ScriptedModel(lambda _: NAMES), dataset.cases())
    assert sorted(len(request.messages) for request in model.requests) == [2, 4]
    for text in await released(dataset):
        assert "Who earns" in text
        assert "7364519" not in text and "flu" not in text


async def test_a_case_is_asked_at_a_time_when_its_sql_is_right(state, build, tmp_path):
    then, dated = "2024-07-01T01:00:00+09:00", f"{NAMES} WHERE name < '2024-07-01'"
    accept(state, "Fixed until today", dated, now=then)
    accept(state, "Moving until today", f"{NAMES} WHERE name < CURRENT_DATE", now=then)
    accept(state, "Unrecorded until today", dated)
    write_lines(tmp_path / "notes.yaml", [{"verified": [{"question": "Noted until today", "sql": dated}]}])
    fixed, moving = (await build()).cases()
    assert fixed.asked.now.isoformat() == then
    assert 0 <= (datetime.now(UTC) - moving.asked.now).days <= 1


async def test_a_verified_querys_value_enters_no_other_roles_prompt_and_no_training_row(state, build, tmp_path):
    verified = {"Which staff are top earners?": f"{NAMES} WHERE salary = 7364519", "Which staff are there?": NAMES}
    write_lines(tmp_path / "notes.yaml", [{"verified": [{"question": q, "sql": sql} for q, sql in verified.items()]}])
    dataset = await build()
    _, plain = dataset.cases()
    run = await Scorer(dataset).score(HARNESS, model := ScriptedModel(lambda _: NAMES), [plain])
    assert [outcome.cell for outcome in run.outcomes()] == ["C"] * 3
    assert ["7364519" in repr(request) for request in model.requests] == [True, False]  # the other two share a draft
    rows, _ = await released(dataset)
    assert "Which staff are there?" in rows and "7364519" not in rows
