"""A comment in SQL is free text that no check of literals reads, so none may enter a release."""

from dataclasses import replace

import pytest

from assistant.harness import Example, Harness, Turn
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.privacy.redactor import Redactor
from evolve.privacy.shared import SharedVisibility
from evolve.scoring import Scorer
from evolve.training.sampling import make_rows
from policy import Catalog, Policy
from tests.evolve.shop import POLICY, SCHEMA, make_config, oracle, write_lines
from tests.evolve.training.test_rows import trying_first
from tests.scripted import ScriptedModel

DEFAULT, TOOL_LOOP = map(Harness.load, ("default", "tool-loop"))
QUESTION, NAMES = "Who works here?", "SELECT name FROM staff"
COMMENTED = [f"{NAMES} -- Ada has flu", f"/* Ada has flu */ {NAMES}"]


async def build(folder, sql):
    record = {"question": QUESTION, "sql": sql, "split": "learn", "attributes": {"country": "KR"}}
    source = read_own(write_lines(folder / "ours.jsonl", [record]), make_config(folder), None, {})
    return await build_dataset(source, folder / "ours")


@pytest.mark.parametrize("sql", COMMENTED)
@pytest.mark.parametrize(("harness", "model"), [(DEFAULT, oracle), (TOOL_LOOP, trying_first)], ids=["draft", "tools"])
async def test_a_comment_enters_no_row_and_no_playbook(tmp_path, sql, harness, model):
    dataset = await build(tmp_path, sql)
    scorer, (case,) = Scorer(dataset), dataset.cases()
    (row,) = (await make_rows(scorer, harness, [case], model({QUESTION: sql}))).rows
    assert row.source == "gold" and "flu" not in repr(row)
    assert Redactor(scorer).shareable(case) == (QUESTION, NAMES)


async def test_the_sampled_model_cannot_repeat_the_comment_of_an_earlier_turn(tmp_path):
    def script(request):
        return f"{'As Ada has flu:' * ('flu' in repr(request))}\n```sql\n{NAMES}\n```"

    dataset = await build(tmp_path, NAMES)
    case = replace(next(dataset.cases()), turns=(Turn("Who is there?", COMMENTED[0]),))
    (row,) = (await make_rows(Scorer(dataset), DEFAULT, [case], ScriptedModel(script))).rows
    assert row.source == "sampled" and "flu" not in repr(row)


@pytest.mark.parametrize("sql", [*COMMENTED, f"{NAMES} # Ada has flu"])
def test_an_example_with_a_comment_is_not_for_every_role(sql):
    visibility = SharedVisibility(Catalog.from_ddl(SCHEMA, "mysql"), Policy.from_yaml(POLICY))
    assert visibility.is_shared(Example(question=QUESTION, sql=NAMES))
    assert not visibility.is_shared(Example(question=QUESTION, sql=sql))
