"""The catalog as it is for a caller to whom some names are hidden."""

import re
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

from policy.catalog import Catalog, Column, Table, TableKey, fold
from policy.rules.binding import Secrets


class VisibleCatalog:
    """A catalog without these hidden names, and without the keys, labels and comments that would give them away."""

    def __init__(self, whole: Catalog, secrets: Secrets, other_databases: Secrets) -> None:
        self._whole = whole
        self._secrets = secrets
        self._other_databases = other_databases

    @cached_property
    def catalog(self) -> Catalog:
        whole = self._whole
        if not self._secrets:
            return whole
        tables = [self._visible(table) for table in whole.tables if (table.key, None) not in self._secrets]
        return whole.with_tables(tables)

    def conceals(self, text: str) -> bool:
        return bool(text) and self._mention is not None and self._mention.search(fold(text)) is not None

    def hidden_names_in(self, text: str) -> set[str]:
        return set(self._mention.findall(fold(text))) if self._mention else set()

    @cached_property
    def _mention(self) -> re.Pattern[str] | None:
        """Matches a hidden name as a whole word, unless the caller knows something else of that name."""
        if not self._secrets:
            return None
        hidden: set[str] = set()
        known = {self._whole.schema}
        for table in self._whole.tables:
            if (table.key, None) in self._other_databases:
                continue  # a note that says "users" does not speak of another application's table
            if (table.key, None) in self._secrets:
                # Its columns are not secret names themselves: "amount" would silence half a glossary.
                hidden.update(table.key)
                continue
            known.update(table.key)
            for column in table.column_names:
                (hidden if (table.key, column) in self._secrets else known).update([column, f"{table.name}.{column}"])
        names = sorted(set(map(fold, hidden)) - set(map(fold, known)))
        # ASCII boundaries, since Korean attaches its particles to the word.
        return re.compile(rf"(?<!\w)({'|'.join(map(re.escape, names))})(?!\w)", re.ASCII) if names else None

    def _visible(self, table: Table) -> Table:
        columns = tuple(
            self._visible_column(table, column)
            for column in table.columns
            if (table.key, column.name) not in self._secrets
        )
        keys = tuple(
            key
            for key in table.foreign_keys
            if self._knows(table.key, key.columns) and self._knows((key.schema, key.table), key.references)
        )
        visible = replace(
            table,
            columns=columns,
            primary_key=table.primary_key if self._knows(table.key, table.primary_key) else (),
            foreign_keys=keys,
            unique_keys=tuple(key for key in table.unique_keys if self._knows(table.key, key)),
            comment="" if self.conceals(table.comment) else table.comment,
            view_sql=None,
            parents=tuple(parent for parent in table.parents if self._knows(parent, ())),
        )
        return table if visible == table else visible

    def _visible_column(self, table: Table, column: Column) -> Column:
        if column.computed_from and not self._knows(table.key, column.computed_from):
            column = replace(column, computed_from=())
        if any(map(self.conceals, column.labels)):
            # MySQL and DuckDB spell the labels out in the type.
            labels = tuple(label for label in column.labels if not self.conceals(label))
            column = replace(column, type=column.type_name, labels=labels)
        return replace(column, comment="") if self.conceals(column.comment) else column

    def _knows(self, table: TableKey, columns: Iterable[str]) -> bool:
        return not any((table, name) in self._secrets for name in (None, *columns))
