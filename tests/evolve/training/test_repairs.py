from dataclasses import replace
from random import Random

import pytest

from assistant.harness import Harness
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.scoring import Scorer
from evolve.training.mistakes import mistaken
from evolve.training.sampling import make_rows
from tests.evolve.shop import make_config, write_lines
from tests.scripted import ScriptedModel

HARNESS = Harness.load("default").with_stages({"draft": {"reply_format": "bare", "grammar": True}})
JOINED = "SELECT staff.name FROM staff JOIN teams ON staff.team_id = teams.id WHERE teams.budget > 600"


@pytest.mark.parametrize(
    ("sql", "draft"),
    [
        ("SELECT a.x FROM a JOIN b ON a.b = b.id JOIN c ON b.c = c.id WHERE c.y", "SELECT a.x FROM a WHERE c.y"),
        (
            "SELECT a.x, COUNT(*) FROM a JOIN b ON a.b = b.id GROUP BY a.x",
            "SELECT a.x, COUNT(*) FROM a JOIN b ON a.b = b.id",
        ),
        ("SELECT a.x FROM a WHERE a.y = 'Lisbon'", "SELECT a.x FROM a WHERE a.y = 'Lisbn'"),
        ("SELECT a.x FROM a", None),
    ],
)
def test_a_made_up_mistake(sql, draft):
    assert mistaken(sql, "sqlite", Random(0)) == draft


async def test_gold_is_learned_as_the_repair_of_a_made_up_mistake(school):
    case = replace(next(school.cases("learn")), sql=JOINED)
    [row] = (await make_rows(Scorer(school), HARNESS, [case], repairs=1)).rows
    assert (row.source, row.completion) == ("repair", JOINED)
    assert row.messages[-2].content == "SELECT staff.name FROM staff WHERE teams.budget > 600"
    assert "Add JOIN teams ON staff.team_id = teams.id" in row.messages[-1].content


async def test_gold_is_also_learned_as_the_repair_of_the_models_own_try(school):
    case, model = replace(next(school.cases("learn")), sql=JOINED), ScriptedModel(lambda _: "SELECT nome FROM staff")
    first, repair = (await make_rows(Scorer(school), HARNESS, [case], model, samples=1)).rows
    assert (first.source, repair.source, repair.completion) == ("gold", "repair", JOINED)
    assert repair.messages[:-2] == first.messages and repair.messages[-2].content == "SELECT nome FROM staff"


@pytest.mark.parametrize(
    ("draft", "sources"),
    [("SELECT nome FROM staff", ["gold", "repair"]), ("SELECT name, MAX(id), MIN(id) FROM staff", ["gold"])],
)
async def test_a_customers_repair_is_learned_only_if_its_draft_met_no_data(tmp_path, draft, sources):
    questions = write_lines(tmp_path / "own.jsonl", [{"question": "Who?", "sql": "SELECT name FROM staff"}])
    own = await build_dataset(read_own(questions, make_config(tmp_path), None, {"country": "KR"}), tmp_path / "set")
    data = await make_rows(Scorer(own), HARNESS, own.cases(), ScriptedModel(lambda _: draft), samples=1)
    assert [row.source for row in data.rows] == sources


async def test_an_unanswerable_question_teaches_declining_where_the_harness_allows_it(school):
    case = replace(next(school.cases("learn")), question="What is the weather?", sql="", expect="unanswerable")
    assert [row.completion for row in (await make_rows(Scorer(school), HARNESS, [case])).rows] == ["UNANSWERABLE"]
    begun = HARNESS.with_stages({"draft": {"prefill": "SELECT"}})
    assert (await make_rows(Scorer(school), begun, [case])).left_out == {"not_after_prefill": 1}
    unclear = replace(case, expect="unclear")
    assert (await make_rows(Scorer(school), HARNESS, [unclear])).left_out == {"no_gold": 1}
