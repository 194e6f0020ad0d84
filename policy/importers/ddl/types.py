"""Enums and domains: the types that a schema defines for itself."""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache

from policy.catalog import Column, fold
from policy.errors import PolicyError
from policy.importers.ddl.definition import read_collation, read_type
from policy.importers.tokens import Clause, SqlScript

_ARRAY = re.compile(r"(\s*\[\d*\])+$|\s+ARRAY$", re.IGNORECASE)


@lru_cache(4096)
def labels_in(type_: str, dialect: str) -> tuple[str, ...]:
    """The labels of a type that spells them out, as `ENUM('a', 'b')` does."""
    if not re.match(r"enum\s*\(", type_, re.IGNORECASE):
        return ()
    try:
        clause = next(SqlScript(type_[4:], dialect, "type").statements())
        return tuple(part.string() for part in clause.bracket().split() if part.rest[0].kind == "string")
    except PolicyError:
        return ()


@dataclass
class _OwnType:
    base_type: str = ""
    collation: str = ""
    labels: list[str] = field(default_factory=list)


class OwnTypes:
    """A column keeps its type's name as it was written, so a type that is renamed answers to both names."""

    def __init__(self, dialect: str) -> None:
        self._dialect = dialect
        self._types: dict[str, dict[str, _OwnType]] = {}  # by name, and then by schema

    def create(self, statement: Clause, schema: str) -> None:
        """What follows CREATE TYPE or CREATE DOMAIN."""
        statement.take("IF NOT EXISTS")
        *qualifier, name = statement.dotted_name()
        statement.take("AS")
        if not statement or statement.peek() in ("(", "RANGE"):
            return
        text = read_type(statement)
        labels = list(labels_in(text, self._dialect))
        is_enum = text.upper().replace(" ", "").startswith("ENUM(")
        own = _OwnType(labels=labels) if is_enum else _OwnType(text, read_collation(statement))
        self._types.setdefault(fold(name), {})[fold(qualifier[-1] if qualifier else schema)] = own

    def alter(self, statement: Clause, schema: str) -> None:
        own = self._find(parts := statement.dotted_name(), schema)
        if own is None:
            return
        if statement.take("ADD VALUE IF NOT EXISTS", "ADD VALUE"):
            label, side = statement.string(), statement.take("BEFORE", "AFTER")
            beside = statement.string() if side else None
            position = own.labels.index(beside) + (side == "AFTER") if beside in own.labels else len(own.labels)
            own.labels[position:position] = [] if label in own.labels else [label]
        elif statement.take("RENAME VALUE"):
            old, _, new = statement.string(), statement.expect("TO"), statement.string()
            own.labels = [new if label == old else label for label in own.labels]
        elif statement.take("RENAME TO"):
            self._types.setdefault(fold(statement.name()), {})[fold(parts[-2] if parts[1:] else schema)] = own

    def described(self, column: Column, schema: str) -> Column:
        """With what its type stands for, through any number of domains and arrays."""
        text, base_type, collation, brackets = column.type, "", column.collation, ""
        seen: list[_OwnType] = []
        while (own := self._named(_ARRAY.sub("", text), schema)) and not any(own is other for other in seen):
            seen.append(own)
            if not own.base_type:
                return replace(column, base_type=base_type, labels=tuple(own.labels))
            brackets += "[]" * bool(_ARRAY.search(text))
            text, base_type, collation = own.base_type, own.base_type + brackets, collation or own.collation
        return replace(column, base_type=base_type, collation=collation, labels=labels_in(text, self._dialect))

    def _named(self, text: str, schema: str) -> _OwnType | None:
        return self._find([part.strip('"') for part in text.split(".")], schema) if self._types else None

    def _find(self, parts: list[str], schema: str) -> _OwnType | None:
        namesakes = self._types.get(fold(parts[-1]), {})
        if len(parts) > 1:
            return namesakes.get(fold(parts[-2]))
        return namesakes.get(fold(schema)) or next(iter(namesakes.values()), None)
