"""One way to write each query, so that a small model learns what to read and not how people spell it.

Every column is written `table.column`: the harness's grammar can then hold each column to its table. A table has an
alias only where two copies of it are in reach, and inner joins start from the table that the query names first.
"""

from collections.abc import Iterator
from itertools import count

import sqlglot
from sqlglot import exp

from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.repair.scopes import SelectScope, SelectSource, scopes
from policy.dialects import DIALECTS


def normal_forms(sql: str, writer: SchemaWriter) -> list[str]:
    """The normal form, then forms nearer to `sql`, since the order of joins or a grouping can change a result.

    Names are read loosely here, so a caller compares the results of a form and of `sql` before trusting it.
    """
    dialect = writer.schema.catalog.dialect
    tree = sqlglot.parse_one(sql, dialect)
    _rename(tree, writer)
    for ordered in tree.find_all(exp.Ordered):
        ordered.set("desc", ordered.args.get("desc") or None)
    for join in tree.find_all(exp.Join):
        if join.kind in ("INNER", "OUTER"):
            join.set("kind", None)
    forms = [tree.sql(dialect, comments=False)]
    for rewrite in _reorder_joins, _complete_grouping:
        for scope in scopes(tree, writer.schema):
            rewrite(scope)
        forms.append(tree.sql(dialect, comments=False))
    return list(dict.fromkeys(reversed(forms)))


def _rename(tree: exp.Expr, writer: SchemaWriter) -> None:
    def spelled(name: str) -> exp.Identifier:
        return exp.parse_identifier(writer.identifier(name), writer.schema.catalog.dialect)

    selects = list(scopes(tree, writer.schema))
    sources = [source for scope in selects for source in scope.sources]
    held = [(column, _holder(scope, column)) for scope in selects for column in scope.columns]
    doubled = {id(source.node) for scope in selects for source in _doubled(scope)}
    numbers = count(1)
    aliases = {
        id(source.node): exp.to_identifier(f"T{next(numbers)}") for source in sources if id(source.node) in doubled
    }
    for column, source in held:
        if source:
            column.set("table", aliases.get(id(source.node), spelled(source.table.name)).copy())
            column.set("db", None)
            if name := source.spelling(column.name):
                column.set("this", spelled(name))
        elif _is_text(column, writer):
            column.replace(exp.Literal.string(column.name))
    for source in sources:
        alias = aliases.get(id(source.node))
        source.node.set("this", spelled(source.table.name))
        source.node.set("alias", alias and exp.TableAlias(this=alias))


def _holder(scope: SelectScope, column: exp.Column) -> SelectSource | None:
    """The table that a column belongs to. None for an output's alias, and for what only the engine can tell."""
    outputs = {selected.alias.casefold() for selected in scope.select.selects}
    names_an_output = column.name.casefold() in outputs and isinstance(column.parent, exp.Ordered)
    if not column.table and (names_an_output or len(scope.sources) < len(scope.nodes)):
        return None
    holders = scope.holders(column)
    return holders[0] if len(holders) == 1 else None


def _doubled(scope: SelectScope) -> list[SelectSource]:
    """The sources that their table's name would not tell apart: in a self-join, or in a correlated subquery."""
    reached = (_holder(SelectScope(at, scope.schema), column) for column, at in _columns_under(scope.select))
    outer = [source for source in reached if source and source.node.parent_select is not scope.select]
    outer = [source for source in outer if not any(node is source.node for node in scope.select.find_all(exp.Table))]
    near = [*scope.sources, *outer]
    return [
        source for source in near if any(source.table == twin.table and source.node is not twin.node for twin in near)
    ]


def _columns_under(select: exp.Select) -> Iterator[tuple[exp.Column, exp.Select]]:
    return ((column, column.parent_select or select) for column in select.find_all(exp.Column))


def _is_text(column: exp.Column, writer: SchemaWriter) -> bool:
    """SQLite reads a name in double quotes that matches nothing as text."""
    aliases = {alias.alias.casefold() for alias in column.root().find_all(exp.Alias)}
    quoted = isinstance(column.this, exp.Identifier) and column.this.quoted and not column.table
    may_be_text = DIALECTS[writer.schema.catalog.dialect].double_quotes == "name or else string"
    return may_be_text and quoted and column.name.casefold() not in aliases


def _reorder_joins(scope: SelectScope) -> None:
    """Where inner joins link the tables by equal columns: each table comes after one that it is linked to."""
    select, joins = scope.select, scope.joins
    plain = all(not (join.side or join.kind or join.method or join.args.get("using")) for join in joins)
    if not joins or not plain or any(isinstance(selected, exp.Star) for selected in select.selects):
        return
    left = {node.alias_or_name: node for node in scope.nodes}
    conditions = (join.args.get("on") or exp.true() for join in joins)
    links = [part for on in conditions for part in (on.flatten() if isinstance(on, exp.And) else [on])]
    links = [link for link in links if link != exp.true()]
    if not all(isinstance(link, exp.EQ) and len(_ends(link) & left.keys()) == 2 for link in links):
        return
    clauses = filter(None, [*select.selects, select.args.get("group")])
    named = (column.table for clause in clauses for column in clause.find_all(exp.Column, bfs=False))
    start = next(name for name in (*named, *left) if name in left)
    first, placed, ordered = left.pop(start), {start}, []
    while left:
        onto = {name: [link for link in links if _ends(link) - placed == {name}] for name in left}
        name = next((name for name in left if onto[name]), None)
        if name is None:
            return
        sides = (sorted([link.this, link.expression], key=lambda side: side.table == name) for link in onto[name])
        ordered.append(exp.Join(this=left.pop(name).copy(), on=exp.and_(*(near.eq(far) for near, far in sides))))
        placed.add(name)
    select.set("from_", exp.From(this=first))
    select.set("joins", ordered)


def _ends(link: exp.Expr) -> set[str]:
    return {side.table for side in (link.this, link.expression) if isinstance(side, exp.Column)}


def _complete_grouping(scope: SelectScope) -> None:
    """Group by every column that is shown or sorted by. Only SQLite does without."""
    if group := scope.select.args.get("group"):
        order = scope.select.args.get("order")
        for column in [*scope.select.selects, *(ordered.this for ordered in (order.expressions if order else []))]:
            is_qualified = isinstance(column, exp.Column) and column.table and not column.is_star
            if is_qualified and column not in group.expressions:
                group.append("expressions", column.copy())
