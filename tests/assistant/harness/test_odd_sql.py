"""The checks run on whatever a model writes, so no statement may crash them or keep them busy."""

import pytest

from policy import Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.harness.conftest import Company

ONCE = {"verify": {"repairs": 0}}


async def test_a_join_of_subqueries_on_a_missing_column(company):
    draft = "SELECT 1 FROM (SELECT 1 AS a) y JOIN (SELECT 1 AS a) z ON nope = z.a"
    assert "no column 'nope'" in (await company.ask("Which?", draft, stages=ONCE)).message


@on("duckdb")
async def test_a_call_that_can_be_parsed_and_not_printed(instance):  # noqa: F811
    instance.execute("CREATE TABLE events (seen TIMESTAMP)")
    policy = Policy.from_yaml('version: 1\nroles: {staff: {tables: {"*": "*"}}}')
    company = Company(instance.database, Guard(instance.database.catalog(), policy))
    result = await company.ask("Which?", "SELECT 1 FROM events WHERE seen = date() OR seen < '2025-02-03'", stages=ONCE)
    assert result.reason == "no_working_query"


@pytest.mark.parametrize(("terms", "steps"), [(450, 1), (60, 4)])
async def test_a_division_of_long_sums(company, terms, steps):
    source = "orders"
    for _ in range(steps):
        source = f"(SELECT {' + '.join(['total'] * terms)} AS total FROM {source}) AS step"
    result = await company.ask("Which?", f"SELECT total / total FROM {source}", stages=ONCE)
    assert "drops the fraction" in result.message


async def test_many_counts_over_many_joins(company):
    counts = ", ".join(f"count(e{n}.name)" for n in range(40))
    joins = " ".join(f"JOIN employees e{n + 1} ON e{n + 1}.dept_id = e{n}.id" for n in range(40))
    assert (await company.ask("How many?", f"SELECT {counts} FROM employees e0 {joins}", stages=ONCE)).verdict.allowed
