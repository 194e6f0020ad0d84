"""Scoring sees the profile that serving does, and training only what every role may."""

import asyncio

import pytest

from assistant.config import load_config
from assistant.harness import Harness
from assistant.state import State
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.scoring import Scorer
from evolve.training.sampling import make_rows
from tests.evolve.shop import make_config, oracle, write_lines

GOLD = {"Is ada, of staff, in the sales of teams?": "SELECT count(*) FROM staff, teams"}
POLICY = 'version: 1\nroles: {boss: {tables: {"*": "*"}}, clerk: {tables: {staff: [id, name], teams: [id]}}}'


@pytest.fixture
async def scorer(tmp_path):
    path = make_config(tmp_path)
    (tmp_path / "policy.yaml").write_text(POLICY)
    questions = write_lines(tmp_path / "questions.jsonl", [{"question": q, "sql": sql} for q, sql in GOLD.items()])
    return Scorer(await build_dataset(read_own(questions, path, None, {}), tmp_path / "set"))


async def test_a_prompt_holds_its_callers_values_and_a_training_row_those_of_every_role(scorer):
    harness, model, cases = Harness.load("default"), oracle(GOLD), list(scorer.dataset.cases())
    await scorer.score(harness, model, cases)
    assert {("Ada" in str(sent), "Sales" in str(sent)) for sent in model.requests} == {(True, False), (True, True)}
    [row] = (await make_rows(scorer, harness, cases)).rows
    assert ("Ada" in str(row), "Sales" in str(row), "KR" in str(row)) == (True, False, False)


async def test_a_profile_is_made_once_and_an_admins_correction_is_scored(scorer, tmp_path):
    made = [(await asyncio.to_thread(Scorer(scorer.dataset).profile, "shop")).facts.made for _ in range(2)]
    assert made[0] == made[1]
    harness, model, cases = Harness.load("default"), oracle(GOLD), list(scorer.dataset.cases())
    await scorer.score(harness, model, cases)
    with State(load_config(tmp_path / "rolesql.yaml").state) as state:
        state.corrections.describe("shop", "staff.name", "as on the badge", "admin")
    await scorer.score(harness, model, cases)
    assert "as on the badge" in str(model.requests[-1])
