"""Telling the model which join its draft lacks. Told only where a column is, a small model repeats its query."""

from collections.abc import Callable

from sqlglot import exp

from assistant.harness.repair.scopes import SelectScope, SelectSource, scopes
from assistant.harness.schema import JoinKey, Name, SchemaIndex
from policy.catalog import fold


def missing_joins(tree: exp.Expr, schema: SchemaIndex, name: Name, can_read: Callable[[Name], bool]) -> str:
    """The JOIN clauses that bring `name` into the SELECT that wants it. Empty unless the keys leave no choice."""
    scope = next((scope for scope in scopes(tree, schema) if _lacks(scope, name)), None)
    if scope is None:
        return ""
    sources = {source.table: source for source in scope.sources}
    if name.table in sources or len(sources) < len(scope.sources):
        return ""
    clauses = []
    for key in schema.path(sources, name.table) or ():
        parallel = sum(other.far == key.far for other in schema.keys(key.near))
        if parallel > 1 or not all(map(can_read, _columns(key))):
            return ""
        near = sources[key.near]
        far = sources[key.far] = SelectSource(scope.table_node(key.far), key.far, near.dialect)
        condition = exp.and_(*(near.column(left).eq(far.column(right)) for left, right in key.pairs))
        clauses.append(f"JOIN {far.node.sql(near.dialect)} ON {condition.sql(near.dialect)}")
    return " ".join(clauses)


def _lacks(scope: SelectScope, name: Name) -> bool:
    return any(fold(column.name) == fold(name.column or "") and not scope.holders(column) for column in scope.columns)


def _columns(key: JoinKey) -> list[Name]:
    return [Name(table, column) for pair in key.pairs for table, column in zip((key.near, key.far), pair, strict=True)]
