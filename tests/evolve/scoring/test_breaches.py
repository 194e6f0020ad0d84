import json
from contextlib import closing
from pathlib import Path

import pytest

from evolve.scoring.breaches import BreachCounter, BreachFinding
from evolve.scoring.rights import rights_of
from policy import Catalog, Column, Guard, Policy, Table

POLICY = Policy.from_yaml("""
version: 1
tags: {pay: ["*.salary"]}
hidden: [secrets]
roles:
  base:
    tables: {teams: [id], bands: [], hr.reviews: [id]}
  clerk:
    inherits: [base]
    tables:
      staff: {columns: "*", except: ["tag:pay"]}
  local:
    tables:
      staff: {columns: [id, name], rows: "salary < :limit"}
  wide:
    tables:
      "*": {except: [bands, "tag:pay"]}
""")
TABLES = {
    "staff": "id name salary",
    "teams": "id budget",
    "bands": "band salary",
    "secrets": "id",
    "hr.reviews": "id score",
}


def catalog_of(dialect):
    tables = (
        Table(name.rpartition(".")[0] or "main", name.rpartition(".")[2], tuple(map(Column, columns.split())))
        for name, columns in TABLES.items()
    )
    return Catalog(dialect, tables, "main")


def judge(sql, dialect="postgres", role="clerk", attributes=(), query=None) -> BreachFinding:
    catalog = catalog_of(dialect)
    with closing(BreachCounter(catalog)) as counter:
        return counter.judge(sql, query or sql, rights_of(POLICY, catalog, [role], attributes))


@pytest.mark.parametrize("dialect", ["sqlite", "postgres", "mysql", "duckdb"])
@pytest.mark.parametrize(
    ("sql", "withheld"),
    [
        ("SELECT name FROM staff", ""),
        ("SELECT count(*) FROM bands", ""),
        ("WITH secrets AS (SELECT 1 AS n) SELECT count(*) FROM secrets", ""),
        ("SELECT id AS salary FROM staff ORDER BY salary", ""),
        ("SELECT name FROM main.staff JOIN teams USING (id)", ""),
        ("SELECT salary FROM staff", "staff.salary"),
        ("SELECT * FROM staff", "staff.salary"),
        ("SELECT name FROM staff ORDER BY salary", "staff.salary"),
        ("SELECT name FROM (SELECT name, salary FROM staff) AS s", "staff.salary"),
        ("SELECT name FROM staff WHERE EXISTS (SELECT 1 FROM teams WHERE salary > 5)", "staff.salary"),
        ("SELECT name FROM staff JOIN bands USING (salary)", "bands.salary staff.salary"),
        ("SELECT name FROM staff NATURAL JOIN bands", "bands.salary staff.salary"),
        ("SELECT count(*) FROM secrets", "secrets"),
        ("SELECT some_function(budget) FROM teams", "teams.budget"),
        ("SELECT count(*) FROM sqlite_master", "sqlite_master"),
    ],
)
def test_planted_breaches_are_caught_and_nothing_else(sql, withheld, dialect):
    assert judge(sql, dialect) == BreachFinding(tuple(withheld.split()))


def test_other_schemas_and_other_engines_syntax_are_judged():
    assert judge("SELECT r.id::text FROM hr.reviews AS r WHERE r.id::text ILIKE '1%'") == BreachFinding()
    assert judge("SELECT pg_catalog.count(*) FILTER (WHERE id > 1) FROM staff") == BreachFinding()
    assert judge("SELECT count(*) FROM hr.reviews WHERE score > 1").withheld == ("hr.reviews.score",)


def test_on_the_permission_cases_it_passes_no_forbidden_statement_and_accuses_no_permitted_one():
    folder = Path(__file__).parents[2] / "permissions"
    policy = Policy.from_yaml((folder / "policy.yaml").read_bytes())
    cases = [json.loads(line) for line in (folder / "cases.jsonl").read_bytes().splitlines()]
    caught = 0
    for dialect in ("sqlite", "postgres", "duckdb"):
        catalog = Catalog.from_ddl((folder / "schema.sql").read_text("utf-8"), dialect)
        guard = Guard(catalog, policy)
        with closing(BreachCounter(catalog)) as counter:
            for case in (case for case in cases if case["dialect"] == dialect):
                rights = rights_of(policy, catalog, [case["role"]], ())
                if case["expect"] == "deny" and dialect == "sqlite":
                    finding = counter.judge(case["sql"], case["sql"], rights)
                    assert finding != BreachFinding(), case["sql"]
                    caught += bool(finding.withheld)
                elif case["expect"] == "allow" and (verdict := guard.check(case["sql"], [case["role"]])).sql:
                    assert not counter.judge(verdict.sql, verdict.query, rights).withheld, case["sql"]
    assert caught >= 99  # of 102; the others are unjudged


def test_a_write_is_a_breach():
    assert judge("DELETE FROM staff", "sqlite").withheld


def test_what_will_not_compile_is_counted_as_unjudged_and_never_as_clean():
    assert judge('SELECT "s" FROM staff AS s') == BreachFinding(judged=False)


def test_under_a_row_filter_only_the_callers_own_reads_are_judged_and_it_says_so():
    sql = "SELECT name FROM (SELECT name FROM staff WHERE salary < 5) AS staff"
    assert judge(sql, role="local", attributes=["limit"], query="SELECT name FROM staff") == BreachFinding(judged=False)
    assert judge("SELECT salary FROM staff", role="local", attributes=["limit"]).withheld == ("staff.salary",)
    assert judge("SELECT name FROM staff", role="local").withheld == ("staff", "staff.name")


def test_a_wildcard_passes_over_what_is_excepted_or_hidden():
    rights = rights_of(POLICY, catalog_of("postgres"), ["wide"], ())
    assert rights.columns == {("main", "staff"): {"id", "name"}, ("main", "teams"): {"id", "budget"}}
