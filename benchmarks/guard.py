"""What a check costs in CPU time, beside sqlglot's own passes over the same statements.

python benchmarks/guard.py SPIDER     SPIDER holds dev.json and database/
"""

import json
import sqlite3
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

import sqlglot
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import traverse_scope
from sqlglot.schema import MappingSchema

from policy import Catalog, Guard, Policy

ROUNDS = 5
FULL = "version: 1\nroles: {reader: {tables: {main.*: '*'}}}"


@dataclass
class Database:
    schema: MappingSchema
    own: Guard
    filtered: Guard
    small: Guard
    large: Guard


def padded(catalog: Catalog, size: int) -> Catalog:
    """With copies of its first table, up to this many tables."""
    copies = (replace(catalog.tables[0], name=f"copy_{number}") for number in range(size - len(catalog.tables)))
    return Catalog(catalog.dialect, [*catalog.tables, *copies])


def database(path: Path) -> Database:
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as connection:
        ddl = ";\n".join(sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE type = 'table'"))
    catalog, full = Catalog.from_ddl(ddl, "sqlite"), Policy.from_yaml(FULL)
    columns = {table.name: dict.fromkeys(table.column_names, "TEXT") for table in catalog.tables}
    grants = {table.name: {"columns": "*", "rows": f'"{table.column_names[0]}" <> :id'} for table in catalog.tables}
    filtered = Policy.from_yaml(json.dumps({"version": 1, "roles": {"reader": {"tables": grants}}}))
    guards = Guard(catalog, full), Guard(catalog, filtered), *(Guard(padded(catalog, n), full) for n in (10, 2000))
    return Database(MappingSchema(columns, dialect="sqlite"), *guards)


def check(guard: Guard, sql: str) -> None:
    verdict = guard.check(sql, ["reader"], {"id": 0})
    assert verdict.allowed, verdict.message


def qualified(database: Database, sql: str) -> str:
    # Validation is off, or it would raise on Spider's double-quoted strings.
    tree = sqlglot.parse_one(sql, "sqlite")
    tree = qualify(tree, dialect="sqlite", schema=database.schema, validate_qualify_columns=False)
    for scope in traverse_scope(tree):
        _ = scope.columns
    return tree.sql("sqlite", copy=False)


PASSES: dict[str, Callable[[Database, str], object]] = {
    "parse and print": lambda _, sql: sqlglot.parse_one(sql, "sqlite").sql("sqlite", copy=False),
    "qualify, traverse_scope and print": qualified,
    "check": lambda database, sql: check(database.own, sql),
    "check, every table filtered": lambda database, sql: check(database.filtered, sql),
    "check on 10 tables": lambda database, sql: check(database.small, sql),
    "check on 2,000 tables": lambda database, sql: check(database.large, sql),
}
RATIOS = (
    ("check", "parse and print"),
    ("check, every table filtered", "parse and print"),
    ("qualify, traverse_scope and print", "check"),
    ("check on 2,000 tables", "check on 10 tables"),
)


def main(spider: Path) -> None:
    databases = {path.stem: path for path in spider.glob("database/*/*.sqlite")}
    records = json.loads((spider / "dev.json").read_text(encoding="utf-8"))
    pairs = sorted({(record["db_id"], record["query"]) for record in records if record["db_id"] in databases})
    opened = {name: database(databases[name]) for name in {name for name, _ in pairs}}
    rounds = [dict.fromkeys(PASSES, 0.0) for _ in range(ROUNDS + 1)]
    for number, seconds in enumerate(rounds):
        # The passes take turns every few statements, so that the machine's load falls on all of them alike.
        for start in range(0, len(pairs), 20):
            for what, run in list(PASSES.items())[:: -1 if number % 2 else 1]:
                began = time.process_time()
                for name, sql in pairs[start : start + 20]:
                    run(opened[name], sql)
                seconds[what] += time.process_time() - began
    del rounds[0]  # it filled the caches of clearances and schemas
    print(f"{len(pairs)} statements, median of {ROUNDS} rounds, sqlglot {sqlglot.__version__}")
    for what in PASSES:
        print(f"{what:<60}{1e6 * median(seconds[what] for seconds in rounds) / len(pairs):>7.0f} µs")
    for numerator, denominator in RATIOS:
        ratios = [seconds[numerator] / seconds[denominator] for seconds in rounds]
        print(f"{f'{numerator} / {denominator}':<60}{median(ratios):>7.2f}  ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main(Path(sys.argv[1])) if len(sys.argv) == 2 else sys.exit(__doc__)
