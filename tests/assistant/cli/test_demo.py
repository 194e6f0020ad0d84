import json
from datetime import date
from functools import partial
from pathlib import Path

import pytest
from typer.testing import CliRunner

from assistant.cli import build_app
from assistant.cli.demo import tour
from assistant.cli.demo.files import write_company
from assistant.config import load_config
from assistant.databases import open_database
from assistant.errors import SetupError
from assistant.harness import Notes
from policy import Guard, Policy
from tests.scripted import ScriptedModel

QUESTIONS = Path(__file__).parents[3] / "datasets/demo/questions.jsonl"
TODAY = date(2026, 1, 15)


def open_company(folder, today):
    _, settings = load_config(write_company(folder, today)).database()
    return settings, open_database(settings.url)


@pytest.fixture(scope="module")
def company(tmp_path_factory):
    settings, database = open_company(tmp_path_factory.mktemp("company"), TODAY)
    with database:
        yield settings, database, Guard(database.catalog(), Policy.from_yaml(settings.policy.read_text()))


async def rows(database, sql):
    return (await database.run(sql, max_rows=100_000, seconds=60)).rows


async def test_a_later_build_only_adds_orders(company, tmp_path):
    _, early, guard = company
    with open_company(tmp_path, date(2031, 3, 9))[1] as late:
        for table in guard.catalog.tables:
            before, after = [
                await rows(database, f"SELECT * FROM {table.name} ORDER BY id") for database in (early, late)
            ]
            assert before == (after[: len(before)] if table.name == "orders" else after)
        assert await rows(late, "SELECT MAX(order_date) FROM orders") == [(date(2031, 3, 9),)]
    assert await rows(early, "SELECT COUNT(*) > 3000, MAX(order_date) FROM orders") == [(True, TODAY)]


def test_files_are_never_overwritten(company):
    with pytest.raises(SetupError, match="already exists"):
        write_company(company[0].policy.parent)


def test_the_policy_passes_its_own_lint_and_tests(company):
    for command in ("lint", "test"):
        config = str(company[0].policy.with_name("rolesql.yaml"))
        result = CliRunner().invoke(build_app(), ["policy", command, "--config", config])
        assert result.exit_code == 0 and "warning:" not in result.output, result.output


async def test_every_question_and_verified_query_runs_and_returns_something(company):
    settings, database, guard = company
    cases = [json.loads(line) for line in QUESTIONS.read_text(encoding="utf-8").splitlines()]
    assert len({case["question"] for case in cases}) == len(cases) >= 100
    assert sum(not case["question"].isascii() for case in cases) >= 10
    assert {case.get("expect") for case in cases if not case["sql"]} == {"unanswerable", "unclear"}
    cases = [case for case in cases if "expect" not in case]
    verified = [example.model_dump(exclude_defaults=True) for example in Notes.load(settings.notes).verified]
    assert not {case["sql"] for case in cases} & {case["sql"] for case in verified}

    everything = Guard(guard.catalog, Policy.from_yaml('version: 1\nroles: {all: {tables: {"main.*": "*"}}}'))
    for case in cases + verified:
        verdict = everything.check(case["sql"], roles=["all"], attributes=case.get("attributes", {}))
        assert verdict.allowed, (case, verdict.message)
        assert any(map(any, await rows(database, verdict.sql))), case
        assert date.fromisoformat(case.get("date", "2025-01-01")) <= TODAY


def test_the_tour_shows_the_models_sql_answered_and_refused(monkeypatch):
    drafts = {
        "average salary": "SELECT title, AVG(salary) AS from_the_model FROM employees GROUP BY title",
        "total amount": "SELECT status, SUM(amount) FROM orders GROUP BY status",
        "email": "SELECT name, email FROM customers",
    }

    async def opener(*_):
        return ScriptedModel(
            lambda request: [sql for cue, sql in drafts.items() if cue in request.messages[-1].content]
        )

    monkeypatch.setattr(tour, "serving", partial(tour.serving, opener=opener))
    result = CliRunner().invoke(build_app(), ["demo"], catch_exceptions=False)
    outcomes = [line.split(",")[0] for line in result.stdout.splitlines() if line.startswith("[")]
    assert outcomes == [
        *("[answered] for finance", "[denied] for staff"),
        *("[answered] for sales", "[denied] for support"),
        *("[answered] for support", "[denied] for finance"),
    ]
    for shown in ("from_the_model", "Director", "employees.salary", "Only some rows of: orders", "***@"):
        assert shown in result.stdout
    assert "orders@" not in result.stdout
