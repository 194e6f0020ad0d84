"""Spell out the fix for a name that stands in the wrong place. The nearest name in spelling would only mislead."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sqlglot import exp

from assistant.harness.context import Draft
from assistant.harness.repair.missing_joins import join_clauses
from assistant.harness.repair.scopes import SelectScope, SelectSource, parse, scopes
from assistant.harness.schema import Name, SchemaIndex
from assistant.harness.toolbox import Toolbox
from policy.catalog import fold


def explain_misplaced(tools: Toolbox, draft: Draft) -> Draft:
    """The error in words that say what to write. What they do not explain keeps its own error, after them."""
    if draft.refusal or not draft.verdict.unresolved or (tree := parse(draft, tools.schema)) is None:
        return draft
    selects = list(scopes(tree, tools.schema))
    if repeated := [sentence for scope in selects for sentence in _repeated_tables(scope)]:
        return replace(draft, error=" ".join(dict.fromkeys(repeated)))
    fixes = [fix for scope in selects for fix in _fixes(tools, scope)]
    explained = {(fold(column.table), fold(column.name)) for column, _ in fixes}
    is_all = all((fold(miss.qualifier or ""), fold(miss.name)) in explained for miss in draft.verdict.unresolved)
    sentences = dict.fromkeys(sentence for _, sentence in fixes)
    return replace(draft, error=" ".join([*sentences, *[draft.error] * (not is_all)]))


def whole_rows(tree: exp.Expr, schema: SchemaIndex) -> Iterator[str]:
    """Some engines take a table's name for a value, so `SELECT category` gives each row as one record."""
    for scope in scopes(tree, schema) if schema.catalog.rules.whole_row else ():
        for column in (output.unalias() for output in scope.select.selects):
            if not isinstance(column, exp.Column) or column.table or not _is_unknown(scope, column):
                continue
            for source in (source for source in scope.sources if source.alias == fold(column.name)):
                names = source.table.column_names
                label = next((name for name in names if Name(source.table, name).is_text), names[0])
                yield f"{column.name} is a table, not a column: use a column such as {_sql(source, label)}."


def _repeated_tables(scope: SelectScope) -> Iterator[str]:
    for alias, count in Counter(source.alias for source in scope.sources).items():
        if count > 1:
            yield f"The name {alias} stands twice in FROM and JOIN. Join each table once, or give each its own alias."


def _fixes(tools: Toolbox, scope: SelectScope) -> Iterator[tuple[exp.Column, str]]:
    sources = scope.sources
    aliases = {"", *(source.alias for source in sources)}
    for column in scope.columns:
        if column.is_star or fold(column.table) not in aliases or not _is_unknown(scope, column):
            continue
        join = column.find_ancestor(exp.Join, exp.Select)
        if isinstance(join, exp.Join) and (partner := _partner(column)):
            if sentence := _rejoined(tools, scope, join, {fold(column.table), fold(partner.table)}):
                yield column, sentence
            continue
        holders = [(source, name) for source in sources if (name := source.spelling(column.name))]
        if len(holders) == 1 and tools.can_read(Name(holders[0][0].table, holders[0][1])):
            yield column, f"Write {_sql(*holders[0])}, not {column.sql(tools.dialect)}."


def _rejoined(tools: Toolbox, scope: SelectScope, join: exp.Join, aliases: set[str]) -> str:
    """The joins along keys in place of one on a column that is not there. Empty unless the keys leave no choice."""
    sources, schema = scope.sources, tools.schema
    if not (position := next((place for place, source in enumerate(sources) if source.node is join.this), 0)):
        return ""
    target, earlier = sources[position], {source.table: source for source in sources[:position]}
    starts = [source.table for source in sources[:position] if source.alias in aliases] or list(earlier)
    path = schema.path(starts, target.table) or []
    first = max((place for place, key in enumerate(path) if key.near in earlier), default=0)
    if not path or any(key.far == source.table for key in path[first:-1] for source in sources):
        return ""
    near = next((source for source in sources if source.alias in aliases and source.table == path[first].near), None)
    near = near or earlier[path[first].near]
    ends = {near.table: near, target.table: target}
    if not (clauses := join_clauses(scope, path[first:], ends, tools.can_read, join.side)):
        return ""
    tables = f"{schema.label(Name(path[0].near))} and {schema.label(Name(target.table))}"
    cause = "have no key in common" if len(path) > 1 else "are not joined by those columns"
    return f"{tables} {cause}. Replace that join with: {clauses}."


def _partner(column: exp.Column) -> exp.Column | None:
    """The column that it is equated with."""
    sides: Iterable[exp.Expr] = column.parent.iter_expressions() if isinstance(column.parent, exp.EQ) else ()
    return next((side for side in sides if side is not column and isinstance(side, exp.Column)), None)


def _is_unknown(scope: SelectScope, column: exp.Column) -> bool:
    return not (scope.holders(column) or scope.is_derived(column) or scope.may_be_alias(column))


def _sql(source: SelectSource, column: str) -> str:
    return source.column(column).sql(source.dialect)
