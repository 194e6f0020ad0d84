"""Ways to show tables to a model."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache

from sqlglot import exp

from assistant.harness.schema import Name, SchemaIndex
from assistant.harness.settings import SchemaFormat
from policy import Table
from policy.dialects import DIALECTS

_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_LONGEST_DESCRIPTION = 240


@dataclass(frozen=True)
class SchemaWriter:
    schema: SchemaIndex
    format: SchemaFormat
    lower_case: bool
    conceals: Callable[[str], bool]

    def tables(self, tables: Iterable[Table]) -> str:
        return "\n".join(map(self.table, tables))

    def table(self, table: Table) -> str:
        return {"compact": self._compact, "ddl": self._ddl, "outline": self._outline}[self.format](table)

    def identifier(self, name: str) -> str:
        """A name as the model should write it: quoted only where it must be."""
        return _identifier(name, self.schema.catalog.dialect, self.lower_case)

    def table_name(self, table: Table) -> str:
        name = self.identifier(table.name)
        return name if table.schema == self.schema.catalog.schema else f"{self.identifier(table.schema)}.{name}"

    def _compact(self, table: Table) -> str:
        targets = self._targets(table)
        columns = (
            self.identifier(column) + (" -> {}.{}".format(*targets[column]) if column in targets else "")
            for column in table.column_names
        )
        return f"{self.table_name(table)}({', '.join(columns)})"

    def _ddl(self, table: Table) -> str:
        targets = self._targets(table)
        lines = [f"CREATE TABLE {self.table_name(table)} ({self._remark(' -- ', Name(table))}"]
        for column in table.columns:
            line = f"  {self.identifier(column.name)} {column.type}".rstrip()
            if table.primary_key == (column.name,):
                line += " PRIMARY KEY"
            if column.name in targets:
                line += " REFERENCES {}({})".format(*targets[column.name])
            comma = "" if column is table.columns[-1] else ","
            lines.append(line + comma + self._remark(" -- ", Name(table, column.name)))
        return "\n".join([*lines, ");"])

    def _outline(self, table: Table) -> str:
        targets = self._targets(table)
        lines = [f"# {self.table_name(table)}{self._remark(': ', Name(table))}"]
        for column in table.column_names:
            key = " -> {}.{}".format(*targets[column]) if column in targets else ""
            lines.append(f"- {self.identifier(column)}{key}{self._remark(': ', Name(table, column))}")
        return "\n".join(lines)

    def _targets(self, table: Table) -> dict[str, tuple[str, str]]:
        """For each column of a foreign key, the table and column that it points at."""
        return {
            column: (self.table_name(other), self.identifier(target))
            for key in table.foreign_keys
            if (other := self.schema.catalog.table(key.table, key.schema))
            for column, target in zip(key.columns, key.references, strict=False)
        }

    def _remark(self, lead: str, name: Name) -> str:
        text = " ".join(self.schema.describe(name).split())
        return lead + text[:_LONGEST_DESCRIPTION] if text and not self.conceals(text) else ""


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
