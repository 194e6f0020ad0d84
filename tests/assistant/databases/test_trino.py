"""Trino's engine. The first tests need no server."""

import asyncio
import subprocess
import threading
from contextlib import chdir, contextmanager
from datetime import date, datetime
from decimal import Decimal
from http.server import BaseHTTPRequestHandler, HTTPServer
from zoneinfo import ZoneInfo

import pytest
import yaml

from assistant.client import Client
from assistant.databases import DatabaseUnavailable, QueryError, QueryTimeout, errors, open_database
from assistant.errors import SetupError
from policy import Guard, Policy
from policy.files import dump_yaml
from tests.assistant.profile.profiles import profiled
from tests.assistant.server.installation import ROLESQL, serve_command
from tests.assistant.server.test_real_model import TUNED_BASE
from tests.servers import free_port

on_trino = pytest.mark.trino
ENDLESS = "SELECT sum(l_quantity * l_tax) FROM tpch.sf100000.lineitem"


@contextmanager
def answering(status, body):
    """The port of a server that gives every statement this reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


async def rows(database, sql, seconds=120):
    return (await database.run(sql, max_rows=100, seconds=seconds)).rows


async def test_a_cluster_that_is_down_is_named_without_the_password():
    port = free_port()
    with open_database(f"trino://ada:s3cret@127.0.0.1:{port}/lake/sales") as database:
        for attempt in (rows(database, "SELECT 1"), database.ping(), asyncio.to_thread(database.catalog)):
            with pytest.raises(DatabaseUnavailable) as raised:
                await attempt
            assert str(raised.value) == (
                f"Cannot use the database at trino://ada:***@127.0.0.1:{port}/lake/sales: Connection refused. "
                "Check the URL, and that the cluster is running."
            )


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, b"Unauthorized", "refuses this login"),
        (503, b"", "HTTP status 503"),
        (200, b"<html>", "is not Trino"),
        (200, b"{}", "is not Trino"),
        (200, b'{"error": {"errorType": "INTERNAL_ERROR", "errorName": "NO_NODES_AVAILABLE"}}', "NO_NODES_AVAILABLE"),
    ],
)
async def test_a_reply_that_holds_no_result_names_its_cause(status, body, cause):
    with (
        answering(status, body) as port,
        open_database(f"trino://ada@127.0.0.1:{port}") as database,
        pytest.raises(DatabaseUnavailable, match=cause),
    ):
        await rows(database, "SELECT 1")


async def test_a_password_is_sent_only_over_tls():
    with (
        answering(401, b"") as port,
        open_database(f"trino://ada:s3cret@127.0.0.1:{port}") as database,
        pytest.raises(DatabaseUnavailable, match="SSL"),
    ):
        await rows(database, "SELECT 1")


@pytest.mark.parametrize(
    "url", ["trino://127.0.0.1/a", "trino://ada@127.0.0.1/a/b/c", "trino://ada@127.0.0.1?verify=no"]
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(SetupError, match=r"Write trino://|Check what follows"):
        open_database(url)


@on_trino
def test_the_catalog_spans_the_catalogs_of_data(trino):
    lake, warehouse = trino.create_schema("lake"), trino.create_schema("warehouse")
    trino.execute(
        f"""CREATE TABLE lake.{lake}.sales (id int COMMENT 'the key', tags array(varchar)) COMMENT 'what was sold';
        CREATE VIEW lake.{lake}.full_name AS SELECT id FROM lake.{lake}.sales;
        CREATE VIEW lake.{lake}.short_name AS SELECT id FROM sales;
        CREATE TABLE warehouse.{warehouse}.people (name varchar)""",
        catalog="lake",
        schema=lake,
    )
    with open_database(trino.url(f"lake/{lake}")) as database:
        catalog = database.catalog()
    assert {schema.partition(".")[0] for schema in catalog.schemas} >= {"lake", "warehouse", "tpch"}
    assert not [name for name in catalog.schemas if "system" in name or name.endswith(("_schema", "pg_catalog"))]
    sales, full, short = map(catalog.table, ("sales", "full_name", "short_name"))
    assert (sales.comment, sales.columns[0].comment, sales.columns[1].type) == (
        "what was sold",
        "the key",
        "array(varchar)",
    )
    assert full.is_view and short.is_view and "sales" in full.view_sql and short.view_sql is None

    policy = Policy.from_yaml(f"version: 1\nroles: {{r: {{tables: {{'*': '*', warehouse.{warehouse}.people: '*'}}}}}}")
    check = Guard(catalog, policy).clearance(["r"]).check
    assert trino.execute(check(f"SELECT count(*) FROM sales, warehouse.{warehouse}.people").sql) == [[0]]
    passed_on = "SELECT * FROM TABLE(warehouse.system.query('SELECT 7 AS n'))"
    assert trino.execute(passed_on) == [[7]]
    assert check(passed_on).reason == "unsupported_syntax"

    with open_database(trino.url(f"lake/{lake}?include=tpch.tiny")) as database:
        assert database.catalog().schemas == {f"lake.{lake}", "tpch.tiny"}
    for path in ("laek", "lake?include=system"):
        with open_database(trino.url(path)) as database, pytest.raises(DatabaseUnavailable, match="sees no catalog"):
            database.catalog()


@on_trino
async def test_values_and_errors(trino):
    with open_database(trino.url("memory"), time_zone="Asia/Seoul") as database:
        values = """SELECT DECIMAL '1.50', DATE '2025-01-31', X'00ff', from_unixtime(0), INTERVAL '14' MONTH,
            ARRAY[CAST(ROW(1, ':a %s ?') AS ROW(n int, t varchar))], ROW(1, 2)"""
        epoch = datetime(1970, 1, 1, 9, tzinfo=ZoneInfo("Asia/Seoul"))
        [row] = await rows(database, values)
        assert row == (
            Decimal("1.50"),
            date(2025, 1, 31),
            b"\0\xff",
            epoch,
            "14 months",
            [{"n": 1, "t": ":a %s ?"}],
            (1, 2),
        )
        assert row[3].hour == 9
        assert (await database.run("SELECT 1 AS a, 2 AS a WHERE false", max_rows=1, seconds=60)).columns == ["a", "a"]
        for sql, message in {
            "SELECT CAST('secret' AS int)": errors.BAD_VALUE,
            "SELECT 1 / 0": errors.DIVISION_BY_ZERO,
            "SELECT 1 = 'a'": errors.MIXED_TYPES,
            "SELECT r_name, count(*) FROM tpch.tiny.region": errors.UNGROUPED,
            "SELECT DATE '0000-01-01'": errors.OUT_OF_RANGE,
            "CREATE SCHEMA memory.made": errors.NOT_A_QUERY,
            "SELECT 1; CREATE SCHEMA memory.made": errors.BAD_SYNTAX,
            "SELECT array_agg(rpad('', 900000 + n, 'x')) FROM UNNEST(sequence(1, 40)) t(n)": errors.TOO_LARGE,
        }.items():
            with pytest.raises(QueryError) as raised:
                await rows(database, sql)
            assert str(raised.value) == message


async def states(trino, mark, until):
    """Those of the queries with this mark, once they are as wanted or a minute has passed."""
    sql = f"SELECT state FROM system.runtime.queries WHERE query LIKE '%-- {mark}'"
    for _ in range(60):
        if (found := await asyncio.to_thread(trino.execute, sql)) == [[until]]:
            break
        await asyncio.sleep(1)
    return found


@on_trino
async def test_the_cluster_stops_a_query_that_nobody_waits_for(trino):
    with open_database(trino.url("tpch")) as database:
        with pytest.raises(QueryTimeout):
            await rows(database, f"{ENDLESS} -- late", seconds=3)
        assert await states(trino, "late", "FAILED") == [["FAILED"]]

        left = asyncio.create_task(rows(database, f"{ENDLESS} -- left"))
        assert await states(trino, "left", "RUNNING") == [["RUNNING"]]
        left.cancel()
        assert await states(trino, "left", "FAILED") == [["FAILED"]]

        probe = await database.run("SELECT o_orderkey FROM tpch.sf100000.orders -- cut", max_rows=5, seconds=120)
        assert (len(probe.rows), probe.truncated) == (5, True)
        assert await states(trino, "cut", "FAILED") == [["FAILED"]]


@on_trino
async def test_a_profile_samples_a_table_of_a_billion_rows(trino, tmp_path):
    name = trino.create_schema("warehouse")
    trino.execute(
        f"""CREATE TABLE warehouse.{name}.kinds AS SELECT JSON '{{"size": 1}}' AS facts, CAST('ab' AS char(4)) AS code;
        CREATE SCHEMA memory.{name};
        CREATE TABLE memory.{name}.nested AS SELECT ARRAY['red'] AS tags, map(ARRAY['a'], ARRAY[1]) AS sizes,
            CAST(ROW(1) AS ROW(n int)) AS place, ARRAY[ROW(1, 2)] AS pairs, X'00' AS bytes, uuid() AS id,
            now() AS seen"""
    )
    grants = {"supplier": ["s_nationkey"], f"warehouse.{name}.*": "*", f"memory.{name}.*": "*"}
    with open_database(trino.url(f"tpch/sf100000?include=warehouse.{name},memory.{name}")) as database:
        policy = dump_yaml({"version": 1, "roles": {"all": {"tables": grants}}})
        result = await profiled(database, tmp_path, policy, seconds=300)
    assert result.profile.facts.errors == []
    assert result.seen_by().table(result.catalog.table("supplier")).is_large
    assert result.column("supplier.s_nationkey").range == (0, 24)
    assert ("tags", "red") in [match[:2] for match in result.found("red")]


@on_trino
def test_from_init_to_an_answer_over_grpc(trino, adapter_dir, tmp_path):
    name = trino.create_schema("lake")
    trino.execute(
        f"""CREATE TABLE lake.{name}.employees AS SELECT * FROM (VALUES ('Ada', 'Oslo', 91), ('Bo', 'Seoul', 72),
        ('Cy', 'Seoul', 63)) v(name, city, salary)"""
    )
    subprocess.run([*ROLESQL, "init", trino.url(f"lake/{name}?include=tpch.tiny")], cwd=tmp_path, check=True)
    subprocess.run([*ROLESQL, "policy", "test"], cwd=tmp_path, check=True)
    assert "# tpch.tiny.region: [" in (tmp_path / "policy.yaml").read_text()
    config, policy = (yaml.safe_load((tmp_path / file).read_text()) for file in ("rolesql.yaml", "policy.yaml"))
    config["model"] = {"name": TUNED_BASE, "adapter": str(adapter_dir), "harness": "compact"}
    policy["roles"]["local"] = {"tables": {"employees": {"columns": "*", "rows": "city = 'Seoul'"}}}
    (tmp_path / "rolesql.yaml").write_text(dump_yaml(config))
    (tmp_path / "policy.yaml").write_text(dump_yaml(policy))

    with serve_command(tmp_path) as (_, address), chdir(tmp_path), Client(address, timeout=300) as client:
        question = "What is the highest salary of the employees?"
        reply = client.ask(question, roles=["local"], execute=True)
        assert (reply.dialect, reply.rows) == ("trino", [(72,)])
        assert client.ask(question, roles=["staff"], execute=True).withheld == ["employees.salary"]
