"""Scores join inference against foreign keys that are kept from it: python -m benchmarks.joins [SET...] [--misses]

The sets are pagila, chinook, adventureworks, a split of Spider (learn, select), and `scale`, which times 2,000 tables.
ROLESQL_DATA names the folder of public data. A join counts as right only if a foreign key declares exactly it.
"""

import asyncio
import gzip
import json
import os
import random
import sqlite3
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from assistant.databases import Database, Rows, open_database
from assistant.profile.joins import Join, JoinEvidence, declared_joins, infer_joins, measure_joins
from assistant.profile.joins.names import candidates
from policy import Catalog
from tests.servers import Postgres

TABLES = 2000


def urls(name: str) -> Iterator[str]:
    data = Path(os.environ["ROLESQL_DATA"])
    if name == "chinook":
        yield f"sqlite:///{data}/chinook/chinook.sqlite"
    elif name in ("pagila", "adventureworks"):
        with Postgres() as server:
            url = server.create_database().replace("+psycopg", "")
            script = gzip.decompress((data / name / f"{name}.sql.gz").read_bytes())
            subprocess.run(["psql", "-q", url], input=script, capture_output=True, check=True)
            yield url
    else:
        for database in json.loads((data / "spider/splits.json").read_text())[name]:
            yield f"sqlite:///{data}/spider/database/{database}/{database}.sqlite"


async def measure(database: Database, catalog: Catalog) -> JoinEvidence:
    async def run(sql: str, max_rows: int) -> Rows:
        return await database.run(sql, max_rows=max_rows, seconds=10)

    return await measure_joins(catalog, run, lambda table, column: True)


def written(join: Join) -> str:
    return f"{join.table[1]}.{'+'.join(join.columns)} -> {join.target[1]}.{'+'.join(join.references)} ({join.source})"


async def score(name: str, show_misses: bool) -> None:
    counts: dict[str, Counter[str]] = {}
    for url in urls(name):
        with open_database(url) as database:
            whole = database.catalog()
            declared = {join.ends: join for join in declared_joins(whole)}
            keyed = [replace(table, foreign_keys=()) for table in whole.tables]
            keyless = [replace(table, primary_key=(), unique_keys=()) for table in keyed]
            catalog, bare = (Catalog(whole.dialect, tables, whole.schema) for tables in (keyed, keyless))
            evidence = await measure(database, catalog)
            results = {
                "names and values": infer_joins(catalog, evidence),
                "names alone": infer_joins(catalog, evidence, lambda table, column: False),
                "no primary keys either": infer_joins(bare, await measure(database, bare)),
            }
        for label, joins in results.items():
            right = sum(join.ends in declared for join in joins)
            counts.setdefault(label, Counter()).update(declared=len(declared), found=len(joins), right=right)
        found = {join.ends: join for join in results["names and values"]}
        for ends, join in (declared | found).items() if show_misses else ():
            if (ends in found) != (ends in declared):
                print(f"  {Path(url).stem}: {'missed' if ends in declared else 'extra '} {written(join)}")
    for label, count in counts.items():
        print(
            f"{name}, {label}: recall {count['right'] / count['declared']:.1%} ({count['right']}/{count['declared']}), "
            f"precision {count['right'] / max(count['found'], 1):.1%} ({count['right']}/{count['found']})"
        )


async def scale() -> None:
    """Each table has 100 rows and 15 columns, three of which point at other tables."""
    draw = random.Random(0)
    names = ["".join(draw.choices("bcdfghklmnprtv", k=8)) for _ in range(TABLES)]
    filler = [
        f"{word}_{kind}" for word in ("status", "region", "batch", "grade", "origin") for kind in ("code", "name")
    ]
    with tempfile.TemporaryDirectory() as folder:
        with closing(sqlite3.connect(f"{folder}/wide.db")) as connection, connection:
            connection.execute("BEGIN")
            for name in names:
                columns = [f"{other}_id INT" for other in draw.sample(names, 3)] + [f"{c} TEXT" for c in filler]
                connection.execute(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, {', '.join(columns)}, total REAL)")
                rows = ([n, *draw.choices(range(100), k=3), *draw.choices(names, k=10), n / 7] for n in range(100))
                connection.executemany(f"INSERT INTO {name} VALUES ({', '.join('?' * 15)})", rows)
        with open_database(f"sqlite:///{folder}/wide.db") as database:
            catalog, start = database.catalog(), time.process_time()
            evidence = await measure(database, catalog)
    print(f"{TABLES} tables: measured in {time.process_time() - start:.1f} s of CPU")
    candidates.cache_clear()
    for label in ("the first caller", "another with the same rights"):
        start = time.process_time()
        joins = infer_joins(catalog, evidence)
        print(f"{len(joins)} joins of {3 * TABLES} inferred for {label} in {time.process_time() - start:.2f} s")


async def main() -> None:
    names = [name for name in sys.argv[1:] if name != "--misses"] or ["pagila", "chinook", "select", "scale"]
    for name in names:
        await (scale() if name == "scale" else score(name, "--misses" in sys.argv))


if __name__ == "__main__":
    asyncio.run(main())
