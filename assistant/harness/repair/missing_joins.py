"""Telling the model which join its draft lacks. Told only where a column is, a small model repeats its query."""

from collections.abc import Callable, Container, Iterator
from dataclasses import replace

from sqlglot import exp

from assistant.harness.context import Draft, QuestionState, refusal_of
from assistant.harness.repair.scopes import SelectScope, SelectSource, parse, scopes
from assistant.harness.schema import JoinKey, Name, SchemaIndex
from policy import Table
from policy.catalog import fold


def missing_joins(tree: exp.Expr, schema: SchemaIndex, name: Name, can_read: Callable[[Name], bool]) -> str:
    """The JOIN clauses that bring `name` into the SELECT that wants it. Empty unless the keys leave no choice."""
    scope = next((scope for scope in scopes(tree, schema) if _lacks(scope, name)), None)
    if scope is None:
        return ""
    sources = {source.table: source for source in scope.sources}
    if name.table in sources or len(sources) < len(scope.sources):
        return ""
    return _joins_to(name.table, scope, sources, can_read)


def locate_tables(state: QuestionState, draft: Draft) -> Draft:
    """For columns of a table that is not in FROM. If one is withheld, a repair could only find a substitute."""
    tools = state.tools
    missed = {fold(miss.name) for miss in draft.verdict.unresolved if miss.kind == "table"}
    if not missed or (tree := parse(draft, tools.schema)) is None:
        return draft
    sentences = []
    for scope in scopes(tree, tools.schema):
        sources = {source.table: source for source in scope.sources}
        is_plain = len(sources) == len(scope.sources)
        for name in _unjoined(scope, missed):
            if not tools.can_read(name):
                return replace(draft, refusal=draft.refusal or refusal_of(state, name))
            if name.table not in sources:
                joins = _joins_to(name.table, scope, sources, tools.can_read) if is_plain else ""
                sentences += [
                    f"{tools.schema.label(Name(name.table))} is not in FROM.",
                    *[f"Add {joins}."] * bool(joins),
                ]
    known = {fold(table.name) for table in tools.schema.catalog.tables}
    absent = [f"There is no table {name!r}." for name in sorted(missed - known)]
    return replace(draft, error=" ".join(dict.fromkeys([*absent, *sentences]))) if sentences else draft


def _unjoined(scope: SelectScope, missed: Container[str]) -> Iterator[Name]:
    for column in scope.columns:
        if fold(column.table) in missed and not (scope.holders(column) or scope.is_derived(column)):
            tables = [table for table in scope.schema.catalog.tables if fold(table.name) == fold(column.table)]
            if len(tables) == 1:
                yield from (Name(tables[0], found.name) for found in tables[0].columns_like(column.name))


def _joins_to(
    table: Table, scope: SelectScope, sources: dict[Table, SelectSource], can_read: Callable[[Name], bool]
) -> str:
    """`sources` gains the tables that they bring in."""
    clauses, joined = [], dict(sources)
    for key in scope.schema.path(sources, table) or ():
        parallel = sum(other.far == key.far for other in scope.schema.keys(key.near))
        if parallel > 1 or not all(map(can_read, _columns(key))):
            return ""
        near = joined[key.near]
        far = joined[key.far] = SelectSource(scope.table_node(key.far), key.far, near.dialect)
        condition = exp.and_(*(near.column(left).eq(far.column(right)) for left, right in key.pairs))
        clauses.append(f"JOIN {far.node.sql(near.dialect)} ON {condition.sql(near.dialect)}")
    sources.update(joined)
    return " ".join(clauses)


def _lacks(scope: SelectScope, name: Name) -> bool:
    return any(fold(column.name) == fold(name.column or "") and not scope.holders(column) for column in scope.columns)


def _columns(key: JoinKey) -> list[Name]:
    return [Name(table, column) for pair in key.pairs for table, column in zip((key.near, key.far), pair, strict=True)]
