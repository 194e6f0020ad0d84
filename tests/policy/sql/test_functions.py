"""Common functions give the engine's own result, and one that is refused on purpose says why."""

import pytest

from policy import Catalog, Guard, Policy
from policy.dialects import DIALECTS
from tests.policy.sql.engines import POLICY, SCHEMA, expect_none
from tests.policy.sql.test_permissions import difference

COMMON = {
    "postgres": """host('10.0.0.1/8'::inet); network('10.0.0.1/8'); point(id, 1); '(1,2)'::point; get_byte('ab', 1);
        tsvector_to_array(to_tsvector(name)); int4multirange(int4range(1, id)); pg_size_pretty(id::bigint)""",
    "mysql": """inet_ntoa(id); inet_aton('10.0.0.1'); make_set(id, 'a', 'b'); json_pretty(json_array(id));
        json_merge_patch('{}', json_object('a', id)); json_overlaps('[1]', json_array(id)); sha(name)""",
    "sqlite": "unixepoch(hired); printf('%05d', id); iif(id > 2, name, title)",
    "duckdb": "parse_filename(name); list_mad([id, 3]); greatest_common_divisor(id, 4); array_resize([id], 2)",
}


def test_common_functions(company):
    guard = company.guard(POLICY)
    statements = [f"SELECT {call.strip()} FROM employees" for call in COMMON[company.dialect].split(";")]
    verdicts = {sql: guard.check(sql, ["analyst"]) for sql in statements}
    expect_none(verdict.message or difference(company, sql, verdict, True) for sql, verdict in verdicts.items())


@pytest.mark.parametrize(
    ("dialect", "sql", "why"),
    [
        ("postgres", "SELECT pg_catalog.pg_sleep(1)", "only uses up"),
        ("postgres", "SELECT PG_READ_FILE('x')", "reaches files"),
        ("postgres", "SELECT query_to_xml('TABLE payroll', true, true, '')", "named in a string"),
        ("postgres", "SELECT nextval('s')", "changes the database"),
        ("postgres", "SELECT pg_total_relation_size('payroll')", "withheld ones too"),
        ("postgres", "SELECT current_setting('x')", "settings"),
        ("mysql", "SELECT load_file('x')", "reaches files"),
        ("mysql", "SELECT user()", "own login"),
        ("sqlite", "SELECT * FROM pragma_table_info('payroll')", "system catalog"),
        ("duckdb", "SELECT * FROM read_csv('x')", "reaches files"),
        ("duckdb", "SELECT stats(id) FROM employees", "withheld ones too"),
        *((dialect, "SELECT id FROM employees WHERE name = current_user", "own login") for dialect in DIALECTS),
    ],
)
def test_a_function_that_is_refused_on_purpose_says_why(dialect, sql, why):
    schema = "shop.main" if DIALECTS[dialect].has_catalogs else None
    policy = Policy.from_yaml("version: 1\nroles: {reader: {tables: {employees: [id, name]}}}")
    verdict = Guard(Catalog.from_ddl(SCHEMA, dialect, schema), policy).check(sql, ["reader"])
    assert verdict.outcome == "invalid"
    assert why in verdict.message and "Did you mean" not in verdict.message
