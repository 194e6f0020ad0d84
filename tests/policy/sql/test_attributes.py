"""No engine's coercion widens a row filter or lifts a mask."""

import json
from contextlib import closing
from datetime import date
from functools import cache

import pytest

from tests.policy.sql.engines import DIALECTS

pytestmark = pytest.mark.parametrize("company", [*DIALECTS, "mysql8"], indirect=True)

DDL = """CREATE TABLE t (id INTEGER, tenant VARCHAR(9), n INTEGER, day DATE, doc VARCHAR(40), shown BOOLEAN);
    CREATE TABLE members (who VARCHAR(9), n INTEGER)"""
ROWS = [(1, "7", 7, True), (2, "007", 70, False), (3, "7f3a", 0, False), (4, "acme", 1, False), (5, "1", 10, False)]
VOID = "attribute_missing"


@pytest.fixture(scope="module")
def ids(company):
    """The rows that a filter shows for these attributes, or why its grant is void."""

    @cache
    def guard(rows, mask):
        grant = {"columns": "*", **({"rows": rows} if rows else {}), "masks": {"doc": {"sql": mask}} if mask else {}}
        return engine.guard(json.dumps({"version": 1, "roles": {"r": {"tables": {"t": grant}}}}), DDL)

    def run(rows, sql="SELECT id FROM t ORDER BY 1", mask=None, **attributes):
        verdict = guard(rows, mask).check(sql, ["r"], attributes)
        if not verdict.allowed:
            return verdict.reason
        result = engine.run(verdict.sql)
        assert result.error is None, verdict.sql
        return [int(row.strip("(,)")) for row in result.rows]

    with closing(company.sibling()) as engine:
        values = (
            f"""({key}, '{tenant}', {n}, '2025-01-0{key}', '{{\\"t\\": \\"{tenant}\\"}}', {shown})"""
            for key, tenant, n, shown in ROWS
        )
        engine.execute(f"{DDL}; INSERT INTO members VALUES ('007', 0)")
        insert = f"INSERT INTO t VALUES {', '.join(values)}".replace('\\"', '"')
        engine._admin.cursor().execute(insert)  # `execute` would take the JSON's quotes for a name's
        yield run


OWN_TEXT = {
    "mysql": ["json_value(doc, '$.t') = :t", "doc = '' || tenant = :t", "field(:t, tenant) = 1", "BINARY tenant = :t"],
    "duckdb": ["doc ->> 't' = :t", "list_contains([tenant], :t)", ":t = ANY([tenant])", "tenant IN [:t]"],
    "postgres": ["doc::json ->> 't' = :t", ":t = ANY(ARRAY[tenant])"],
    "sqlite": ["tenant || '' IS :t"],
}
TEXT = [
    "{} = :t",
    ":t = ({})",
    "lower({}) = :t",
    "trim({}) IN (:t)",
    "lower({}) = lower(:t)",
    "NOT (substr({}, 1, 9) <> :t)",
    "coalesce({}, '') = :t",
    "{} = coalesce(:t, NULL)",
    "nullif({}, :t) IS NULL",
    "{} = (SELECT :t)",
    "({}, 1) = (:t, 1)",
    ":t IN ({}, 'x')",
    ":t IN (SELECT {})",
    ":t IN (SELECT u.{} FROM t u WHERE u.id = t.id UNION SELECT 'x')",
    "(id, :t) IN (SELECT id, who FROM (SELECT * FROM (SELECT id, {} AS who FROM t) a) b)",
    "id IN (WITH c (who) AS (SELECT :t) SELECT id FROM t, c WHERE who = {})",
    "CASE {} WHEN :t THEN 1 ELSE 0 END = 1",
    "CASE :t WHEN {} THEN 1 ELSE 0 END = 1",
    "CASE WHEN id > 0 THEN {} END = :t",
    "{} = CASE WHEN id > 0 THEN :t END",
]
NUMBERS = [
    "n = :t",
    "n + 0 = :t",
    "abs(n) IN (:t)",
    "n = :t + 0",
    "n = abs(:t)",
    "n = CAST(:t AS DECIMAL(9, 2))",
    "n = coalesce(:t, n)",
    "n * 1 BETWEEN :t AND :t",
    ":t BETWEEN n + 0 AND n + 0",
    ":t IN (SELECT max(u.n) FROM t u WHERE u.id = t.id)",
    "CASE :t WHEN -(-n) THEN 1 ELSE 0 END = 1",
]


def test_a_number_or_a_boolean_matches_only_its_own_text(company, ids):
    for rows in [form.format("tenant") for form in TEXT] + OWN_TEXT[company.dialect]:
        found = [ids(rows, t=value) for value in (7, 0, True, False, "007")]
        assert found == [[1], [], [], [], [2]], rows


def test_only_a_number_is_compared_with_numbers(ids):
    for rows in NUMBERS:
        assert [ids(rows, t=value) for value in (7, "7", "7.4")] == [[1], [1], []], rows
        assert {ids(rows, t=value) for value in ("7f3a", "acme", "007", "", True)} == {VOID}, rows


def test_each_item_of_a_list_is_fitted(ids):
    assert ids("lower(tenant) IN (:t)", t=[7, 0, "acme"]) == [1, 4]
    assert ids("lower(tenant) NOT IN (:t)", t=[7]) == [2, 3, 4, 5]
    assert ids("n + 0 IN (:t)", t=[7, "1"]) == [1, 4]
    assert ids("n + 0 IN (:t)", t=[7, "acme"]) == VOID
    assert ids(":me IN (:t)", me="acme", t=[0]) == ids(":t IN (SELECT who FROM members)", t=7) == []


@pytest.mark.parametrize("rows", ["tenant <= :t", "lower(tenant) BETWEEN '' AND :t", "tenant = :t + 0", "n = trim(:t)"])
def test_text_and_numbers_are_neither_sorted_nor_computed_together(ids, rows):
    assert ids(rows, t=7) == VOID


def test_a_condition_takes_only_a_truth_value(ids):
    assert ids(":t OR id = 2", t=False) == ids(":t OR id = 2", t="false") == ids("NOT :t OR id = 2", t="true") == [2]
    assert ids("shown = :t", t=True) == ids("shown = :t", t="true") == ids("shown = :t", t=1) == [1]
    assert ids(":t OR id = 2", t="1st") == ids("NOT :t", t="yes") == ids("shown = :t", t="acme") == VOID


def test_only_a_date_is_compared_with_dates(ids):
    assert ids("day >= :t", t=date(2025, 1, 4)) == ids("date(day) >= :t", t="2025-01-04") == [4, 5]
    assert {ids("day >= :t", t=value) for value in (0, "", "soon", "2025-13-01")} == {VOID}


def test_a_value_of_unknown_type_is_never_coerced(company, ids):
    if company.dialect == "mysql":
        assert ids("json_extract(doc, '$.t') = :t", t="7") == [1]
        assert ids("json_extract(doc, '$.t') = :t", t=7) == VOID
        assert ids("json_keys(doc) = :t", t=0) == []
        assert ids("coalesce(n, tenant) = :t", t="acme") == VOID
    if company.dialect == "sqlite":
        assert ids("json_extract(n, '$') <= :t", t="1") == [3, 4]
        assert ids("json_extract(n, '$') <= :t", t="acme") == VOID
    if company.dialect == "duckdb":
        assert ids("prefix(tenant, '')::INT.add(n - 1) = :t", t="7.4") == VOID
        assert ids("strip_accents(tenant) = :t", t=7) == [1]


def test_a_mask_and_a_query_are_fitted_too(ids):
    mask = "CASE WHEN lower(tenant) = :t THEN doc END"
    assert ids(None, "SELECT id FROM t WHERE doc IS NOT NULL", mask, t=7) == [1]
    assert ids(None, "SELECT id FROM t WHERE lower(tenant) = :t", mask, t=7) == [1]
    assert ids(None, "SELECT id FROM t WHERE n + 0 = :t", mask, t="7f3a") == "attribute_misfit"
