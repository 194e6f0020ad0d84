"""A huge value is refused, and the process that asked for it stays small."""

import asyncio
import json
import subprocess
import sys

import pytest

from assistant.databases import QueryError, open_database
from assistant.databases.errors import TOO_LARGE
from assistant.errors import SetupError, Unavailable
from tests.assistant.databases.conftest import DIALECTS, on

NAMES = f"CREATE TABLE t (name TEXT); INSERT INTO t VALUES {', '.join(['(' + repr('n' * 20) + ')'] * 10_000)}"
WIDE = "SELECT " + ", ".join(["x"] * 40) + " FROM (SELECT {} AS x) s"
HUGE = {
    "postgres": [
        "SELECT repeat('x', 200000000)",
        "SELECT repeat('x', 150000000)::int",
        WIDE.format("repeat('x', 1000000)"),
    ],
    "mysql": ["SELECT repeat('x', 200000000)", WIDE.format("repeat('x', 2000000)")],
    "sqlite": [
        "SELECT group_concat(a.name) FROM t a, t b",
        "SELECT printf('%200000000s', 'x')",
        "SELECT zeroblob(200000000)",
        WIDE.format("zeroblob(8000000)"),
    ],
    "duckdb": [
        "SELECT string_agg(a.name) FROM t a, t b",
        "SELECT repeat('x', 20000000)",
        "SELECT strlen(repeat(name, 100000000)) FROM t",
    ],
}
CALLER = """
import asyncio, json, resource, sys
from pathlib import Path
from assistant.databases import QueryError, open_database

def peak():
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) >> 10

async def main(url, *statements):
    messages = []
    with open_database(url) as database:
        await database.ping()
        before = peak()
        for sql in statements:
            try:
                await database.run(sql, max_rows=1, seconds=120)
            except QueryError as error:
                messages.append(str(error))
        rows = (await database.run("SELECT count(*) FROM t", max_rows=1, seconds=120)).rows
    print(json.dumps([messages, rows, peak() - before]))

resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))
asyncio.run(main(*sys.argv[1:]))
"""


@on(*DIALECTS, "mysql8")
def test_a_huge_value_is_refused_under_a_cap_of_1_gb(instance):
    instance.execute(NAMES)
    command = [sys.executable, "-c", CALLER, instance.url, *HUGE[instance.dialect]]
    messages, rows, grown_megabytes = json.loads(subprocess.check_output(command))
    assert messages == [TOO_LARGE] * len(HUGE[instance.dialect])
    assert rows == [[10_000]]
    assert grown_megabytes < (150 if instance.dialect == "postgres" else 50)  # an error is cut off only as it arrives


@on("sqlite")
async def test_sqlite_formats_as_it_always_does(instance):
    sql = "SELECT printf('%.2f|%5s|%d%%', 1, 'é', '7'), format('%s', NULL), printf(NULL), printf(''), printf(3)"
    assert await instance.rows(sql) == [("1.00|   é|7%", "", None, None, "3")]


@on("duckdb")
async def test_duckdbs_memory_limit_is_an_option_of_its_url(instance):
    sql = "SELECT len(list(range)) FROM range(2000000)"
    assert await instance.rows(sql) == [(2_000_000,)]
    with open_database(f"{instance.url}?memory_limit=8MB") as small, pytest.raises(QueryError, match="more memory"):
        await small.run(sql, max_rows=1, seconds=60)
    with open_database(f"{instance.url}?memory_limit=64MB") as small:
        sql = "SELECT count(DISTINCT md5(range::TEXT)) FROM range(1000000)"
        assert (await small.run(sql, max_rows=1, seconds=60)).rows == [(1_000_000,)]  # by spilling
    with pytest.raises(SetupError, match="memory_limit"):
        open_database(f"{instance.url}?memory_limit=lots")


@on("duckdb")
async def test_a_duckdb_that_was_killed_is_started_again(instance):
    engine = instance.database._engine
    with pytest.raises(Unavailable, match="Try again"), engine.connect() as session:
        session.worker.process.kill()
        session.worker.process.wait()
        session.execute("SELECT 1")
    assert await instance.rows("SELECT 1") == [(1,)]


@on("duckdb")
async def test_duckdb_has_its_memory_back_after_a_refusal(instance):
    instance.execute(NAMES)
    for sql in HUGE["duckdb"]:
        with pytest.raises(QueryError, match="more memory"):
            await instance.rows(sql)
    sql = "SELECT count(*) FROM (SELECT DISTINCT range % 1000 FROM range(200000))"
    assert await asyncio.gather(*(instance.rows(sql) for _ in range(32))) == [[(1000,)]] * 32
