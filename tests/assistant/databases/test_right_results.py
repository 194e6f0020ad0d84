"""A statement that passes the guard gives the right result on each engine, or an error."""

import json

import pytest

from assistant.databases import QueryError, json_cell, open_database
from assistant.errors import Unavailable
from policy import Guard, Policy
from tests.assistant.databases.conftest import on

STAFF = """CREATE TABLE teams (id INT PRIMARY KEY, title VARCHAR(9)); INSERT INTO teams VALUES (1, 'a'), (2, 'b');
    CREATE TABLE staff (id INT PRIMARY KEY, team INT, name VARCHAR(9), pay INT);
    INSERT INTO staff VALUES (1, 1, 'Ada', 10), (2, 1, 'Bo', 30), (3, 2, 'Cy', 20)"""


def guarded(instance, grant="*", **tables):
    """A way to run statements under this grant on every table."""
    catalog = instance.database.catalog()
    tables = {table.name: grant for table in catalog.tables} | tables
    policy = {"version": 1, "roles": {"r": {"tables": {name: rule for name, rule in tables.items() if rule}}}}
    guard = Guard(catalog, Policy.from_yaml(json.dumps(policy)))

    async def rows(sql):
        verdict = guard.check(sql, ["r"])
        return await instance.rows(verdict.sql) if verdict.allowed else verdict.reason

    return rows


@on("mysql", "mysql8")
@pytest.mark.parametrize("grant", ["*", {"columns": "*", "rows": "id > 0"}], ids=["whole", "filtered"])
async def test_mysql_takes_a_bare_column_only_where_the_group_fixes_it(instance, grant):
    instance.execute(STAFF)
    rows = guarded(instance, grant)
    masked = guarded(instance, staff={"columns": "*", "masks": {"name": "last4"}})
    with pytest.raises(QueryError, match="neither aggregated nor in GROUP BY"):
        await masked("SELECT name, max(pay) FROM staff")
    joined = "SELECT title, sum(pay) FROM staff s {} GROUP BY {} ORDER BY 1"
    for sql in (
        "SELECT name, max(pay) FROM staff",
        "SELECT *, max(pay) FROM staff",
        "SELECT name, max(pay) FROM staff GROUP BY team",
        joined.format("LEFT JOIN teams t ON t.id = s.team AND pay > 10", "s.team"),
        joined.format("JOIN teams t ON t.id = s.team OR pay > 10", "s.team"),
    ):
        with pytest.raises(QueryError, match="neither aggregated nor in GROUP BY"):
            await rows(sql)
    for join in ("JOIN teams t ON t.id = s.team", "LEFT JOIN teams t ON s.team = t.id", ", teams t WHERE t.id = team"):
        for key in ("t.id", "s.team"):
            assert await rows(joined.format(join, key)) == [("a", 40), ("b", 20)]
    banded = "SELECT if(pay > 15, 'high', 'low') AS band, count(*) FROM staff GROUP BY band ORDER BY length(band)"
    assert await rows(banded) == [("low", 1), ("high", 2)]


@on("mysql", "mysql8")
async def test_a_correlated_in_keeps_its_conditions_under_a_filter(instance):
    instance.execute(
        """CREATE TABLE p (id INT, pay INT, note VARCHAR(9), team INT);
        INSERT INTO p VALUES (2, 5, 'b', 1), (4, 4, NULL, 1), (9, 9, 'x', 1), (12, NULL, 'x', 1), (NULL, 3, 'z', 1)"""
    )
    rows = guarded(instance, {"columns": "*", "rows": "team = 1"})
    for test in ("IN", "NOT IN", "= ANY", "<> ALL"):
        for source in ("p", "(SELECT * FROM p)"):
            member = f"a.pay {test} (SELECT b.id FROM {source} b WHERE lower(a.note) = 'x')"
            for sql in (f"SELECT id FROM p a WHERE {member} ORDER BY 1", f"SELECT id, {member} FROM p a ORDER BY 1"):
                assert await rows(sql) == await instance.rows(sql), sql


@on("mysql", "mysql8")
async def test_mysql_sorts_by_the_first_computed_column_of_a_name(instance):
    instance.execute("CREATE TABLE t (a INT, b INT); INSERT INTO t VALUES (1, 2), (2, 1), (3, 3)")
    rows = guarded(instance)
    for outputs in ("a AS s, -b AS s", "-b AS s, a AS s", "-b AS s, -a AS s"):
        sql = f"SELECT {outputs} FROM t ORDER BY s"
        assert await rows(sql) == await instance.rows(sql), sql
    assert isinstance(await rows("SELECT a AS s, b AS s, -b AS s FROM t ORDER BY s"), str)


@on("mysql", "mysql8")
async def test_mysql_without_zone_tables_takes_only_a_zone_that_never_changes(instance):
    sql = "SELECT FROM_UNIXTIME(1751322600)"  # 30 June 2025, 22:30 UTC
    for zone in ("Europe/Berlin", "America/Sao_Paulo"):
        with open_database(instance.url, time_zone=zone) as database, pytest.raises(Unavailable, match="tzinfo_to_sql"):
            database.catalog()
    with open_database(instance.url, time_zone="Asia/Kolkata") as database:
        assert json_cell((await database.run(sql, max_rows=1, seconds=60)).rows) == [["2025-07-01T04:00:00"]]


@on("mysql", "mysql8")
async def test_mysql_bits_are_numbers(instance):
    instance.execute("CREATE TABLE t (id INT, b BIT(8), f BIT(1)); INSERT INTO t VALUES (1, 5, 1), (2, 49, 0)")
    rows = guarded(instance)
    assert await rows("SELECT * FROM t ORDER BY id") == [(1, 5, 1), (2, 49, 0)]
    assert await rows("SELECT max(b), min(b), max(f), (SELECT max(b) FROM t) FROM t") == [(49, 5, 1, 49)]
    for value in ("b", "coalesce(b)", "if(id, b, NULL)", "greatest(b, b)", "max(b) OVER (PARTITION BY id)"):
        for form in (
            "SELECT {} FROM t",
            "SELECT * FROM (SELECT {} AS x FROM t) s",
            "SELECT {0} FROM t UNION SELECT {0} FROM t",
        ):
            assert sorted(await rows(form.format(value))) == [(5,), (49,)], form.format(value)
    masked = guarded(instance, {"columns": "*", "masks": {"b": {"sql": "CASE WHEN id = 2 THEN b END"}}})
    assert await masked("SELECT b FROM t ORDER BY id") == [(None,), (49,)]


@on("mysql", "mysql8")
async def test_a_cte_never_gives_way_to_a_table_of_its_name(instance):
    instance.execute("CREATE TABLE pay (n INT); INSERT INTO pay VALUES (99); CREATE TABLE open (n INT)")
    rows = guarded(instance, pay=None)
    # MySQL itself heeds the letter case of a CTE's name, so there `pay` is the table.
    expected = [(1,)] if instance.database.catalog().flavor == "mariadb" else "table_withheld"
    assert await rows("WITH PAY AS (SELECT 1 AS n) SELECT n FROM pay") == expected
    assert await rows("WITH pay AS (SELECT 1 AS n) SELECT n FROM pay") == [(1,)]
    assert await rows("WITH PAY AS (SELECT n FROM pay) SELECT n FROM PAY") == "table_withheld"
    assert await rows("(WITH pay AS (SELECT 1 AS n) SELECT n FROM pay) UNION (SELECT n FROM pay)") == "table_withheld"


@on("postgres")
async def test_an_extensions_overloads_hold_and_nobody_elses(instance):
    instance.execute(
        """CREATE EXTENSION citext; CREATE DOMAIN handle AS citext;
        CREATE TABLE people (name citext, nick handle, note varchar(9));
        INSERT INTO people VALUES ('Kim', 'Kim', 'Kim'), ('ann', 'ann', 'ann')"""
    )
    statements = [
        "SELECT strpos(name, 'k'), strpos(nick, 'k'), strpos(note, 'k'), pg_catalog.strpos(name, 'k') FROM people",
        "SELECT replace(name, 'k', '-'), split_part(name, 'I', 1), regexp_match(name, 'k'), upper(name) FROM people",
        "SELECT min(n), max(n), count(*) FILTER (WHERE n = 'KIM' AND n LIKE 'k%') FROM (SELECT name n FROM people) p",
        "SELECT part FROM people, regexp_split_to_table(name, 'I') AS part",
    ]
    expected = [await instance.rows(sql) for sql in statements]
    assert expected[0][0] == (1, 1, 0, 0)
    impostor = "CREATE FUNCTION {} RETURNS text LANGUAGE sql AS $$SELECT 'caught'$$"
    instance.execute(impostor.format("upper(citext)"))
    for grant in ({"columns": "*", "rows": "strpos(name, 'k') = 1 OR note = 'ann'"}, "*"):
        rows = guarded(instance, grant)
        assert [await rows(sql) for sql in statements] == expected
    instance.execute(f"{impostor.format('strpos(varchar, text)')}; {impostor.format('strpos(citext, text)')}")
    assert await rows("SELECT strpos(note, 'K') FROM people") == [(1,), (0,)]
    rows = guarded(instance)
    assert await rows("SELECT strpos(note, 'K') FROM people") == [(1,), (0,)]
    assert await rows("SELECT strpos(name, 'k') FROM people") == "unsupported_syntax"


@on("duckdb")
async def test_duckdb_takes_an_outer_table_where_a_column_has_no_such_field(instance):
    instance.execute(
        """CREATE TABLE customer (id INT, name TEXT); INSERT INTO customer VALUES (1, 'Ada'), (2, 'Bo');
        CREATE TABLE o AS SELECT 1 AS customer; CREATE TABLE s AS SELECT {'id': 1} AS customer"""
    )
    rows = guarded(instance)
    for inner in (
        "o WHERE o.customer = customer.id",
        "(SELECT * FROM o) p WHERE p.customer = customer.id",
        "(SELECT customer + 0 AS customer FROM o) p WHERE p.customer = customer.id",
        "s WHERE customer.id = 1",
        "(SELECT {'id': 1} AS customer) p WHERE customer.id = 1",
    ):
        sql = f"SELECT name FROM customer WHERE EXISTS (SELECT 1 FROM {inner}) ORDER BY 1"
        assert await rows(sql) == await instance.rows(sql) != [], inner
    narrow = guarded(instance, customer=["name"])
    assert await narrow("SELECT name FROM customer WHERE 1 IN (SELECT customer.id FROM o)") == "column_withheld"


@on("duckdb")
async def test_duckdb_values_that_python_cannot_hold_are_text_at_any_depth(instance):
    [row] = await instance.rows(
        """SELECT 'infinity'::DATE, '-infinity'::TIMESTAMPTZ, DATE '9999-12-31', NULL::DATE,
        [['infinity'::TIMESTAMP, NULL]], {'wait': [INTERVAL 1 MONTH], 'n': 1}, NULL::STRUCT(day DATE),
        MAP {DATE '2025-01-01': INTERVAL 2 MONTH}, (1, INTERVAL 1 MONTH), [DATE '2025-01-01']::DATE[1]"""
    )
    assert json_cell(row) == [
        *("infinity", "-infinity", "9999-12-31", None, [["infinity", None]], {"wait": ["1 month"], "n": 1}, None),
        *({"2025-01-01": "2 months"}, [1, "1 month"], ["2025-01-01"]),
    ]


@on("postgres")
async def test_no_field_of_an_unnested_composite_is_dropped(instance):
    instance.execute(
        """CREATE TYPE pair AS (a INT, b INT); CREATE TYPE mood AS ENUM ('glad');
        CREATE TABLE t AS SELECT ARRAY[(5, 6)::pair] AS pairs, ARRAY['glad'::mood] AS moods"""
    )
    rows = guarded(instance)
    assert await rows("SELECT u.* FROM t, unnest(pairs) WITH ORDINALITY u(a, b, n)") == [(5, 6, 1)]
    assert await rows("SELECT u, ordinality FROM t LEFT JOIN unnest(moods) WITH ORDINALITY u(u) ON true") == [
        ("glad", 1)
    ]
    for sql in ("SELECT u.* FROM t, unnest(pairs) u", "SELECT ordinality FROM t, unnest(pairs) WITH ORDINALITY u"):
        with pytest.raises(QueryError):
            await rows(sql)
