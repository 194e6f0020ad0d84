"""Finds the notes that name something missing, and so are never used."""

import re
from collections.abc import Iterator
from dataclasses import replace

from assistant.harness.dates import validity_period
from assistant.harness.notes import Notes, join_pairs, read_join
from assistant.harness.retrieval.definitions import filter_query, metric_query
from assistant.harness.retrieval.templates import blank
from assistant.harness.schema import SchemaIndex
from policy import Catalog, Guard, Policy
from policy.files import load_yaml
from policy.nearest import suggestion
from policy.tools import Finding

_LABEL = re.compile(r"(?<![\w.@/])[A-Za-z_]\w*(?:\.[A-Za-z_]\w*){1,2}(?![\w(@/])", re.ASCII)

_Problem = tuple[str, str | int, str, str | None]
"""A section, the key or position in it, a code, and a message if there is one to give."""


def lint_notes(text: str, source: str, policy: Policy, catalog: Catalog) -> list[Finding]:
    """Warnings, in the order of the file."""
    notes, document = Notes.from_yaml(text, source), load_yaml(text, source)
    return sorted(
        Finding(document[section].lines.get(key, document.lines[section]), "warning", code, message)
        for section, key, code, message in _NotesLinter(policy, catalog).problems(notes)
        if message
    )


class _NotesLinter:
    def __init__(self, policy: Policy, catalog: Catalog) -> None:
        self._catalog = catalog
        self._schema = SchemaIndex(catalog, {})
        self._clearance = Guard(catalog, replace(policy, hidden=())).clearance(list(policy.roles))

    def problems(self, notes: Notes) -> Iterator[_Problem]:
        dialect = self._catalog.dialect
        for label in notes.descriptions:
            yield "descriptions", label, "note_unknown_name", self._missing(label)
        for term, meaning in notes.glossary.items():
            for label in _LABEL.findall(meaning):
                # Prose has dots too, as in "e.g." and "example.com".
                if (table := self._schema.named(label.rpartition(".")[0])) and not table.column:
                    yield "glossary", term, "note_unknown_name", self._missing(label)
        for section, joins in ("joins", notes.joins), ("rejected_joins", notes.rejected_joins):
            for index, join in enumerate(joins):
                if read_join(join, self._catalog) is None:
                    missing = (self._missing(label) for pair in join_pairs(join) for label in pair)
                    other = (
                        "A join leads from one table's columns to one other's. Put the same table on each left side."
                    )
                    yield section, index, "note_unknown_name", next(filter(None, missing), other)
        for label, condition in notes.filters.items():
            if table := self._schema.named(label):
                yield "filters", label, "note_invalid_sql", self._invalid(filter_query(table.table, condition, dialect))
            yield "filters", label, "note_unknown_name", self._missing(label)
        for index, metric in enumerate(notes.metrics):
            yield "metrics", index, "note_invalid_sql", self._invalid(metric_query(metric, dialect))
        for index, query in enumerate(notes.verified):
            example = blank(query, dialect)
            yield "verified", index, "note_invalid_sql", self._invalid(example.sql)
            for parameter in query.parameters.values():
                yield (
                    "verified",
                    index,
                    "note_unknown_name",
                    self._missing(parameter.column) if parameter.column else None,
                )
            if validity_period(example.question, example.sql, dialect) != "lasting":
                message = "Its question speaks from the present, and its SQL has a fixed date. Use a period parameter."
                yield "verified", index, "note_fixed_date", message

    def _missing(self, label: str) -> str | None:
        if self._schema.named(label):
            return None
        parent, _, name = label.rpartition(".")
        if table := self._schema.named(parent):
            return f"There is no column {label!r}.{suggestion(name, table.table.column_names)}"
        tables = [self._catalog.label(table) for table in self._catalog.tables]
        hint = suggestion(parent, tables) or suggestion(label, tables)
        return f"There is no table{' or column' * bool(parent)} {label!r}.{hint}"

    def _invalid(self, sql: str) -> str | None:
        """That no role may run it is the policy's choice, and no error of the note."""
        verdict = self._clearance.check(sql)
        is_sound = (
            verdict.allowed
            or verdict.reason == "attribute_missing"
            or (verdict.withheld and verdict.outcome == "denied")
        )
        return None if is_sound else verdict.message
