"""Repair the letter case, accents, quoting and qualification of names, where just one thing can be meant."""

from sqlglot import exp

from assistant.harness.repair.scopes import SelectScope, SelectSource, conjuncts, scopes
from assistant.harness.repair.spelling import is_respelling, plain
from assistant.harness.schema import SchemaIndex
from policy import Verdict
from policy.catalog import fold
from policy.dialects import DIALECTS
from policy.sql.table_nodes import written_schema


def repair_names(tree: exp.Expr, verdict: Verdict, schema: SchemaIndex, said: str) -> None:
    """Repairs `tree` in place. `said` is all that the caller has said."""
    unresolved = {fold(miss.name) for miss in verdict.unresolved}
    like_no_name = {fold(miss.name) for miss in verdict.unresolved if not (miss.nearest or miss.ambiguous)}
    selects = list(scopes(tree, schema))
    for scope in selects:
        for node in scope.tables:
            if fold(node.name) in unresolved:
                _repair_table(scope, node)
    for scope in selects:
        for column in scope.columns:
            if not unresolved & {fold(column.name), fold(column.table)} or scope.may_be_alias(column):
                continue
            if holders := _holders(scope, column):
                if len(holders) == 1 or _are_equated(scope, holders):
                    column.replace(holders[0][0].column(holders[0][1]))
            elif fold(column.name) in like_no_name and fold(column.name) in fold(said) and _is_text(scope, column):
                column.replace(exp.Literal.string(column.name))


def _repair_table(scope: SelectScope, node: exp.Table) -> None:
    catalog = scope.schema.catalog
    named = [table for table in catalog.tables if is_respelling(node.name, table.name)]
    in_schema = [table for table in named if is_respelling(written_schema(node, catalog), table.schema)]
    meant = in_schema if in_schema or node.db else named
    if len(meant) == 1 and (DIALECTS[catalog.dialect].has_catalogs or not node.catalog):
        written = scope.table_node(meant[0])
        for part in ("this", "db", "catalog"):
            node.set(part, written.args.get(part))


def _holders(scope: SelectScope, column: exp.Column) -> list[tuple[SelectSource, str]]:
    """Each source and spelling that the column could mean, in the nearest SELECT that has any."""
    if scope.is_derived(column) or column.db:
        return []
    sources = scope.sources
    if column.table:  # by its alias, or else by its table's own name
        aliased = [source for source in sources if is_respelling(column.table, source.alias)]
        sources = aliased or [source for source in sources if is_respelling(column.table, source.table.name)]
        if not aliased and _is_alias_further_out(scope, column.table):
            sources = []
    found = [
        (source, name)
        for source in sources
        for name in (("*",) if column.is_star else source.table.column_names)
        if is_respelling(column.name, name)
    ]
    return found if found or (column.table and sources) or not scope.outer else _holders(scope.outer, column)


def _is_alias_further_out(scope: SelectScope, qualifier: str) -> bool:
    outer = scope.outer
    return outer is not None and (
        any(plain(node.alias_or_name) == plain(qualifier) for node in outer.nodes)
        or _is_alias_further_out(outer, qualifier)
    )


def _are_equated(scope: SelectScope, holders: list[tuple[SelectSource, str]]) -> bool:
    """Whether an inner join makes the two holders of an ambiguous name equal, so that either will do."""
    wanted = {(source.alias, fold(name)) for source, name in holders}
    if (
        len(holders) != 2
        or len(wanted) != 2
        or any(join.side or join.kind not in ("", "INNER") for join in scope.joins)
    ):
        return False
    parts = (part for join in scope.joins for part in conjuncts(join.args.get("on")))
    equated = ((part.left, part.right) for part in parts if isinstance(part, exp.EQ))
    return any(
        wanted == {(fold(side.table), fold(side.name)) for side in sides if isinstance(side, exp.Column)}
        for sides in equated
    )


def _is_text(scope: SelectScope, column: exp.Column) -> bool:
    """Whether it is in double quotes and is matched against a column of text: a habit from SQLite and MySQL."""
    parent = column.parent
    if (
        column.table
        or not column.this.quoted
        or not isinstance(parent, exp.EQ | exp.NEQ | exp.In | exp.Like | exp.ILike)
    ):
        return False
    name = scope.name_of(parent.this) if isinstance(parent.this, exp.Column) else None
    return name is not None and name.is_text and not scope.is_derived(column)
