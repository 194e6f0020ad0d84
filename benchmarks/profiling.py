"""Times `rolesql profile`: python -m benchmarks.profiling [URL ...]

With no URL, on a table of one million rows and on one of ten million, on each engine, and then on 70 tables.
With URLs, on those databases.
"""

import asyncio
import sqlite3
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import duckdb

from assistant.databases import open_database
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from policy import Policy
from tests.servers import MariaDB, Postgres

RUNS = 3
SIZES = (1_000_000, 10_000_000)
SERIES = {
    "SQLite": "(WITH RECURSIVE s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT {rows}) SELECT n FROM s) s",
    "DuckDB": "generate_series(1, {rows}) s(n)",
    "Postgres": "generate_series(1, {rows}) s(n)",
    "MariaDB": "(SELECT seq AS n FROM seq_1_to_{rows}) s",
}


def script(engine: str, rows: int, table: str = "orders") -> str:
    name = "CONCAT('Customer ', n)" if engine == "MariaDB" else "'Customer ' || n"
    return f"""CREATE TABLE {table} (id INTEGER PRIMARY KEY, customer VARCHAR(30), status VARCHAR(9), total INT);
        INSERT INTO {table} SELECT n, {name}, CASE n % 3 WHEN 0 THEN 'open' ELSE 'shipped' END, n % 9973
        FROM {SERIES[engine].format(rows=rows)}"""


def timed(url: str, folder: Path) -> tuple[float, str]:
    """The fastest run, for a role that reads everything."""
    seconds = []
    for _ in range(RUNS):
        start = time.perf_counter()
        with open_database(url) as database:
            catalog = database.catalog()
            schemas = [catalog.schema] if catalog.dialect == "mysql" else sorted(catalog.schemas)
            grants = ", ".join(f'"{schema}.*": "*"' for schema in schemas)
            policy = Policy.from_yaml(f"version: 1\nroles: {{all: {{tables: {{{grants}}}}}}}")
            facts = asyncio.run(collect(database, plan_profile(catalog, policy), folder / "profile.sqlite")).facts
        seconds.append(time.perf_counter() - start)
    size = (folder / "profile.sqlite").stat().st_size / 2**20
    counts = f"{len(facts.tables)} tables, {len(facts.columns)} columns, {facts.values:,} values"
    return min(seconds), f"{counts}, {len(facts.errors)} errors, {size:.0f} MiB"


def compare(engine: str, create: Callable[[str, int], str], folder: Path) -> None:
    (small, _), (large, counts) = (timed(create(script(engine, rows), rows), folder) for rows in SIZES)
    print(f"| {engine} | {small:.2f} | {large:.2f} | {large / small:.2f} | {counts} |", flush=True)


def main(urls: list[str], folder: Path) -> None:
    for url in urls:
        print("{}: {:.1f} s, {}".format(url.rpartition("/")[2], *timed(url, folder)), flush=True)
    if urls:
        return

    def sqlite(sql: str, rows: int) -> str:
        with closing(sqlite3.connect(folder / f"{rows}.sqlite")) as connection:
            connection.executescript(sql)
        return f"sqlite:///{folder}/{rows}.sqlite"

    def duck(sql: str, rows: int) -> str:
        with closing(duckdb.connect(folder / f"d{rows}.duckdb")) as connection:
            connection.execute(sql)
        return f"duckdb:///{folder}/d{rows}.duckdb"

    def on_server(sql: str, rows: int) -> str:
        url = server.create_database()
        server.execute(sql, url.rpartition("/")[2])
        return url

    print(f"Seconds, the fastest of {RUNS}.\n| engine | 1M rows | 10M rows | ratio | read |\n|---|---|---|---|---|")
    compare("SQLite", sqlite, folder)
    compare("DuckDB", duck, folder)
    for kind in (Postgres, MariaDB):
        with kind() as server:
            compare(kind.__name__, on_server, folder)
    with Postgres() as server:
        url = on_server(";".join(script("Postgres", 11_000, f"t{number}") for number in range(70)), 0)
        print("\n70 tables of 11,000 rows on Postgres: {:.1f} s, {}".format(*timed(url, folder)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1:], Path(scratch))
