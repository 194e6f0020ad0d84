"""One table while its CREATE and ALTER statements are read."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from policy.catalog import Column, ForeignKey, TableKey, fold
from policy.importers.ddl.generated import names_in
from policy.importers.tokens import Clause

_AFTER_TYPE = frozenset(
    {"AS", "AUTO_INCREMENT", "AUTOINCREMENT", "CHARSET", "CHECK", "COLLATE", "COMMENT", "COMPRESSION", "CONSTRAINT"}
    | {"DEFAULT", "GENERATED", "INVISIBLE", "NOT", "NULL", "ON", "OPTIONS", "PRIMARY", "REFERENCES", "STORAGE"}
    | {"UNIQUE", "USING", "FIRST", "AFTER"}
)
_OTHER_CONSTRAINTS = ("CHECK", "EXCLUDE USING", "EXCLUDE (", "PERIOD FOR", "NOT NULL")
# Elsewhere these words are ordinary names of columns.


ReadTableName = Callable[[Clause], TableKey]


@dataclass(eq=False)
class TableDefinition:
    """Until the script ends, a column's `computed_from` holds every name in its expression."""

    schema: str
    name: str
    columns: list[Column] = field(default_factory=list)
    primary_key: tuple[str, ...] = ()
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    comment: str = ""
    view_sql: str | None = None
    constraints: dict[str, ForeignKey | None] = field(default_factory=dict)  # by name; None is the primary key
    unique_keys: dict[str, tuple[str, ...]] = field(default_factory=dict)  # by the constraint's or index's name
    parents: list["TableDefinition"] = field(default_factory=list)
    is_foreign: bool = False
    is_partition: bool = False  # of its one parent
    inherited: set[str] = field(default_factory=set)  # the columns that it has from its parents alone

    @property
    def whole(self) -> "TableDefinition":
        """The table that this is a partition of, at any depth, or else itself."""
        return self.parents[0].whole if self.is_partition else self

    def descends_from(self, other: "TableDefinition") -> bool:
        return any(parent is other or parent.descends_from(other) for parent in self.parents)

    def inherit(self, columns: list[Column]) -> None:
        """Takes these columns of a parent, after those it has. One that it has already is merged."""
        for column in columns:
            names = [own.name for own in self.columns]
            if column.name not in names:
                self.columns.append(replace(column, comment=""))
                self.inherited.add(column.name)
            elif not (own := self.columns[position := names.index(column.name)]).computed_from:
                self.columns[position] = replace(own, computed_from=column.computed_from)

    def spelling(self, name: str) -> str | None:
        names = [column.name for column in self.columns]
        return name if name in names else next((other for other in names if fold(other) == fold(name)), None)

    def position(self, clause: Clause, name: str) -> int:
        spelling = self.spelling(name) or clause.fail(f"{self.name} has no column {name!r}. Add it first.")
        return [column.name for column in self.columns].index(spelling)

    def change(self, clause: Clause, name: str, /, **changes: Any) -> None:
        position = self.position(clause, name)
        self.columns[position] = replace(self.columns[position], **changes)

    def add(self, clause: Clause, table_name: ReadTableName) -> None:
        """One item of CREATE TABLE, or what follows ADD: a column or a constraint."""
        is_named = clause.take("CONSTRAINT")
        name = clause.name() if is_named and clause.peek() not in ("PRIMARY", "FOREIGN", "UNIQUE", "CHECK") else ""
        if clause.take("PRIMARY KEY"):
            clause.until(("(",))
            self.primary_key = clause.names() if clause else ()
            self.constraints[name] = None
        elif clause.take("FOREIGN KEY"):
            clause.until(("(",))
            columns = clause.names()
            clause.expect("REFERENCES")
            self.constraints[name] = self._add_foreign_key(columns, clause, table_name)
        elif clause.take("UNIQUE KEY", "UNIQUE INDEX", "UNIQUE"):
            self.add_unique_key(name or (clause.name() if clause.peek(1) in ("(", "USING") else ""), clause)
        elif not (is_named or clause.take(*_OTHER_CONSTRAINTS, *clause.script.rules.index_words)):
            self.add_column(clause, table_name)

    def add_column(self, clause: Clause, table_name: ReadTableName, position: int | None = None) -> str:
        may_exist = clause.take("IF NOT EXISTS")
        name, type_, comment, collation = clause.name(), read_type(clause), "", read_collation(clause)
        sources: tuple[str, ...] = ()
        while found := clause.seek("AS", "PRIMARY KEY", "UNIQUE", "REFERENCES", "COMMENT", "FIRST", "AFTER"):
            if found == "AS":  # or AS IDENTITY
                sources = names_in(clause.bracket()) if clause.peek() == "(" else ()
            elif found == "PRIMARY KEY":
                self.primary_key = (name,)
            elif found == "UNIQUE":
                self.unique_keys[f"{self.name}_{name}_key"] = (name,)
            elif found == "REFERENCES":
                self._add_foreign_key((name,), clause, table_name)
            elif found == "COMMENT":
                comment = clause.string()
            elif clause.script.rules.places_columns:
                position = 0 if found == "FIRST" else self.position(clause, clause.name()) + 1
        same = clause.script.dialect.column_key
        if all(same(column.name) != same(name) for column in self.columns):
            column = Column(name, type_, comment, sources, collation=collation)
            self.columns.insert(len(self.columns) if position is None else position, column)
        elif not may_exist:
            clause.fail(f"{self.name} has the column {name!r} twice. Remove one.")
        return name

    def add_unique_key(self, name: str, clause: Clause) -> None:
        """The columns in the next bracket. An index on an expression, or on some of the rows, is no key."""
        clause.until(("(",))
        parts = list(clause.bracket().split()) if clause else []
        if parts and not clause.has("WHERE") and all(map(_is_column, parts)):
            columns = tuple(part.name() for part in parts)
            self.unique_keys[name or "_".join([self.name, *columns, "key"])] = columns

    def drop_constraint(self, name: str) -> None:
        # MySQL names an unnamed key after its column, and PostgreSQL as `add_unique_key` does.
        self.unique_keys.pop(name if name in self.unique_keys else f"{self.name}_{name}_key", None)
        key = self.constraints.get(name)
        if key is not None:
            self.foreign_keys = [other for other in self.foreign_keys if other.columns != key.columns]
        elif name in self.constraints or name == f"{self.name}_pkey":
            self.primary_key = ()

    def _add_foreign_key(self, columns: tuple[str, ...], clause: Clause, table_name: ReadTableName) -> ForeignKey:
        schema, table = table_name(clause)
        key = ForeignKey(columns, schema, table, clause.names() if clause.peek() == "(" else ())
        self.foreign_keys.append(key)
        return key


def _is_column(part: Clause) -> bool:
    """Perhaps with an order, a collation or MySQL's length."""
    marks = "".join(token.text if token.kind == "mark" else "9" * token.text.isdecimal() for token in part.rest)
    return marks.strip(".") in ("", "(9)")


def read_collation(clause: Clause) -> str:
    """The collation that follows, without moving on."""
    rest = Clause(clause.script, clause.rest)
    name = rest.dotted_name()[-1] if rest.seek("COLLATE") else ""
    return "" if name == "default" else name


def read_type(clause: Clause) -> str:
    text = clause.until(_AFTER_TYPE).text
    start = text.upper().find(" CHARACTER SET ")
    return text if start < 0 else text[:start]
