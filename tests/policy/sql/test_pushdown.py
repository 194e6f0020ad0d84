"""What is let inside a row filter's fence. The properties in `test_properties` check the results and the errors."""

import re

import pytest

from policy import Catalog, Guard, Policy

DDL = """
CREATE TABLE t (
    id INTEGER PRIMARY KEY, own INTEGER, body VARCHAR(9), price DECIMAL(38, 2), ratio DOUBLE PRECISION, day DATE,
    twice INTEGER GENERATED ALWAYS AS (id * 2) STORED, pin INTEGER, tags INTEGER[], c TEXT COLLATE "C",
    mood mood, w word, tiny DECIMAL(38, 30), seen TIMESTAMP
);
CREATE TABLE u (id INTEGER PRIMARY KEY, own INTEGER, t_id BIGINT);
CREATE VIEW v AS SELECT id, own FROM t;
CREATE TYPE mood AS ENUM ('up'); CREATE DOMAIN word AS TEXT
"""
POLICY = """
version: 1
roles:
  r:
    tables:
      t: {columns: "*", rows: own = 1, masks: {pin: nullify}}
      u: {columns: "*", rows: own = 1}
      v: {columns: "*", rows: own = 1, exposes: [t]}
  nested: {tables: {t: {columns: "*", rows: own IN (SELECT own FROM u)}}}
"""


def runnable(sql, dialect="postgres", role="r"):
    ddl = DDL.replace('"C"', "utf8mb4_bin") if dialect == "mysql" else DDL
    verdict = Guard(Catalog.from_ddl(ddl, dialect), Policy.from_yaml(POLICY)).check(sql, [role], {})
    assert verdict.allowed, verdict.message
    return verdict.sql.replace('"', "").replace("`", "")


def is_inside(condition, dialect):
    """Whether a condition that stands beside one that can fail is repeated in the fence."""
    sql = runnable(f"SELECT 1 FROM t WHERE 1 / id > 0 AND {condition}", dialect)
    return " AND " in sql.partition("AS t#1")[0]


@pytest.mark.parametrize(
    ("condition", "dialects"),
    [
        ("id = 5", "postgres duckdb mysql"),
        ("-5 < id", "postgres duckdb mysql"),
        ("(id IN (1, 2) OR NOT body = 'x')", "postgres duckdb mysql"),
        ("day BETWEEN '2025-01-01' AND DATE '2025-02-01'", "postgres duckdb mysql"),
        ("price > 1.25", "postgres duckdb mysql"),
        ("id <> own", "postgres duckdb mysql"),
        ("w = 'x' AND mood = 'up'", "postgres duckdb mysql"),
        # DuckDB would cast the cell.
        ("price > 1.255", "postgres mysql"),
        ("id > 1.5", "postgres mysql"),
        ("day > TIMESTAMP '2025-01-01 10:00:00'", "postgres mysql"),
        ("day > CURRENT_DATE - INTERVAL '7' DAY", "postgres mysql"),
        ("tiny < 99999999", "postgres duckdb mysql"),
        ("tiny < 100000000", "postgres mysql"),  # or the constant
        ("seen > CAST('2025-01-01 10:00' AS DATE)", "postgres mysql"),  # Trino makes no date of that
        ("body = 1", ""),
        ("price = ratio", ""),
        # A constant that fails.
        ("id = 'x'", ""),
        ("day = '2025-02-30'", ""),
        ("mood = 'down'", ""),
        ("id = 1 / 0", ""),
        ("id + 0 = 5", ""),
        ("body LIKE 'x%'", ""),
        ("body = c", ""),
        ("tags = tags", ""),
        ("twice = 2", ""),
        ("pin = 2", ""),
        ("(id = 5 OR 1 / own > 0)", ""),
        ("id IN (SELECT id FROM u)", ""),
        ("id IS NULL IS NULL", ""),
        ("id = 5 AND body || body = 'x'", "postgres duckdb"),  # to MySQL it is an OR
    ],
)
def test_only_a_condition_that_cannot_fail_is_let_inside(condition, dialects):
    assert [dialect for dialect in ("postgres", "duckdb", "mysql") if is_inside(condition, dialect)] == dialects.split()


@pytest.mark.parametrize(
    ("sql", "roles"),
    [
        ("SELECT body FROM t WHERE id = 5", "r nested"),
        ("SELECT a.id, max(b.day) FROM t a LEFT JOIN t b USING (own) GROUP BY 1 ORDER BY 2 LIMIT 5", "r nested"),
        ("SELECT sum(1 / id) FROM t GROUP BY upper(body) HAVING max(1 / id) > 0", "r"),
        ("SELECT id FROM t ORDER BY 1 / id", "r"),
        ("SELECT twice FROM t ORDER BY 1", "r"),
        ("SELECT id FROM t GROUP BY id HAVING 1 / id > 0", ""),
        ("SELECT 1 FROM t a JOIN t b ON a.id = b.id + 1", ""),
        ("WITH c (n) AS (SELECT id FROM t ORDER BY day LIMIT 9) SELECT * FROM c WHERE n = 5", "r nested"),
        (
            "SELECT id FROM t a WHERE NOT EXISTS (SELECT 1 FROM t WHERE own = a.id) OR id IN (SELECT own FROM t)",
            "r nested",
        ),
        ("SELECT id FROM t WHERE price IN (SELECT ratio FROM t)", ""),
        ("SELECT id FROM t WHERE id = (SELECT own FROM t)", ""),
        ("SELECT id FROM t WHERE EXISTS (SELECT 1 FROM t WHERE 1 / id > 0)", ""),
        ("SELECT * FROM (SELECT 1 / id AS n FROM t) s", ""),
        ("SELECT * FROM (SELECT twice FROM t) s", ""),
        ("SELECT * FROM (SELECT id FROM t) s WHERE 1 / id > 0", ""),
        ("SELECT * FROM (SELECT id FROM t UNION ALL SELECT price FROM t) s WHERE id = 5", ""),
        ("SELECT id FROM t WHERE EXISTS (SELECT 1 FROM t LIMIT 1 OFFSET 2)", "r nested"),
        ("SELECT id FROM t WHERE EXISTS (SELECT 1 FROM t LIMIT 1e30)", ""),
        ("SELECT id FROM t a WHERE EXISTS (SELECT DISTINCT a.twice FROM t OFFSET 1)", ""),
        ("SELECT id FROM t a WHERE EXISTS (SELECT a FROM t OFFSET 1)", ""),
        ("SELECT id FROM t a WHERE EXISTS (SELECT a.* FROM t OFFSET 1)", ""),
        ("SELECT id FROM t a WHERE EXISTS (SELECT DISTINCT a.tags FROM t OFFSET 1)", ""),
        ("SELECT id FROM t a WHERE EXISTS (SELECT 1 FROM t GROUP BY own HAVING own > 1)", ""),
        ("SELECT id FROM t ORDER BY tags", "r"),
        ("SELECT tags FROM t", "r nested"),
        ("SELECT a.id FROM (t a JOIN t b USING (id)), LATERAL (SELECT a.own) s", "r nested"),
        ("WITH c AS MATERIALIZED (SELECT id FROM ONLY public.t) SELECT id FROM c", "r nested"),
        ("SELECT id FROM ((SELECT id FROM t LIMIT 1) ORDER BY id) s", ""),
        ("SELECT id FROM t, (VALUES (1)) s (n)", ""),
        ("SELECT id FROM t, ROWS FROM (generate_series(1, id)) s", ""),
        ("SELECT (SELECT 1 / id) FROM t", ""),
        ("SELECT id FROM t, generate_series(1, id)", ""),
    ],
)
def test_the_fence_is_left_out_only_where_nothing_could_run_before_the_filter(sql, roles):
    assert [role for role in ("r", "nested") if "OFFSET 0" not in runnable(sql, role=role)] == roles.split()


def test_nothing_is_let_inside_a_view_or_under_a_join_that_picks_rows():
    assert "WHERE ((v.own = 1)) OFFSET 0" in runnable("SELECT id FROM v WHERE id = 5 LIMIT 1")
    for sql in ("FROM u ASOF JOIN t ON u.id >= t.id WHERE t.own = 5", "FROM t WHERE own = 5 USING SAMPLE 1"):
        assert runnable(f"SELECT t.id {sql}", "duckdb").count("= 5") == 1


def test_a_join_key_reaches_only_the_rows_that_the_caller_sees():
    sql = runnable("SELECT 1 FROM t JOIN u ON u.t_id = t.id WHERE t.id = 5 AND 1 / u.id > 0")
    assert "(u.t_id IN (SELECT t.id FROM public.t WHERE (((t.own = 1))) AND (t.id = 5))) OFFSET 0" in sql


@pytest.mark.parametrize(
    ("sql", "ending"),
    [
        ("SELECT id AS body FROM t WHERE own > 0 ORDER BY body DESC, day LIMIT 5 OFFSET 2", "t.id DESC, t.day LIMIT 7"),
        ("SELECT count(*) FROM t LIMIT 5", ""),
        ("SELECT DISTINCT id FROM t LIMIT 5", ""),
        ("SELECT id FROM t ORDER BY pin LIMIT 5", ""),
        ("SELECT id FROM t WHERE id + 1 > 0 ORDER BY id LIMIT 5", ""),
    ],
)
def test_an_order_and_a_limit_go_inside_where_each_row_gives_one(sql, ending):
    assert (f"ORDER BY {ending})" if ending else "LIMIT 4611686018427387903)") in runnable(sql, "duckdb")


@pytest.mark.parametrize("engine", ["postgres", "mysql", "sqlite"], indirect=True)
def test_the_engine_uses_its_indexes(engine):
    ddl = "CREATE TABLE t (id INTEGER PRIMARY KEY, own INTEGER); CREATE TABLE u (id INTEGER PRIMARY KEY, own INTEGER)"
    rows = ", ".join(f"({n}, {n % 2})" for n in range(3000))
    engine.execute(f"{ddl}; INSERT INTO t VALUES {rows}; INSERT INTO u VALUES {rows}")
    guard = engine.guard("{version: 1, roles: {r: {tables: {'*': {rows: own = 1}}}}}", ddl)
    explain = "EXPLAIN QUERY PLAN" if engine.dialect == "sqlite" else "EXPLAIN"
    scan = {"postgres": "Seq Scan", "mysql": "'[tu]', (None, )?'ALL'", "sqlite": r"SCAN main\."}[engine.dialect]

    def scans_a_table(condition):
        plan = engine.run(
            f"{explain} {guard.check(f'SELECT u.own FROM t JOIN u USING (id) WHERE {condition}', ['r']).sql}"
        )
        return any(re.search(scan, row) for row in plan.rows)

    assert [scans_a_table(where) for where in ("t.id = 5", "t.id = 5 AND u.own + 1 > 0", "t.id + 0 = 5")] == [
        False,
        False,
        True,
    ]


_SMALL_DDL = "CREATE TABLE t (id INTEGER PRIMARY KEY, own INTEGER, body TEXT, n INTEGER); CREATE TABLE u (own INTEGER)"


def small_guard(engine, rows):
    """Row 4 is hidden, and is the only one whose cells make an expression fail."""
    cells = "(1, 1, '1', 1), (2, 1, '2', 1), (3, 1, '3', 1), (4, 2, 'secret', -1)"
    engine.execute(f"{_SMALL_DDL}; INSERT INTO t VALUES {cells}; INSERT INTO u VALUES (1), (3)")
    tables = f"{{t: {{columns: '*', rows: {rows}}}, u: {{columns: '*'}}}}"
    return engine.guard(f"{{version: 1, roles: {{r: {{tables: {tables}}}}}}}", _SMALL_DDL)


@pytest.mark.parametrize("engine", ["postgres", "duckdb"], indirect=True)
def test_a_tail_outside_the_parentheses_keeps_its_meaning(engine):
    guard = small_guard(engine, "own = 1")
    for sql in (
        "(SELECT id FROM t WHERE id < 4 LIMIT 1) ORDER BY id DESC",
        "((SELECT id FROM t ORDER BY id LIMIT 1)) OFFSET 1",
    ):
        assert engine.run(guard.check(sql, ["r"]).sql) == engine.run(sql)


@pytest.mark.parametrize(
    ("engine", "rows", "selected", "inner_queries"),
    [
        (
            "postgres",
            "own IN (SELECT own FROM u)",
            "id",
            [
                "SELECT 1 FROM u LIMIT t.n",
                "SELECT 1 FROM ((SELECT own FROM u ORDER BY 1) LIMIT t.body::int) s",
                "SELECT 1 FROM ((SELECT own FROM u LIMIT 1) ORDER BY own + t.body::int) s",
            ],
        ),
        ("sqlite", "own <> 2", "json(body) AS j", ["SELECT 1 FROM (SELECT DISTINCT j FROM u)"]),
    ],
    indirect=["engine"],
)
def test_an_inner_query_computes_nothing_for_a_hidden_row(engine, rows, selected, inner_queries):
    guard = small_guard(engine, rows)
    for inner in inner_queries:
        sql = f"SELECT {selected} FROM t WHERE (id = 4 AND EXISTS ({inner})) OR id = 1"
        assert engine.run(guard.check(sql, ["r"]).sql) == engine.run(f"SELECT {selected} FROM t WHERE id = 1")


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_an_inner_query_masks_no_cell_of_a_hidden_row(engine):
    small_guard(engine, "own = 1")
    grant = "{columns: '*', rows: own = 1 OR own + 0 + 0 + 0 + 0 + 0 + 0 + 0 + 0 = 1, masks: {n: {sql: body::int}}}"
    guard = engine.guard(f"{{version: 1, roles: {{r: {{tables: {{t: {grant}}}}}}}}}", _SMALL_DDL)
    for cells in ("t", "t.*"):
        sql = f"SELECT id FROM t WHERE (id = 4 AND EXISTS (SELECT DISTINCT {cells} OFFSET 1)) OR id = 1"
        assert engine.run(guard.check(sql, ["r"]).sql).rows == ("(1,)",)


@pytest.mark.parametrize("engine", ["mysql"], indirect=True)
def test_a_long_list_in_a_filter_runs_before_the_callers_sort(engine):
    guard = small_guard(engine, f'"own IN (1, {", ".join(map(str, range(10, 1010)))})"')
    verdict = guard.check("SELECT id FROM t ORDER BY exp(-1000 * n), id", ["r"])
    assert engine.run(verdict.sql).rows == ("(1,)", "(2,)", "(3,)")


@pytest.mark.parametrize("engine", ["mysql", "mysql8"], indirect=True)
@pytest.mark.parametrize("rows", ["sees(own)", "own + (SYSDATE() < '2000-01-01') = 1"])
def test_a_filter_that_is_not_deterministic_runs_before_the_callers_sort(engine, rows):
    engine.execute("CREATE FUNCTION sees(own INT) RETURNS INT READS SQL DATA RETURN own = 1")
    verdict = small_guard(engine, rows).check(
        "SELECT id FROM t LEFT JOIN t b USING (id) ORDER BY exp(-1000 * t.n), 1", ["r"]
    )
    assert engine.run(verdict.sql).rows == ("(1,)", "(2,)", "(3,)")


@pytest.mark.parametrize("engine", ["mysql", "mysql8"], indirect=True)
def test_a_join_on_text_does_not_widen_a_filter_that_heeds_case(engine):
    ddl = "; ".join(f"CREATE TABLE {table} (id INTEGER PRIMARY KEY, name VARCHAR(9))" for table in "tu")
    engine.execute(f"{ddl}; INSERT INTO t VALUES (1, 'ada'), (2, 'ADA'); INSERT INTO u SELECT * FROM t")
    tables = """{u: '*', t: {columns: '*', rows: "name IN ('ada' COLLATE utf8mb4_bin, 'bo')"}}"""
    guard = engine.guard(f"{{version: 1, roles: {{r: {{tables: {tables}}}}}}}", ddl)
    for join in ("USING (name)", "ON NOT t.name <> u.name", "ON t.name = u.name AND t.id + 0 > 0"):
        for key in (1, 2):
            verdict = guard.check(f"SELECT t.id FROM u JOIN t {join} WHERE u.id = {key}", ["r"])
            assert engine.run(verdict.sql).rows == ("(1,)",), verdict.sql


@pytest.mark.parametrize("engine", ["mysql"], indirect=True)
def test_a_filters_subquery_holds_inside_the_callers(engine):
    ddl = """CREATE TABLE t (id INTEGER PRIMARY KEY, name VARCHAR(9), k INTEGER);
    CREATE TABLE u (id INTEGER PRIMARY KEY, k INTEGER); CREATE TABLE users (name VARCHAR(9) COLLATE utf8mb4_bin)"""
    engine.execute(f"{ddl}; INSERT INTO users VALUES ('ada'), ('bo'), ('cy')")
    engine.execute("INSERT INTO t VALUES (1, 'ada', 1), (2, 'eve', 2), (3, 'eve', 3)")
    engine.execute(f"INSERT INTO u VALUES {', '.join(f'({n}, {n})' for n in range(60))}")
    tables = "{u: '*', t: {columns: '*', rows: name IN (SELECT name FROM users)}}"
    guard = engine.guard(f"{{version: 1, roles: {{r: {{tables: {tables}}}}}}}", ddl)
    for condition in ("k IN (SELECT k FROM t)", "EXISTS (SELECT 1 FROM t WHERE t.k = u.k)"):
        assert engine.run(guard.check(f"SELECT id FROM u WHERE {condition}", ["r"]).sql).rows == ("(1,)",)


def test_trinos_order_inside_a_fence_does_not_name_a_table_that_an_output_could_hide():
    catalog = Catalog.from_ddl("CREATE TABLE city (id INTEGER, city VARCHAR)", "trino")
    guard = Guard(catalog, Policy.from_yaml("{version: 1, roles: {r: {tables: {city: {columns: '*', rows: id > 0}}}}}"))
    assert 'ORDER BY "id" LIMIT 5)' in guard.check("SELECT city FROM city ORDER BY id LIMIT 5", ["r"]).sql


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_a_whole_row_sorts_as_a_row_and_arrives_as_text(engine):
    guard = small_guard(engine, "own = 1")
    engine.execute("INSERT INTO t VALUES (10, 1, 'a b', NULL)")
    statements = (
        "SELECT own AS a, t AS a FROM t ORDER BY 1 DESC, 2 DESC LIMIT 3",
        "SELECT DISTINCT t FROM t ORDER BY t",
        "SELECT t, count(*) FROM t GROUP BY 1 ORDER BY 1",
        "SELECT * FROM (SELECT t FROM t) s ORDER BY 1",
        "WITH c (r) AS (SELECT t FROM t) SELECT r FROM c ORDER BY r",
        "SELECT t FROM t UNION SELECT t FROM t ORDER BY 1",
        "(SELECT t FROM t WHERE id = 10)",
        "SELECT (SELECT t FROM t WHERE id = 10)",
    )
    results = [engine.run(guard.check(sql, ["r"]).sql) for sql in statements]
    engine.execute("DELETE FROM t WHERE own <> 1")
    assert results == [engine.run(sql) for sql in statements] and all(result.rows for result in results)


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "duckdb"], indirect=True)
def test_a_tables_star_before_a_right_join_takes_what_the_engine_takes(engine):
    guard = small_guard(engine, "own > 0")
    for sql in (
        "SELECT t.* FROM t RIGHT JOIN u USING (own)",
        "SELECT t.*, u.* FROM t NATURAL FULL JOIN u",
        "SELECT b.* FROM t JOIN t b USING (own) RIGHT JOIN u USING (own)",
        "SELECT b.* FROM t RIGHT JOIN u USING (own) LEFT JOIN t b USING (own)",
        "SELECT b.* FROM t b, (t RIGHT JOIN u USING (own))",
    ):
        assert engine.run(guard.check(sql, ["r"]).sql).unordered == engine.run(sql).unordered, sql


@pytest.mark.parametrize("engine", ["postgres"], indirect=True)
def test_a_key_that_a_right_join_shares_still_fixes_its_tables_columns(engine):
    guard = small_guard(engine, "own > 0")
    for sql in (
        "SELECT b.body FROM t RIGHT JOIN t b USING (id) GROUP BY id",
        "SELECT n FROM t RIGHT JOIN t b USING (n) GROUP BY b.id",
    ):
        result = engine.run(guard.check(sql, ["r"]).sql)
        assert result.rows and result.unordered == engine.run(sql).unordered


@pytest.mark.parametrize("engine", ["duckdb"], indirect=True)
def test_the_rows_of_an_unpivot_are_counted_behind_the_filter(engine):
    verdict = small_guard(engine, "own = 1").check("SELECT count(p.*) FROM t UNPIVOT (v FOR k IN (own, n)) p", ["r"])
    assert engine.run(verdict.sql).rows == ("(6,)",)


# Each type with an ordinary value, and one that overflows when it is cast to a wider one.
_EXTREMES = {
    "SMALLINT": ("1", "-32768"),
    "BIGINT": ("1", "9223372036854775807"),
    "DECIMAL(38, 2)": ("1.25", "9" * 36),
    "DECIMAL(38, 30)": ("1.25", "99999999"),
    "DOUBLE PRECISION": ("1.25", "1e308"),
    "VARCHAR(9)": ("'1'", "'x('"),
    "BOOLEAN": ("TRUE", "NULL"),
    "DATE": ("'2025-01-01'", "'{last}-12-31'"),
    "TIMESTAMP": ("'2025-01-01 10:00:00'", "'2037-12-31 10:00:00'"),
}
_CONSTANTS = """1; -999999999999999999; 1.25; 1.000000000000000001; 999999999999999999.25; 1e30; '1'; 'x'; TRUE;
'2025-01-01'; '2025-02-30'; '2025-01-01 10:00:00'; DATE '2025-01-01'; TIMESTAMP '2025-01-01 10:00:00'; CURRENT_DATE"""


def test_no_comparison_fails_on_an_extreme_cell_of_a_hidden_row(engine):
    names = [f"c{n}" for n in range(len(_EXTREMES))]
    ddl = f"CREATE TABLE t (own INTEGER, {', '.join(map(' '.join, zip(names, _EXTREMES, strict=True)))})"
    ordinary, extreme = (", ".join(cells) for cells in zip(*_EXTREMES.values(), strict=True))
    # A filter with a subquery may run last.
    engine.execute(f"{ddl}; CREATE TABLE u (own INTEGER); INSERT INTO u VALUES (1), (3)")
    guard = engine.guard(
        "{version: 1, roles: {r: {tables: {t: {columns: '*', rows: own IN (SELECT own FROM u)}}}}}",
        f"{ddl}; CREATE TABLE u (own INTEGER)",
    )
    others = (*names, *_CONSTANTS.split(";"))
    statements = [guard.check(f"SELECT own FROM t WHERE {a} >= {b}", ["r"]).sql for a in names for b in others]
    results = []
    for hidden in (ordinary, extreme.format(last=9999 if engine.dialect == "mysql" else 5_000_000)):
        engine.execute(f"DELETE FROM t; INSERT INTO t VALUES (2, {hidden}), (1, {ordinary})")
        results.append([engine.run(sql) for sql in statements if sql])
    assert results[0] == results[1]
    assert sum(bool(result.rows) for result in results[0]) > 40
