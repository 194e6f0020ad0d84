"""What stands in FROM: tables, CTEs and subqueries, each with a label that no other there has."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from sqlglot import exp

from assistant.explanation.phrases import name_words, quoted
from assistant.explanation.scope import Scope, Source, has_only
from policy.sql.syntax.nodes import Compound, DottedName, Stars
from policy.sql.table_nodes import written_schema

Describe = Callable[[exp.Expr, Scope], str]


def read_sources(nodes: Sequence[exp.Expr], scope: Scope, describe: Describe) -> tuple[Source, ...]:
    """`scope` is the SELECT's own, still without sources."""
    sources: list[Source] = []
    for node in nodes:
        sees_earlier = sources and scope.catalog.rules.is_always_lateral
        sources.append(_source(node, replace(scope, sources=tuple(sources)) if sees_earlier else scope, describe))
    uses = Counter(source.label for source in sources)
    return tuple(
        replace(source, label=f"{source.label} {_step_name(source.alias)}") if uses[source.label] > 1 else source
        for source in sources
    )


def step_label(identifier: exp.Expr) -> str:
    """In quotes, since the query made the name up."""
    return _step_name(identifier.name)


def output_name(output: exp.Expr) -> exp.Expr | None:
    if isinstance(output, exp.Alias):
        alias: exp.Expr = output.args["alias"]
        return alias
    return output.expressions[-1] if isinstance(output, DottedName) else None


def output_keys(query: exp.Expr, scope: Scope) -> frozenset[str] | None:
    """None where they cannot be told from its select list."""
    while isinstance(query, Compound | exp.Subquery):
        query = query.expressions[0] if isinstance(query, Compound) else query.this
    if not isinstance(query, exp.Select) or any(isinstance(output, Stars) for output in query.expressions):
        return None
    names = [output_name(output) for output in query.expressions]
    return frozenset(scope.key(name) for name in names if name) if all(names) else None


def _step_name(name: str) -> str:
    return quoted(name_words(name).strip('"'), '"')


def _source(node: exp.Expr, scope: Scope, describe: Describe) -> Source:
    alias = node.args.get("alias")
    name = alias.this if alias else node.this
    key = scope.key(name) if isinstance(name, exp.Identifier) else ""
    if not (alias and alias.args.get("columns")):
        if isinstance(node, exp.Subquery) and has_only(node, "this", "alias"):
            label = step_label(name) if key else "the subquery"
            definition = f"{label} ({describe(node.this, scope)})" if key else f"({describe(node.this, scope)})"
            return Source(label, key, output_keys(node.this, scope), definition=definition)
        is_named = isinstance(node, exp.Table) and isinstance(node.this, exp.Identifier)
        if is_named and isinstance(node, exp.Table) and has_only(node, "this", "db", "catalog", "alias"):
            return _named(node, key, scope)
    return Source(step_label(name) if key else scope.sql(node), key, None, definition=scope.sql(node))


def _named(node: exp.Table, alias: str, scope: Scope) -> Source:
    catalog = scope.catalog
    if not node.db and scope.key(node.this) in scope.ctes:
        return Source(step_label(node.this), alias, scope.ctes[scope.key(node.this)])
    tables = catalog.tables_like(node.name, written_schema(node, catalog))
    if len(tables) != 1:
        return Source(scope.sql(node), alias, None)
    table = tables[0]
    has_namesake = table.schema != catalog.schema and any(
        catalog.tables_like(table.name, schema) for schema in catalog.schemas - {table.schema}
    )
    label = f"{name_words(table.schema)} {name_words(table.name)}" if has_namesake else name_words(table.name)
    return Source(label, alias, frozenset(map(catalog.rules.column_key, table.column_names)), table)
