"""A repair changes what it means to change, and leaves the rest of the draft as it was written."""

import pytest
import sqlglot
from sqlglot import exp

from assistant.harness.repair.edits import edited
from policy import Guard, Policy
from tests.assistant.databases.conftest import instance  # noqa: F401
from tests.assistant.harness.conftest import COMPANY, POLICY, Company


@pytest.mark.parametrize(
    ("dialect", "kept"),
    [
        ("postgres", "c = :country AND d IN (:country) AND now() > DATE '2026-01-01'"),
        ("duckdb", "c = :country AND d IN (:country) AND c ~ 'a'"),
        ("mysql", "`c` REGEXP 'a' AND d = 0x10 AND instr(c, 'a') > 0"),
        ("sqlite", "CAST(a AS NUMERIC) / 2 > 1 AND CAST(c AS DATE) = 2026"),
    ],
)
def test_only_the_repair_reaches_the_text(dialect, kept):
    query = f"WITH w AS (SELECT a FROM t WHERE {kept} AND x NOT IN ('old')) SELECT * FROM w LEFT JOIN u USING (a)"
    tree = sqlglot.parse_one(query, dialect)
    assert edited(query, tree, dialect) is None
    next(node for node in tree.find_all(exp.Literal) if node.name == "old").set("this", "it's")
    next(node for node in tree.find_all(exp.Column) if node.name == "x").set("table", exp.to_identifier("t"))
    assert edited(query, tree, dialect) == query.replace("x NOT IN ('old')", "t.x NOT IN ('it''s')")


def test_a_change_that_has_no_place_in_the_text_is_dropped():
    tree = sqlglot.parse_one("SELECT log10(a)", "sqlite")
    tree.find(exp.Literal).set("this", "2")
    assert edited("SELECT log10(a)", tree, "sqlite") is None


async def test_a_repaired_draft_keeps_its_casts(company):
    sql = "SELECT CAST(id AS NUMERIC) / 2, CAST(city AS DATE) FROM départments WHERE name = 'support'"
    assert await company.rows(await company.ask("Half of support?", sql)) == [(1, 0)]


async def test_every_kind_of_repair_keeps_an_attribute_on_every_engine(instance):  # noqa: F811
    instance.execute(COMPANY)
    company = Company(instance.database, Guard(instance.database.catalog(), Policy.from_yaml(POLICY)))
    sql = """SELECT employees.name, total FROM employees AS e LEFT JOIN orders ON orders.employee_id = e.id
    WHERE dept_id = :dept AND title = ' agent'"""
    assert await company.rows(await company.ask("What did my team's agent sell?", sql)) == [("Ada Vann", 920)]
