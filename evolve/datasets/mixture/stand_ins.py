"""A database for a schema that comes without rows. It stores the texts that its queries look for, among made-up ones.

That gives a prompt its lines of stored values. Its results mean nothing, so it is for training and never for scoring.
"""

import re
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from random import Random
from typing import Any

import duckdb
import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from assistant.databases import open_database
from assistant.harness import Notes
from assistant.harness.repair.scopes import scopes
from assistant.harness.schema import Name, SchemaIndex, schema_of
from evolve.datasets.source import file_url

_ROWS = 40
_MOST_CATEGORIES = 12
_NAMING = re.compile("name|title|mail|address|phone|descr", re.IGNORECASE)
_FIRST_DAY, _MINUTES = datetime.fromisoformat("2018-01-01"), 7 * 365 * 24 * 60


def make_stand_in(file: Path, ddl: str, queries: Iterable[str], listed: Mapping[str, Sequence[str]]) -> None:
    """DuckDB or SQLite, by the file's suffix. `listed` has all the values of some columns, by `table.column`."""
    file.unlink(missing_ok=True)
    with closing(_connect(file)) as connection:
        (connection.execute if file.suffix == ".duckdb" else connection.executescript)(ddl)
    with open_database(file_url(file)) as database:
        schema = schema_of(database.catalog(), Notes())
    sought, random = _sought(queries, schema), Random(file.stem)
    with closing(_connect(file)) as connection:
        connection.execute("BEGIN")
        # In the order of their making, which puts a table after those that it refers to.
        for table in sorted(schema.catalog.tables, key=lambda table: ddl.find(f"TABLE {table.name} ")):
            names = [Name(table, column.name) for column in table.columns if not column.computed_from]
            columns = [_cells(name, listed.get(schema.label(name)), sought[name], random) for name in names]
            marks = ", ".join([f"({', '.join('?' * len(names))})"] * _ROWS)
            target = exp.to_identifier(table.name, quoted=True).sql()
            cells = [cell for row in zip(*columns, strict=True) for cell in row]
            connection.execute(f"INSERT OR IGNORE INTO {target} VALUES {marks}", cells)
        connection.commit()


def _connect(file: Path) -> Any:
    return duckdb.connect(file) if file.suffix == ".duckdb" else sqlite3.connect(file)


def _sought(queries: Iterable[str], schema: SchemaIndex) -> defaultdict[Name, dict[str, None]]:
    """For each column, the texts that a query says it equals, in order."""
    sought: defaultdict[Name, dict[str, None]] = defaultdict(dict)
    for sql in (sql for sql in queries if "'" in sql):
        try:
            tree = sqlglot.parse_one(sql, schema.catalog.dialect)
        except SqlglotError:
            continue
        for scope in scopes(tree, schema):
            for column in scope.columns:
                if isinstance(column.parent, exp.EQ | exp.NEQ | exp.In) and (name := scope.name_of(column)):
                    texts = (side.name for side in column.parent.iter_expressions() if side.is_string)
                    sought[name].update(dict.fromkeys(texts))
    return sought


def _cells(name: Name, listed: Sequence[str] | None, sought: Mapping[str, None], random: Random) -> list[Any]:
    table, column = name.table, name.table.column(name.column or "")
    assert column is not None
    kind, rows = column.stored_type.upper(), range(1, _ROWS + 1)
    targets = [key.table for key in table.foreign_keys if column.name in key.columns]
    if listed:
        return random.choices(listed, k=_ROWS)
    if table.primary_key == (column.name,) and not sought:
        return list(rows)
    if targets and not sought:
        return [None if table.name in targets else random.choice(rows) for _ in rows]
    if "BOOL" in kind:
        return [random.random() < 0.7 for _ in rows]
    if re.search("DATE|TIME", kind) or (name.is_text and "date" in column.name.lower()):
        moments = (_FIRST_DAY + timedelta(minutes=random.randrange(_MINUTES)) for _ in rows)
        return [str(moment if "TIME" in kind else moment.date()) for moment in moments]
    if not name.is_text:
        largest = 10 ** random.randint(1, 4)
        return [random.randint(0, largest) if "INT" in kind else round(random.uniform(1, largest), 2) for _ in rows]
    texts = list(sought)
    if 1 < len(texts) <= _MOST_CATEGORIES and not _NAMING.search(column.name):
        return [*texts, *random.choices(texts, k=_ROWS)][:_ROWS]
    return [*texts, *(_made_up(random) for _ in rows)][:_ROWS]


def _made_up(random: Random) -> str:
    def word() -> str:
        return "".join(random.choice("bdfklmnrstv") + random.choice("aeiou") for _ in range(random.randint(2, 4)))

    return " ".join(word() for _ in range(random.randint(1, 3))).title()
