"""What the guard decides on Trino's SQL. `test_on_trino.py` runs the same statements on the real thing."""

import pytest

from policy import Catalog
from tests.policy.sql.engines import expect_none
from tests.policy.sql.trino_shop import shop_guard, statements


def test_verdicts():
    guard = shop_guard()
    verdicts = ((sql, guard.check(sql, ["reader"]), outcomes) for sql, outcomes in statements())
    expect_none(
        f"{sql}\n  {verdict.outcome}: {verdict.message}"
        for sql, verdict, outcomes in verdicts
        if verdict.outcome not in outcomes or verdict.reason == "internal_error"
    )


def guard_with(tables, rest=""):
    return shop_guard(f"version: 1\nroles: {{r: {{tables: {{{tables}}}}}}}\n{rest}")


@pytest.mark.parametrize(
    "name", ["orders", "shop.orders", "memory.shop.orders", '\'"memory"."SHOP".orders\'', "shop.*"]
)
def test_a_policy_may_leave_out_the_default_catalog_and_schema(name):
    guard = guard_with(f"{name}: '*'")
    assert guard.check("SELECT id FROM orders", ["r"]).reads == ["orders.id"]
    assert guard.check("SELECT id FROM orders", ["r"]).allowed
    assert guard.check("SELECT id FROM archive.shop.orders", ["r"]).reason == "unknown_table"


@pytest.mark.parametrize("name", ["orders.total", "archive.shop.orders.total", "archive.shop.*.total", "tag:money"])
def test_a_restriction_finds_its_column_in_another_catalog(name):
    tags = "tags: {money: [archive.shop.orders.total]}"
    guard = guard_with(f"archive.shop.*: {{columns: '*', except: ['{name}']}}", tags)
    assert guard.check("SELECT id FROM archive.shop.orders", ["r"]).allowed
    assert guard.check("SELECT total FROM archive.shop.orders", ["r"]).withheld == ["archive.shop.orders.total"]


def test_a_misspelt_restriction_suspends_the_grant():
    guard = guard_with("shop.*: {columns: '*', except: [memory.shop.orders.margn]}")
    assert guard.check("SELECT margin FROM orders", ["r"]).reason == "policy_stale"


@pytest.mark.parametrize(
    ("value", "literal"),
    [("2025-01-31", "DATE '2025-01-31'"), ("2025-01-31T09:30Z", "TIMESTAMP '2025-01-31 09:30+00:00'")],
)
def test_a_date_is_written_with_its_type(value, literal):
    verdict = guard_with("orders: {columns: '*', rows: 'placed > :since'}").check(
        "SELECT id FROM orders", ["r"], {"since": value}
    )
    assert f'"orders"."placed" > {literal}' in verdict.sql


def test_a_script_names_its_catalogs():
    script = """USE lake.sales; CREATE TABLE a (x int); CREATE TABLE hr.b (y int);
        CREATE VIEW crm.v.c AS SELECT * FROM lake.hr.b"""
    catalog = Catalog.from_ddl(script, "trino")
    assert [catalog.label(table, *table.column_names) for table in catalog.tables] == [
        "a.x",
        "lake.hr.b.y",
        "crm.v.c.y",
    ]
