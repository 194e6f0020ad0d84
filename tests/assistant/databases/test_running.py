import asyncio
import json
import math
import os
import signal
import socket
import threading
from contextlib import ExitStack, aclosing
from datetime import UTC, datetime
from decimal import Decimal

import pytest
from sqlalchemy import NullPool, create_engine

from assistant.databases import QueryError, QueryTimeout, Rows, json_cell, open_database
from assistant.databases.engines import CONNECTIONS
from assistant.errors import Unavailable
from tests.assistant.databases.conftest import on

NUMBERS = f"CREATE TABLE numbers (n INTEGER); INSERT INTO numbers VALUES {', '.join(f'({n})' for n in range(200))}"
HUGE = "FROM numbers a, numbers b, numbers c, numbers d, numbers e"
ENDLESS = f"SELECT SUM(a.n * b.n % (1 + c.n + d.n + e.n)) {HUGE}"


def watch_selects(instance):
    """Events for when the engine enters a query, and when it has really left it."""
    entered, left = threading.Event(), threading.Event()
    select = instance.database._engine.select

    def watched(*arguments):
        entered.set()
        try:
            yield from select(*arguments)
        finally:
            left.set()

    instance.database._engine.select = watched
    return entered, left


async def test_text_is_never_a_parameter(instance):
    assert await instance.rows("SELECT 'a :b' LIKE '%x%', 7 % 2, '%s %(a)s ? $1 %%'") == [
        (False, 1, "%s %(a)s ? $1 %%")
    ]


async def test_labels_survive_duplicates_and_an_empty_result(instance):
    sql = "SELECT 1 AS a, 2 AS a, 3 AS 이름"
    assert await instance.database.run(sql, max_rows=1, seconds=60) == Rows(["a", "a", "이름"], [(1, 2, 3)])
    assert await instance.database.run(f"{sql} WHERE 1 = 0", max_rows=1, seconds=60) == Rows(["a", "a", "이름"], [])


async def test_caps(instance):
    instance.execute(NUMBERS)

    async def capped(sql, **caps):
        result = await instance.database.run(sql, seconds=60, **caps)
        return len(result.rows), result.truncated

    assert await capped("SELECT n FROM numbers", max_rows=200) == (200, False)
    assert await capped("SELECT n FROM numbers", max_rows=199) == (199, True)
    assert await capped("SELECT n FROM numbers", max_rows=0) == (0, True)
    assert await capped(f"SELECT a.n {HUGE}", max_rows=3) == (3, True)
    assert await capped(f"SELECT '{'가' * 100}' FROM numbers", max_rows=200, max_bytes=1000) == (3, True)
    assert await instance.rows("SELECT COUNT(*) FROM numbers") == [(200,)]


async def test_a_stream_keeps_order_and_flags_only_its_last_batch(instance):
    instance.execute(NUMBERS)
    sql = "SELECT a.n * 200 + b.n FROM numbers a, numbers b WHERE a.n < 20 ORDER BY 1"
    batches = [batch async for batch in instance.database.stream(sql, max_rows=2500, seconds=60)]
    assert [batch.truncated for batch in batches] == [False, False, True]
    assert [n for batch in batches for (n,) in batch.rows] == list(range(2500))


async def test_the_time_limit_stops_the_engine(instance):
    instance.execute(NUMBERS)
    _, left = watch_selects(instance)
    with pytest.raises(QueryTimeout, match=r"0\.05 seconds"):
        await instance.database.run(ENDLESS, max_rows=1, seconds=0.05)
    assert await asyncio.to_thread(left.wait, 30)
    assert await instance.rows("SELECT 1") == [(1,)]


async def test_cancelling_stops_the_engine(instance):
    instance.execute(NUMBERS)
    entered, left = watch_selects(instance)
    task = asyncio.create_task(instance.database.run(ENDLESS, max_rows=1, seconds=3600))
    assert await asyncio.to_thread(entered.wait, 30)
    task.cancel()
    assert await asyncio.to_thread(left.wait, 30)
    running = {
        "postgres": "SELECT 1 FROM pg_stat_activity WHERE state = 'active' AND query ~ 'SELECT [S]UM'",
        "mysql": "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'SELECT SUM%'",
    }
    async with asyncio.timeout(30):
        while instance.server and await instance.rows(running[instance.dialect]):
            await asyncio.sleep(0.05)


async def test_leaving_a_stream_stops_the_engine(instance):
    instance.execute(NUMBERS)
    _, left = watch_selects(instance)
    async with aclosing(instance.database.stream(f"SELECT a.n {HUGE}", max_rows=10**12, seconds=3600)) as batches:
        assert (await anext(batches)).rows
    assert await asyncio.to_thread(left.wait, 30)
    assert await instance.rows("SELECT 1") == [(1,)]


@on("sqlite")
async def test_stalled_readers_block_no_ping_and_end_on_close(instance):
    instance.execute(NUMBERS)
    streams = [instance.database.stream(f"SELECT a.n {HUGE}", max_rows=10**9, seconds=3600) for _ in range(CONNECTIONS)]
    for stream in streams:
        await anext(stream)
    await instance.database.ping()
    waiting = asyncio.create_task(instance.rows("SELECT 1"))
    await asyncio.sleep(0)
    instance.database.close()
    for late in (waiting, instance.rows("SELECT 1")):
        with pytest.raises(Unavailable, match="closed"):
            await late


async def test_concurrent_queries_get_their_own_rows(instance):
    results = await asyncio.gather(*(instance.rows(f"SELECT {n}") for n in range(40)))
    assert results == [[(n,)] for n in range(40)]


async def test_nothing_is_written(instance, tmp_path):
    instance.execute(NUMBERS)
    target = tmp_path / "written"
    own = {
        "sqlite": ["PRAGMA query_only = OFF", f"ATTACH '{target}' AS other", f"VACUUM INTO '{target}'"],
        "duckdb": [f"COPY numbers TO '{target}'", f"SELECT * FROM read_text('{__file__}')", "SET threads = 1"],
        "postgres": ["SET default_transaction_read_only = off", "COMMIT; DELETE FROM numbers"],
        "mysql": ["SET SESSION TRANSACTION READ WRITE", "TRUNCATE numbers"],
    }[instance.dialect]
    common = ["DELETE FROM numbers", "DROP TABLE numbers", "SELECT 1; DELETE FROM numbers", "SELECT 1\0 + 1", ""]
    for sql in own + common:
        with pytest.raises(QueryError):
            await instance.rows(sql)
    assert await instance.rows("SELECT COUNT(*) FROM numbers") == [(200,)]
    assert not target.exists()


async def test_errors_say_what_kind_and_nothing_more(instance):
    instance.execute(
        "CREATE TABLE people (id INTEGER, salary INTEGER, name TEXT); INSERT INTO people VALUES (1, 2, 'MARKER')"
    )
    cases = {
        "SELECT salar FROM people": "table or column",
        "SELECT people.salar FROM people": "table or column",
        "SELECT id FROM peopl": "table or column",
        "SELECT lowr(name) FROM people": "function",
        "SELECT id FROM people a, people b": "ambiguous",
        "SELECT id FROM people WHERE SUM(salary) > 1": "aggregate",
        "SELECT id FROM people ORDER BY 7": "ORDER BY|table or column",
        "SELECT id FROM people WHERE (salary": "syntax",
    }
    if instance.dialect in ("postgres", "duckdb"):
        cases["SELECT CAST(name AS INTEGER) FROM people"] = "converted"
        cases["SELECT name, COUNT(*) FROM people"] = "GROUP BY"
    if instance.dialect != "sqlite":
        cases["SELECT (SELECT id FROM people UNION ALL SELECT salary FROM people)"] = "several rows"
    for sql, kind in cases.items():
        with pytest.raises(QueryError, match=kind) as caught:
            await instance.rows(sql)
        assert not any(secret in str(caught.value) for secret in ("MARKER", "salar", "peopl"))
        assert caught.value.__cause__ is None and caught.value.__suppress_context__


@on("postgres", "duckdb")
async def test_values_are_exact_and_distinct(instance):
    blob = r"'\xff00'::bytea" if instance.dialect == "postgres" else r"'\xFF\x00'::blob"
    [row] = await instance.rows(
        f"""SELECT 0.10, 'NaN'::float8, NULL, TIMESTAMPTZ '2024-03-01 09:00:00.000001+09', {blob}, 9007199254740993,
        TIMETZ '10:00:00+09', ARRAY[0.10], '{{"a": 0.10}}'::json, DATE '0044-03-15' - 40000, INTERVAL '1 month'"""
    )
    assert row[0].as_tuple() == Decimal("0.10").as_tuple() and math.isnan(row[1])
    assert row[3] == datetime(2024, 3, 1, 0, 0, 0, 1, UTC)
    *cells, ancient, month = json.loads(json.dumps([json_cell(cell) for cell in row], allow_nan=False))
    assert cells == [
        *("0.10", "NaN", None, "2024-03-01T00:00:00.000001+00:00", "/wA=", 9007199254740993),
        *("10:00:00+09:00", ["0.10"], '{"a": 0.10}'),
    ]
    assert "BC" in ancient and month.startswith("1 mon")


@on("duckdb")
async def test_values_read_as_text_keep_their_order_and_labels(instance):
    sql = (
        "SELECT to_months(n::INT) AS a, n AS a, TIMESTAMP_NS '2024-01-01 00:00:00.000000001' AS t FROM range(2, 4) r(n)"
    )
    result = await instance.database.run(f"{sql} ORDER BY n DESC;", max_rows=5, seconds=60)
    moment = "2024-01-01 00:00:00.000000001"
    assert result == Rows(["a", "a", "t"], [("3 months", 3, moment), ("2 months", 2, moment)])


@on("mysql")
async def test_mysql_values(instance):
    [row] = await instance.rows("SELECT 0.10, NULL, x'FF00', 18446744073709551615, CAST('-100:00:01' AS TIME), '😀'")
    assert [json_cell(cell) for cell in row] == ["0.10", None, "/wA=", 2**64 - 1, "-100:00:01", "😀"]


@on("sqlite")
async def test_sqlite_text_that_is_not_utf8_stays_distinct(instance):
    [row] = await instance.rows("SELECT CAST(x'61E9' AS TEXT), CAST(x'61E8' AS TEXT), x'FF00', 9e999")
    assert [json_cell(cell) for cell in row] == [r"a\xe9", r"a\xe8", "/wA=", "Infinity"]


@on("postgres", "mysql", "duckdb")
async def test_the_session_is_in_the_configured_time_zone(instance):
    sql = "SELECT FROM_UNIXTIME(0)" if instance.dialect == "mysql" else "SELECT to_timestamp(0)::timestamp"
    with open_database(instance.url, time_zone="Asia/Tokyo") as tokyo:
        assert (await tokyo.run(sql, max_rows=1, seconds=60)).rows[0][0].hour == 9
    assert (await instance.rows(sql))[0][0].hour == 0


@on("postgres")
async def test_postgres_defaults_cannot_change_what_sql_means(instance):
    name = instance.url.rpartition("/")[2]
    instance.execute(
        f"""CREATE FUNCTION public.upper(text) RETURNS text LANGUAGE sql AS $$SELECT 'captured'$$;
        ALTER DATABASE {name} SET standard_conforming_strings = off;
        ALTER DATABASE {name} SET search_path = public, pg_catalog;
        ALTER DATABASE {name} SET DateStyle = German"""
    )
    [row] = await instance.rows(r"SELECT 'a\', upper('a'::text), TIMESTAMPTZ '2024-03-01 00:00+00'")
    assert row == ("a\\", "A", datetime(2024, 3, 1, tzinfo=UTC))
    await instance.rows("SELECT set_config('array_nulls', 'off', false)")
    assert await instance.rows("SELECT current_setting('array_nulls')") == [("on",)]


@on("mysql")
async def test_mysql_defaults_cannot_change_what_sql_means(instance):
    instance.execute(
        "SET GLOBAL sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL', GLOBAL sql_select_limit = 1"
    )
    try:
        assert await instance.rows(r"""SELECT 'a\\', "b", '' UNION ALL SELECT 1, 2, 3""") == [
            ("a\\", "b", ""),
            ("1", "2", "3"),
        ]
    finally:
        instance.execute("SET GLOBAL sql_mode = DEFAULT, GLOBAL sql_select_limit = DEFAULT")


@on("mysql")
async def test_mariadb_runs_a_subquery_again_for_a_text_in_another_case(instance):
    instance.execute(
        "CREATE TABLE t (id INTEGER, owner VARCHAR(9)); INSERT INTO t VALUES (1, 'ada'), (2, 'ADA');"
        "CREATE TABLE users (name VARCHAR(9) COLLATE utf8mb4_bin); INSERT INTO users VALUES ('ada'), ('bo')"
    )
    sql = "SELECT id FROM t WHERE id = 0 OR EXISTS (SELECT 1 FROM users WHERE name = owner)"
    assert await instance.rows(sql) == [(1,)]


@on("mysql")
async def test_mysql_never_returns_a_result_that_it_cut_short(instance):
    count = "WITH RECURSIVE r (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < {}) SELECT COUNT(*) FROM r"
    concat = "SELECT LENGTH(GROUP_CONCAT(REPEAT('a', 999))) FROM seq_1_to_{}"
    assert await instance.rows(count.format(5000)) == [(5000,)]
    assert await instance.rows(concat.format(2000)) == [(1_999_999,)]
    for sql in (count.format(200_000), concat.format(20_000), "SELECT LENGTH(REPEAT('a', 2000000000))"):
        with pytest.raises(QueryError, match="larger value"):
            await instance.rows(sql)
    assert await instance.rows("SELECT 1 + 'a'") == [(1,)]  # another warning


@on("mysql")
async def test_mysql_text_that_is_not_unicode_fails_only_its_query(instance):
    with pytest.raises(QueryError, match="converted"):
        await instance.rows("SELECT CONVERT(x'EDA080' USING utf8mb4) FROM seq_1_to_3")
    assert await instance.rows("SELECT 1") == [(1,)]


@on("postgres")
async def test_a_postgres_login_may_have_no_search_path(instance):
    with open_database(f"{instance.url}?options=-c%20search_path%3D") as database:
        assert (await database.run("SELECT upper('a')", max_rows=1, seconds=60)).rows == [("A",)]


@on("postgres", "mysql")
async def test_a_time_zone_that_the_server_lacks_is_named(instance):
    zone = "Etc/GMT-14" if instance.dialect == "mysql" else "Newly/Founded"  # MariaDB's offsets end at +13:00
    with (
        open_database(instance.url, time_zone=zone) as database,
        pytest.raises(Unavailable, match=f"{zone}.*`time_zone`"),
    ):
        await database.run("SELECT 1", max_rows=1, seconds=60)


@on("postgres", "mysql")
async def test_giving_way_to_a_lock_is_no_fault_of_the_query(instance):
    instance.execute("CREATE TABLE t (a INT); CREATE VIEW v AS SELECT a FROM t")
    impatient, lock = {
        "postgres": ("options=-c%20lock_timeout%3D10", "LOCK TABLE t"),
        "mysql": ("init_command=SET%20lock_wait_timeout%3D0", "LOCK TABLES t WRITE"),
    }[instance.dialect]
    owner = create_engine(instance.server.url(instance.url.rpartition("/")[2]), poolclass=NullPool)
    with owner.connect() as migration, open_database(f"{instance.url}?{impatient}") as database:
        migration.exec_driver_sql(lock)
        with pytest.raises(Unavailable, match="Try again"):
            await database.run("SELECT a FROM t", max_rows=1, seconds=60)


@on("postgres")
@pytest.mark.parametrize("limit", ["CONNECT_SECONDS", "CATALOG_SECONDS"])
def test_a_catalog_behind_a_lock_is_unavailable(instance, monkeypatch, limit):
    """A replica then edits policies against the last catalog, so that a migration cannot block a revocation."""
    monkeypatch.setattr(f"assistant.databases.engines.postgres.{limit}", 0.05)
    instance.execute("CREATE TABLE t (a INT); CREATE VIEW v AS SELECT a FROM t")
    with instance.database._engine.connect() as migration:
        migration.execute("LOCK TABLE t")
        with pytest.raises(Unavailable, match=r"lock|schema cannot be read"):
            instance.database.catalog()


@on("postgres")
async def test_a_frozen_postgres_keeps_no_worker(instance, monkeypatch):
    monkeypatch.setattr("assistant.databases.engines.postgres.CONNECT_SECONDS", 0.05)
    [(backend,)] = await instance.rows("SELECT pg_backend_pid()")
    with instance.database._engine.connect() as connection, socket.socket(fileno=os.dup(connection.fileno())) as line:
        assert line.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE) == 10
    entered, left = watch_selects(instance)
    task = asyncio.create_task(instance.rows("SELECT pg_sleep(60)"))
    assert await asyncio.to_thread(entered.wait, 30)
    with ExitStack() as thaw:
        for process in (backend, instance.server._process.pid):
            os.kill(process, signal.SIGSTOP)
            thaw.callback(os.kill, process, signal.SIGCONT)
        task.cancel()
        assert await asyncio.to_thread(left.wait, 30)
    assert await instance.rows("SELECT 1") == [(1,)]
