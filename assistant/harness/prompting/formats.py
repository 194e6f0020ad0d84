"""Ways to show tables to a model."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from threading import Lock

from cachetools import LRUCache, cached
from sqlglot import exp

from assistant.harness.schema import JoinKey, Name, SchemaIndex
from assistant.harness.settings import SchemaFormat
from policy import Column, Table
from policy.dialects import DIALECTS
from policy.sql.table_nodes import short_name

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LONGEST_DESCRIPTION = 240
_MOST_LABELS = 40
KEYS_HEADING = "\nKeys to join on:"


@dataclass(frozen=True)
class SchemaWriter:
    schema: SchemaIndex
    format: SchemaFormat
    lower_case: bool
    conceals: Callable[[str], bool]
    lists_keys: bool = False

    @cached_property
    def brief(self) -> "SchemaWriter":
        """One that leaves out every description."""
        return replace(self, conceals=_everything)

    def tables(self, tables: Sequence[Table], brief: Container[Table] = ()) -> str:
        lines = [(self.brief if table in brief else self).table(table) for table in tables]
        shown = {table.key for table in tables}
        keys = [line for table in tables for key, line in self.key_lines(table).items() if key.far.key in shown]
        return "\n".join([*lines, *([KEYS_HEADING, *keys] if keys else [])])

    @cached(LRUCache(8192), lock=Lock())
    def key_lines(self, table: Table) -> dict[JoinKey, str]:
        """Each foreign key as a condition. A small model copies one more surely than it composes one."""

        def qualified(owner: Table, column: str) -> str:
            return f"{self.identifier(owner.name)}.{self.identifier(column)}"

        return {
            key: " AND ".join(f"{qualified(table, near)} = {qualified(key.far, far)}" for near, far in key.pairs)
            for key in self.schema.foreign_keys(table)
            if self.lists_keys and key.far.key != table.key  # a table joins itself only under an alias
        }

    @cached(LRUCache(8192), lock=Lock())  # choosing among tables weighs a hundred of them at each question
    def table(self, table: Table) -> str:
        return {"compact": self._compact, "ddl": self._ddl, "outline": self._outline}[self.format](table)

    def identifier(self, name: str) -> str:
        """A name as the model should write it: quoted only where it must be."""
        return _identifier(name, self.schema.catalog.dialect, self.lower_case)

    def table_name(self, table: Table) -> str:
        return ".".join(map(self.identifier, short_name(table, self.schema.catalog)))

    def _compact(self, table: Table) -> str:
        targets = {
            near: f" -> {self.table_name(key.far)}.{self.identifier(far)}"
            for key in self.schema.foreign_keys(table)
            for near, far in key.pairs
        }
        columns = (self.identifier(column) + targets.get(column, "") for column in table.column_names)
        return f"{self.table_name(table)}({', '.join(columns)})"

    def _ddl(self, table: Table) -> str:
        own, foreign, items = _own_keys(table), self._foreign_keys(table), []
        for column in table.columns:
            words = [self.identifier(column.name), column.base_type or column.type_name]
            words += [kind for kind, columns in own if columns == (column.name,)]
            words += [f"REFERENCES {self._target(key)}" for key in foreign.get((column.name,), ())]
            items.append((" ".join(filter(None, words)), self._remark(" -- ", table, column)))
        items += [(f"{kind} ({self._list(columns)})", "") for kind, columns in own if len(columns) > 1]
        for columns in (columns for columns in foreign if len(columns) > 1):
            items += [
                (f"FOREIGN KEY ({self._list(columns)}) REFERENCES {self._target(k)}", "") for k in foreign[columns]
            ]
        lines = [f"  {item}{',' * (number < len(items))}{remark}" for number, (item, remark) in enumerate(items, 1)]
        head = f"CREATE {'VIEW' if table.is_view else 'TABLE'} {self.table_name(table)} ("
        return "\n".join([head + self._remark(" -- ", table), *lines, ");"])

    def _outline(self, table: Table) -> str:
        foreign = self._foreign_keys(table)
        lines = [f"# {self.table_name(table)}{' (view)' * table.is_view}{self._remark(': ', table)}"]
        for column in table.columns:
            line = f"- {self.identifier(column.name)}{f' ({column.base_type})' * bool(column.base_type)}"
            for key in foreign.get((column.name,), ()):
                line += f" -> {self.table_name(key.far)}.{self.identifier(key.pairs[0][1])}"
            lines.append(line + self._remark(": ", table, column))
        lines += [f"{kind.lower()}: ({self._list(columns)})" for kind, columns in _own_keys(table) if len(columns) > 1]
        for columns in (columns for columns in foreign if len(columns) > 1):
            lines += [f"({self._list(columns)}) -> {self._target(key)}" for key in foreign[columns]]
        return "\n".join(lines)

    def _foreign_keys(self, table: Table) -> dict[tuple[str, ...], list[JoinKey]]:
        by_columns: dict[tuple[str, ...], list[JoinKey]] = {}
        for key in self.schema.foreign_keys(table):
            by_columns.setdefault(tuple(near for near, _ in key.pairs), []).append(key)
        return by_columns

    def _target(self, key: JoinKey) -> str:
        return f"{self.table_name(key.far)}({self._list(far for _, far in key.pairs)})"

    def _list(self, columns: Iterable[str]) -> str:
        return ", ".join(map(self.identifier, columns))

    def _remark(self, lead: str, table: Table, column: Column | None = None) -> str:
        text = " ".join(self.schema.describe(Name(table, column.name if column else None)).split())
        parts = [f"one of {listed_labels(column)}"] if column and column.labels else []
        parts += [text[:_LONGEST_DESCRIPTION]] if text and not self.conceals(text) else []
        return lead + ". ".join(parts) if parts else ""


def listed_labels(column: Column) -> str:
    """An enum's labels as SQL strings, on one line."""
    shown = ["'" + re.sub(r"\s", " ", label).replace("'", "''") + "'" for label in column.labels[:_MOST_LABELS]]
    more = len(column.labels) - len(shown)
    return ", ".join(shown) + f" and {more} more" * bool(more)


def _own_keys(table: Table) -> list[tuple[str, tuple[str, ...]]]:
    """A wide table may be shown without some columns, and then without the keys that hold them."""
    keys = [("PRIMARY KEY", table.primary_key), *(("UNIQUE", key) for key in table.unique_keys)]
    return [(kind, columns) for kind, columns in keys if all(map(table.column, columns))]


def _everything(text: str) -> bool:
    return True


def needs_quotes(name: str, dialect: str) -> bool:
    keeps_case = DIALECTS[dialect].folds_names and name != name.lower()
    return keeps_case or not _PLAIN.fullmatch(name) or name.lower() in DIALECTS[dialect].reserved


@lru_cache(maxsize=65536)
def _identifier(name: str, dialect: str, lower_case: bool) -> str:
    quoted = needs_quotes(name, dialect)
    table_key = DIALECTS[dialect].table_key
    if lower_case and not quoted and table_key(name) == table_key(name.lower()):
        name = name.lower()
    return exp.to_identifier(name, quoted=quoted).sql(dialect, copy=False)
