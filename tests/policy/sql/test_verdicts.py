"""What a verdict says, and the statements that simpler checks get wrong."""

from pathlib import Path

import pytest

from policy import Catalog, Guard, Policy
from policy.dialects.postgres import POSTGRES
from policy.verdict import Reference, Unresolved
from tests.policy.sql.engines import DIALECTS, POLICY, SCHEMA

_DOCS = Path(__file__).parents[3] / "docs" / "security.md"


@pytest.fixture(scope="module", params=DIALECTS)
def check(request):
    ddl = SCHEMA.replace('"', "`") if request.param == "mysql" else SCHEMA
    return Guard(Catalog.from_ddl(ddl, request.param), Policy.from_yaml(POLICY)).clearance(["analyst"]).check


@pytest.mark.parametrize(
    ("sql", "withheld"),
    [
        ("WITH payroll AS (SELECT 1 AS n) SELECT n FROM payroll", []),
        ("SELECT payroll.gross FROM (SELECT gross FROM payroll) AS payroll", ["payroll.gross"]),
        ("SELECT id AS salary FROM employees ORDER BY salary", []),
        ("SELECT id FROM employees ORDER BY salary", ["employees.salary"]),
        ("SELECT name FROM employees WHERE EXISTS (SELECT 1 FROM departments WHERE salary > 5)", ["employees.salary"]),
        ("SELECT id FROM departments WHERE name = 'drop; update'", []),
        ("SELECT 'a :b' LIKE '%x%', 7 % 2", []),
        ("SELECT count(*) FROM employees", []),
        ("SELECT count(*) FROM payroll", ["payroll"]),
        ("SELECT * FROM employees", ["employees.national_id", "employees.salary"]),
        ("SELECT 1 FROM employees NATURAL JOIN pay_bands", ["employees.salary"]),
        ("SELECT 1 FROM pay_bands JOIN employees USING (salary)", ["employees.salary"]),
        ("WITH unused AS (SELECT budget FROM departments) SELECT 1", ["departments.budget"]),
    ],
)
def test_what_is_withheld(check, sql, withheld):
    verdict = check(sql)
    assert (verdict.outcome, verdict.withheld) == ("denied" if withheld else "allowed", withheld)
    assert (verdict.sql is None) == bool(withheld)


@pytest.mark.parametrize("check", ["postgres", "duckdb"], indirect=True)
def test_a_whole_row_reads_every_column(check):
    assert check("SELECT e FROM employees e").withheld == ["employees.national_id", "employees.salary"]


@pytest.mark.parametrize("check", ["postgres"], indirect=True)
def test_postgresql_keeps_the_case_of_quoted_names_only(check):
    assert check('SELECT "Survey Results"."Score" FROM "Survey Results"').allowed
    assert check('SELECT Score FROM "Survey Results"').unresolved == [Unresolved("column", "score", nearest="Score")]


@pytest.mark.parametrize(
    ("sql", "outcome", "reason"),
    [
        ("SELECT salary FROM employees", "denied", "column_withheld"),
        ("SELECT gross FROM payroll", "denied", "table_withheld"),
        ("SELECT id INTO scratch FROM orders", "denied", "not_read_only"),
        ("SELECT id FROM orders FOR UPDATE", "denied", "not_read_only"),
        ("WITH gone AS (DELETE FROM orders RETURNING id) SELECT 1", "denied", "not_read_only"),
        ("WITH x AS (SELECT 1) DELETE FROM orders", "denied", "not_read_only"),
        ("EXPLAIN ANALYZE SELECT id FROM orders", "denied", "not_read_only"),
        ("SELECT 1; SELECT 2", "denied", "several_statements"),
        ("SELECT nme FROM employees", "invalid", "unknown_column"),
        ("SELECT 1 FROM employes", "invalid", "unknown_table"),
        ("SELECT 1 FROM information_schema.tables", "invalid", "unknown_table"),
        ("SELECT id FROM orders WHERE id = :nobody", "invalid", "unknown_attribute"),
        ("SELECT id FROM orders, products", "invalid", "ambiguous_column"),
        ("SELECT sleep(1)", "invalid", "function_not_allowed"),
        ("SELECT id FROM orders WHERE id = ?", "invalid", "unsupported_syntax"),
        ("SELECT id FROM orders WHERE", "invalid", "syntax_error"),
        ("SELECT 'open", "invalid", "syntax_error"),
        ("SELECT '\0'", "invalid", "syntax_error"),
        ("-- nothing", "invalid", "syntax_error"),
    ],
)
def test_reasons(check, sql, outcome, reason):
    verdict = check(sql)
    assert (verdict.outcome, verdict.reason, verdict.sql) == (outcome, reason, None)
    assert f"`{reason}`" in _DOCS.read_text(encoding="utf-8")


def test_a_refusal_gives_each_place_and_the_rule(check):
    verdict = check("SELECT e.salary, name\nFROM employees e, payroll\nORDER BY -salary")
    rule = "roles.analyst.tables.employees (line 6)"
    assert verdict.references == [
        Reference("employees.salary", 1, 8, rule),
        Reference("payroll", 2, 19, None),
        Reference("employees.salary", 3, 11, rule),
    ]
    assert verdict.reads == ["employees.name", "employees.salary", "payroll"]
    assert verdict.message == "Your roles may not read employees.salary, payroll."


def test_every_unknown_name_comes_with_the_nearest(check):
    assert check("SELECT e.nme, uper(title) FROM employees e, ordrs").unresolved == [
        Unresolved("table", "ordrs", nearest="orders"),
        Unresolved("column", "nme", "e", "name"),
        Unresolved("function", "uper", nearest="upper"),
    ]


def test_no_comment_reaches_the_engine(check):
    verdict = check("\ufeffSELECT id /*! , salary */ /*M! , salary */ FROM employees; -- salary")
    assert verdict.allowed
    assert "salary" not in verdict.sql + verdict.query


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_no_function_of_postgresql_has_effects_or_gives_a_catalog_type(engine):
    functions = POSTGRES.functions
    names = ", ".join(f"'{name}'" for name in (*functions.scalar, *functions.aggregate, *functions.table))
    suspects = engine.run(
        f"""SELECT DISTINCT proname::text FROM pg_proc WHERE proname IN ({names})
        AND (provolatile = 'v' OR prorettype::regtype::text ~ '^(reg|acl)'
             OR oidvectortypes(proargtypes) ~ 'reg(?!config)') ORDER BY 1"""
    )
    assert suspects.rows == ("('clock_timestamp',)", "('gen_random_uuid',)", "('random',)")
