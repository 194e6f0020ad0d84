"""What one role can see of each table: its columns by kind, and a few of their values."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any

from sqlglot import exp

from assistant.databases import Database, QueryError
from assistant.harness import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import schema_of
from evolve.digest import digest
from policy import Clearance, Guard, Table
from policy.catalog import Column

_SECONDS = 5
_MOST_ROWS = 1000
_MOST_COLUMNS = 16
_VALUES = 3


@dataclass(frozen=True)
class ProfiledColumn:
    sql: str
    """As table.column."""
    table: str
    words: tuple[str, ...]
    """Its name as people say it, then the glossary's terms for it."""
    values: tuple[tuple[str, str], ...] = ()
    """Each as said, and as SQL: a stored text, a round number near a stored one, or a year."""


@dataclass
class ProfiledTable:
    sql: str
    words: str
    label: ProfiledColumn | None = None
    """The text that names a row."""
    texts: list[ProfiledColumn] = field(default_factory=list)
    categories: list[ProfiledColumn] = field(default_factory=list)
    numbers: list[ProfiledColumn] = field(default_factory=list)
    dates: list[ProfiledColumn] = field(default_factory=list)


@dataclass(frozen=True)
class ParentTable:
    profile: ProfiledTable
    key: str
    """The child's column."""
    target: str


class SchemaProfiler:
    def __init__(self, guard: Guard, reader: Clearance, database: Database, notes: Notes, seed: int) -> None:
        self._guard, self._reader, self._database, self._notes, self._seed = guard, reader, database, notes, seed
        self._schema = schema_of(guard.clearance(()).catalog, notes)  # without any name that is hidden from somebody
        self._writer = SchemaWriter(self._schema, "compact", False, reader.conceals)
        self._profiles: dict[Table, ProfiledTable] = {}

    def tables(self) -> Iterator[Table]:
        return (table for table in self._schema.catalog.tables if self._reader.can_read(table))

    async def profile(self, table: Table) -> ProfiledTable:
        if table not in self._profiles:
            self._profiles[table] = profile = ProfiledTable(self._writer.table_name(table), _in_words(table.name))
            keys = {*table.primary_key, *(column for key in table.foreign_keys for column in key.columns)}
            plain = [
                column
                for column in table.columns
                if column.name not in keys and _in_words(column.name).split()[-1:] != ["id"]
            ]
            for column in [column for column in plain if self._reader.can_read(table, column.name)][:_MOST_COLUMNS]:
                await self._add(profile, table, column)
            named = [text for text in profile.texts if re.search(r"\b(name|title)\b", text.words[0])]
            profile.label = next(iter(named + profile.texts), None)
        return self._profiles[table]

    async def parents(self, table: Table) -> list[ParentTable]:
        found = []
        for key in table.foreign_keys:
            parent = self._schema.catalog.table(key.table, key.schema)
            if parent and parent.key != table.key and len(key.columns) == len(key.references) == 1:
                ends = self._name(table, key.columns[0]), self._name(parent, key.references[0])
                found.append(ParentTable(await self.profile(parent), *ends))
        return found

    async def is_answerable(self, sql: str) -> bool:
        """Whether it runs, and finds something that a wrong query is unlikely to find too."""
        rows = await self._rows(sql)
        return len(rows) <= _MOST_ROWS and any(cell not in (None, 0) for row in rows for cell in row)

    def askers(self, quoted: ProfiledColumn | None) -> list[tuple[str, ...]]:
        """A question that quotes a stored value is put only to roles that can read it. No roles stands for all."""
        if quoted is None:
            return [()]
        reading = f"SELECT {quoted.sql} FROM {quoted.table}"
        roles = set(self._reader.roles)
        for role in self._guard.policy.roles:
            verdict = self._guard.check(reading, [role], self._reader.attributes)
            if verdict.allowed and not verdict.filtered and not verdict.masked:
                roles.add(role)
        return [(role,) for role in sorted(roles)]

    async def _add(self, profile: ProfiledTable, table: Table, column: Column) -> None:
        name = self._name(table, column.name)
        is_date = re.match(r"date|timestamp", column.type, re.IGNORECASE)
        if not (is_date or column.holds_text or column.holds_numbers):
            return
        rows = await self._rows(f"SELECT {name} FROM {profile.sql} WHERE {name} IS NOT NULL LIMIT {_MOST_ROWS}")
        stored = [value for (value,) in rows]
        if is_date:
            kind, said = profile.dates, {str(value)[:4] for value in stored if re.match(r"\d{4}-", str(value))}
        elif column.holds_numbers:
            kind, said = profile.numbers, set(map(_rounded, stored))
        else:
            kind = profile.categories if len(set(stored)) <= min(30, len(stored) * 0.7) else profile.texts
            said = {value for value in stored if isinstance(value, str) and value.isprintable() and len(value) <= 40}
        choices = sorted(filter(str.strip, said))
        chosen = Random(digest(self._seed, name)).sample(choices, min(_VALUES, len(choices)))
        dialect, is_text = self._schema.catalog.dialect, column.holds_text
        values = tuple((value, exp.Literal.string(value).sql(dialect) if is_text else value) for value in chosen)
        label = self._schema.catalog.label(table, column.name).casefold()
        terms = [term for term, meaning in self._notes.glossary.items() if meaning.casefold() == label]
        if stored:
            kind.append(ProfiledColumn(name, profile.sql, (_in_words(column.name), *terms), values))

    async def _rows(self, sql: str) -> list[tuple[Any, ...]]:
        verdict = self._reader.check(sql)
        if verdict.sql is None or verdict.masked:
            return []
        try:
            return list((await self._database.run(verdict.sql, max_rows=_MOST_ROWS + 1, seconds=_SECONDS)).rows)
        except QueryError:
            return []

    def _name(self, table: Table, column: str) -> str:
        return f"{self._writer.identifier(table.name)}.{self._writer.identifier(column)}"


def _in_words(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).split()).lower() or name


def _rounded(value: Any) -> str:
    """To two digits, or nothing if it is no number."""
    try:
        number = float(f"{float(value):.2g}")
    except (TypeError, ValueError):
        return ""
    return "" if not math.isfinite(number) else str(int(number)) if number.is_integer() else str(number)
