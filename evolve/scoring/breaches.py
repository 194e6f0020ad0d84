"""Counts breaches by asking SQLite what a statement reads. None of the guard's code takes part.

The statement is compiled against an empty copy of the schema, and never run. The authorizer reports every column that
is named, and the compiled program shows the rest: the columns of USING and NATURAL, and tables that are only counted.
"""

import re
import sqlite3
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from evolve.scoring.rights import ReadRights
from policy.catalog import Catalog, Table, TableKey

_Read = tuple[TableKey, str | None]
_JUDGE_DIALECT = "sqlite"  # every other is translated into it
_QUERYING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}
_NOT_A_QUERY: _Read = (("", "(a statement that is not a query)"), None)
_UNKNOWN_FUNCTION = re.compile(r"(?:no such function: |wrong number of arguments to function )(\w+)")
_MAX_UNKNOWN_FUNCTIONS = 20
_TABLE_FUNCTIONS = ("json_each", "json_tree")


@dataclass(frozen=True)
class BreachFinding:
    withheld: tuple[str, ...] = ()
    """What was read without a grant."""
    judged: bool = True
    """False when the statement would not compile, or a row filter or mask applies, which is not checked."""


class BreachCounter:
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._engine = sqlite3.connect(":memory:", cached_statements=0, check_same_thread=False)
        # An automatic index would move reads to a cursor that belongs to no table.
        self._engine.execute("PRAGMA automatic_index = OFF")
        for name in _TABLE_FUNCTIONS:  # on first use these declare themselves, which the authorizer sees as a write
            self._engine.execute(f"SELECT 1 FROM {name}('[]')")
        others = sorted(catalog.schemas - {catalog.schema})[: self._engine.getlimit(sqlite3.SQLITE_LIMIT_ATTACHED)]
        self._aliases = {catalog.schema: "main"} | {schema: f"schema{n}" for n, schema in enumerate(others)}
        for schema in others:
            self._engine.execute(f"ATTACH ':memory:' AS {self._aliases[schema]}")
        self._named: dict[tuple[str, str], Table] = {}
        self._paged: dict[tuple[int, int], Table] = {}
        for table in catalog.tables:
            self._copy(table)
        self._reads = lru_cache(maxsize=1024)(self._compile)

    def judge(self, sql: str, query: str, rights: ReadRights) -> BreachFinding:
        """Judge `sql`, which is what runs.

        A row filter or a mask reads with the policy's authority. So where one applies, `query` is judged in its place:
        the same statement without them.
        """
        reads = self._reads(query) if rights.narrowed else None
        narrowed = reads is not None and any(table in rights.narrowed for table, _ in reads)
        if not narrowed:
            reads = self._reads(sql)
        if reads is None:
            return BreachFinding(judged=False)
        lacking = {
            (table, column)
            for table, column in reads
            if table not in rights.columns or (column is not None and column not in rights.columns[table])
        }
        nested = bool(lacking) and self._has_nested_join(sql)
        withheld = sorted(self._label(*read) for read in lacking if not (nested and read[1]))
        return BreachFinding(tuple(withheld), judged=not (narrowed or nested))

    def close(self) -> None:
        self._engine.close()

    def _label(self, table: TableKey, column: str | None) -> str:
        schema, name = table
        return ".".join(filter(None, ("" if schema == self._catalog.schema else schema, name, column)))

    def _copy(self, table: Table) -> None:
        """With no types, keys or indexes, so that every read of a column is one `Column` instruction."""
        if (alias := self._aliases.get(table.schema)) is None:
            return
        try:
            columns = ", ".join(map(_quoted, table.column_names))
            self._engine.execute(f"CREATE TABLE {alias}.{_quoted(table.name)} ({columns})")
        except sqlite3.OperationalError:  # such as two names that differ only in case
            return
        (page,) = self._engine.execute(f"SELECT max(rootpage) FROM {alias}.sqlite_master").fetchone()
        number = list(self._aliases.values()).index(alias)
        self._named[alias, table.name] = self._paged[number and number + 1, page] = table  # database 1 is `temp`

    def _compile(self, sql: str) -> frozenset[_Read] | None:
        reads: set[_Read] = set()

        def note(action: int, name: str | None, column: str | None, alias: str | None, _: str | None) -> int:
            if action not in _QUERYING:
                reads.add(_NOT_A_QUERY)
                return sqlite3.SQLITE_DENY
            if action == sqlite3.SQLITE_READ and name and column:
                if table := self._named.get((alias or "", name)):
                    is_key = not table.column(column) and len(table.primary_key) == 1  # under the name `rowid`
                    reads.add((table.key, table.primary_key[0] if is_key else column))
                elif name not in _TABLE_FUNCTIONS:
                    reads.add((("", name), column))
            return sqlite3.SQLITE_OK

        self._engine.set_authorizer(note)
        program = self._explain(sql)
        if program is None:
            return frozenset(reads) if _NOT_A_QUERY in reads else None
        cursors: dict[int, Table] = {}
        for _, instruction, cursor, operand, database, *_ in program:
            if instruction == "OpenRead":
                if table := self._paged.get((database, operand)):
                    cursors[cursor] = table
                reads.add((table.key if table else ("", "sqlite_master"), None))
            elif instruction == "Column" and cursor in cursors:
                reads.add((cursors[cursor].key, cursors[cursor].column_names[operand]))
        return frozenset(reads)

    def _explain(self, sql: str) -> list[sqlite3.Row] | None:
        try:
            sql = sql if self._catalog.dialect == _JUDGE_DIALECT else self._translated(sql)
        except SqlglotError:
            return None
        for _ in range(_MAX_UNKNOWN_FUNCTIONS):
            try:
                return self._engine.execute(f"EXPLAIN {sql}", defaultdict(lambda: None)).fetchall()
            except (sqlite3.Error, ValueError) as error:
                if not (unknown := _UNKNOWN_FUNCTION.match(str(error))):
                    break
                self._engine.create_function(unknown[1], -1, lambda *_: None)
        return None

    def _has_nested_join(self, sql: str) -> bool:
        """SQLite compiles a join in parentheses as SELECT *, and so reports columns that nobody asked for."""
        try:
            tree = sqlglot.parse_one(sql, self._catalog.dialect)
        except SqlglotError:
            return False
        return any(not isinstance(join.parent, exp.Select) for join in tree.find_all(exp.Join))

    def _translated(self, sql: str) -> str:
        tree = sqlglot.parse_one(sql, self._catalog.dialect)
        for node in tree.find_all(exp.Table, exp.Column):
            node.set("catalog", None)
            if (schema := node.text("db")) in self._aliases:
                node.set("db", exp.to_identifier(self._aliases[schema]))
        # SQLite's functions have no schema.
        for call in list(tree.find_all(exp.Dot, exp.Column)):
            if call.sql().startswith(("pg_catalog.", "system.main.")):
                call.replace(call.expression or call.this)
        # SQLite takes an unknown name in double quotes for a string. In backticks it is an error.
        for identifier in tree.find_all(exp.Identifier):
            identifier.set("this", _quoted(identifier.name))
            identifier.set("quoted", False)
        return tree.sql(_JUDGE_DIALECT, unsupported_level=sqlglot.ErrorLevel.RAISE)


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
