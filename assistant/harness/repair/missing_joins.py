"""Telling the model which join its draft lacks. Told only where a column is, a small model repeats its query."""

from collections.abc import Callable, Container, Iterator, Sequence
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
    return join_clauses(scope, schema.path(sources, name.table) or (), sources, can_read)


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
                path = tools.schema.path(sources, name.table) if is_plain else None
                joins = join_clauses(scope, path or (), sources, tools.can_read)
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


def join_clauses(
    scope: SelectScope,
    path: Sequence[JoinKey],
    sources: dict[Table, SelectSource],
    can_read: Callable[[Name], bool],
    side: str = "",
) -> str:
    """Along `path`, under the aliases in `sources`, which gains the other tables. Empty if the keys leave a choice."""
    for key in path:
        parallel = sum(other.far == key.far for other in scope.schema.keys(key.near))
        if parallel > 1 or not all(map(can_read, _columns(key))):
            return ""
    clauses = []
    for key in path:
        near = sources[key.near]
        far = sources.setdefault(key.far, SelectSource(scope.table_node(key.far), key.far, near.dialect))
        condition = exp.and_(*(near.column(left).eq(far.column(right)) for left, right in key.pairs))
        clauses.append(f"{side} JOIN {far.node.sql(near.dialect)} ON {condition.sql(near.dialect)}".strip())
    return " ".join(clauses)


def _lacks(scope: SelectScope, name: Name) -> bool:
    return any(fold(column.name) == fold(name.column or "") and not scope.holders(column) for column in scope.columns)


def _columns(key: JoinKey) -> list[Name]:
    return [Name(table, column) for pair in key.pairs for table, column in zip((key.near, key.far), pair, strict=True)]
