import itertools
import random
import re
from functools import cache
from pathlib import Path

import pytest

from assistant.explanation import explain_query
from policy import Catalog, Guard, Policy

HERE = Path(__file__).parent
CASES = [block.splitlines() for block in (HERE / "cases.txt").read_text().split("\n\n")[1:]]
POLICY = """\
version: 1
roles:
  all: {tables: {"*": "*"}}
  local: {tables: {customers: {columns: "*", rows: "country = :country AND rep_id <> 77"}}}
"""


@cache
def clearance(dialect="postgres", role="all"):
    guard = Guard(Catalog.from_ddl((HERE / "schema.sql").read_text(), dialect), Policy.from_yaml(POLICY))
    return guard.clearance([role], {"country": "Korea"})


def explained(sql, *who):
    verdict = clearance(*who).check(sql)
    assert verdict.allowed, verdict.message
    return explain_query(verdict.query, clearance(*who).catalog)


@pytest.mark.parametrize(("case", "expected"), CASES, ids=[case[:70] for case, _ in CASES])
def test_cases(case, expected, caplog):
    dialect, sql = re.fullmatch(r"(?:(\w+): )?(.*)", case).groups("postgres")
    assert explained(sql, dialect) == expected
    assert not caplog.records


def test_a_row_filter_is_not_told():
    assert explained("SELECT name FROM customers", "postgres", "local") == "The name from customers."


def test_what_cannot_be_read_or_is_too_long_comes_back_as_it_is():
    long = f"SELECT id FROM orders WHERE id IN ({', '.join(map(str, range(2000)))})"
    for query in ("SELECT FROM WHERE (", long):
        assert explain_query(query, clearance().catalog) == f"The result of `{query}`."


def test_aliases_that_repeat_each_other_do_not_multiply_the_words():
    outputs = ", ".join(f"a{number} + a{number} AS a{number + 1}" for number in range(40))
    assert len(explain_query(f"SELECT id AS a0, {outputs} FROM orders", clearance("duckdb").catalog)) < 5000


def test_nested_cases_do_not_multiply_the_words():
    value = "id"
    for _ in range(8):
        value = f"CASE {value} WHEN 1 THEN 2 WHEN 2 THEN 3 WHEN 3 THEN 1 END"
    assert len(explained(f"SELECT {value} FROM orders")) < 5000


def test_a_day_in_a_list_of_timestamps_is_its_start():
    told = explained("SELECT id FROM orders WHERE paid_at IN ('2025-01-02', '2025-01-03 08:00')")
    assert told.endswith("paid at is one of (the start of '2025-01-02' or '2025-01-03 08:00').")


def test_no_constant_is_left_out_and_different_queries_read_differently(caplog):
    rng = random.Random(0)

    def value(depth):
        forms = ["o.amount", "o.id", "#"]
        if depth:
            forms += ["(@ + @)", "(@ * @)", "abs(@)", "coalesce(@, @)", "power(@, @)", "CASE WHEN ? THEN @ ELSE @ END"]
            forms += ["(SELECT max(salary) FROM employees WHERE ?)"]
        return fill(rng.choice(forms), depth - 1)

    def test(depth):
        forms = [f"@ {operator} @" for operator in ("=", "<>", "<", "<=", ">", ">=")]
        forms += ["@ IS NULL", "@ NOT BETWEEN @ AND @", "@ IN (@, @)", "@ NOT IN (@, @)", "o.status LIKE '%#'"]
        if depth:
            forms += ["(? OR ?)", "(? AND ?)", "NOT (?)", "EXISTS (SELECT 1 FROM employees WHERE ?)"] * 2
        return fill(rng.choice(forms), max(depth - 1, 0))

    def fill(form, depth):
        parts = {"@": lambda: value(depth), "?": lambda: test(depth), "#": lambda: str(next(numbers))}
        return re.sub("[@?#]", lambda found: parts[found[0]](), form)

    shapes = [
        "SELECT o.id FROM orders o WHERE ?",
        "SELECT @ FROM orders o ORDER BY o.id DESC LIMIT # OFFSET #",
        "SELECT c.name FROM customers c LEFT JOIN orders o ON o.customer_id = c.id AND ?",
        "SELECT c.name FROM customers c JOIN orders o ON o.customer_id = c.id AND ?",
        "SELECT sum(@) FROM orders o GROUP BY status HAVING count(*) FILTER (WHERE ?) > #",
        "WITH t AS (SELECT o.id FROM orders o WHERE ?) SELECT id FROM t EXCEPT SELECT o.id FROM orders o WHERE ?",
    ]
    seen = {}
    for _ in range(300):
        numbers = itertools.count(100)
        query = fill(rng.choice(shapes), 2)
        words = explain_query(query, clearance().catalog)
        assert set(re.findall(r"\d{3}", words)) == set(re.findall(r"\d{3}", query)), query
        assert seen.setdefault(words, query) == query
    assert not caplog.records
