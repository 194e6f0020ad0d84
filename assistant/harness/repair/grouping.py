"""Find the columns of an aggregate query that SQLite would take from an arbitrary row. Other engines refuse them."""

from collections.abc import Iterator
from dataclasses import dataclass

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from assistant.harness.repair.scopes import SelectScope, conjuncts
from assistant.harness.toolbox import Toolbox
from policy import Catalog

_MOST_PROBES = 12
_AGGREGATES = {"total", "json_group_array", "json_group_object", "jsonb_group_array", "jsonb_group_object"}


async def varying_column(tools: Toolbox, tree: exp.Expr) -> str | None:
    """The first bare column that is not seen to have one value in each group, among the rows that the caller reads."""
    for position, (select, column) in enumerate(dict.fromkeys(bare_columns(tree, tools.schema.catalog))):
        if position == _MOST_PROBES or await tools.finds(_varies(tools, select, column)) is not False:
            return f"{column.table}.{column.name}"
    return None


def _varies(tools: Toolbox, select: exp.Select, column: exp.Column) -> exp.Select:
    values = exp.Count(this=exp.Distinct(expressions=[column.copy()])) + exp.Max(this=column.is_(exp.Null()))
    rows = SelectScope(select, tools.schema).rows()
    return rows.select(exp.Count(this=exp.Star())).group_by(*(key.copy() for key in _groups(select))).having(values > 1)


def bare_columns(tree: exp.Expr, catalog: Catalog) -> Iterator[tuple[exp.Select, exp.Column]]:
    """Those that no key fixes. One beside a single min or max is taken from that row, and so is sound."""
    if not any(isinstance(node, exp.Group) or _is_aggregate(node) for node in tree.walk()):
        return
    for scope in _qualified(tree, catalog):
        select = scope.expression
        if not isinstance(select, exp.Select) or not ((aggregates := _aggregates(select)) or _groups(select)):
            continue
        if len({call for call in aggregates if isinstance(call, exp.Min | exp.Max)}) == 1:
            continue
        dependencies = _Dependencies(scope, catalog, set(_groups(select)))
        dependencies.propagate()
        shown = [] if isinstance(select.parent, exp.Exists) else select.selects
        for clause in [*shown, select.args.get("having"), select.args.get("group") and select.args.get("order")]:
            yield from ((select, column) for column in (dependencies.varying(clause) if clause else ()))


def _qualified(tree: exp.Expr, catalog: Catalog) -> list[Scope]:
    """With stars, aliases, positions and USING spelled out, and each column given its table."""
    tables = (table for node in tree.find_all(exp.Table) for table in catalog.tables_like(node.name))
    columns: dict[str, object] = {
        _quoted(table.name): dict.fromkeys(map(_quoted, table.column_names), "unknown") for table in tables
    }
    for call in tree.find_all(exp.Coalesce):
        call.meta["written"] = True
    try:
        tree = qualify(tree, dialect="sqlite", schema=columns, validate_qualify_columns=False)
        if not any(join.side in ("RIGHT", "FULL") for join in tree.find_all(exp.Join)):
            for call in list(tree.find_all(exp.Coalesce)):
                if "written" not in call.meta:  # a column of USING, which is that of the left table
                    call.replace(call.this)
        for parens in list(tree.find_all(exp.Paren)):
            parens.replace(parens.this)
        return traverse_scope(tree)
    except SqlglotError:
        return []


@dataclass
class _Dependencies:
    """Functional dependencies, as MySQL finds them: the expressions that have one value in a group."""

    scope: Scope
    catalog: Catalog
    known: set[exp.Expr]

    def propagate(self) -> None:
        size = -1
        while size < len(self.known):
            size = len(self.known)
            self.known.update(list(self._by_equality()))
            self.known.update(list(self._by_key()))

    def varying(self, node: exp.Expr, shadowed: frozenset[str] = frozenset()) -> Iterator[exp.Column]:
        """The columns in `node` that vary within a group, outside any aggregate."""
        if node in self.known or _is_aggregate(node) or (isinstance(node, exp.Filter) and _is_aggregate(node.this)):
            return
        if isinstance(node, exp.Column):
            if node.table in self.scope.selected_sources and node.table not in shadowed:
                yield node
            return
        if isinstance(node, exp.Select):
            shadowed |= {clause.this.alias_or_name for clause in [node.args.get("from_"), *_joins(node)] if clause}
        for child in node.iter_expressions():
            yield from self.varying(child, shadowed)

    def is_constant(self, node: exp.Expr) -> bool:
        return next(self.varying(node), None) is None

    def _by_equality(self) -> Iterator[exp.Expr]:
        select = self.scope.expression
        where = select.args.get("where")
        conditions = [(where and where.this, "")]
        for join in _joins(select):
            on, joined = join.args.get("on"), join.this.alias_or_name
            if not join.side:
                conditions.append((on, ""))
            elif join.side == "LEFT" and on and all(column.table == joined for column in self.varying(on)):
                conditions.append((on, joined))  # which fixes columns of the joined table alone
        for condition, only in conditions:
            for part in conjuncts(condition):
                if isinstance(part, exp.EQ):
                    for column, other in (part.left, part.right), (part.right, part.left):
                        if isinstance(column, exp.Column) and only in ("", column.table) and self.is_constant(other):
                            yield column

    def _by_key(self) -> Iterator[exp.Expr]:
        for alias, (_, source) in self.scope.selected_sources.items():
            qualifiers = (alias, "") if len(self.scope.selected_sources) == 1 else (alias,)  # `rowid` gets none
            given = {node.name for node in self.known if isinstance(node, exp.Column) and node.table in qualifiers}
            names = self._of_query(source, given) if isinstance(source, Scope) else self._of_table(source, given)
            yield from (exp.column(name, alias, quoted=True) for name in names)

    def _of_table(self, node: exp.Expr, given: set[str]) -> list[str]:
        return [
            _lower(name)
            for table in self.catalog.tables_like(node.name)
            if "rowid" in given or (table.primary_key and given.issuperset(map(_lower, table.primary_key)))
            for name in table.column_names
        ]

    def _of_query(self, scope: Scope, given: set[str]) -> list[str]:
        select = scope.expression
        if not isinstance(select, exp.Select):
            return []
        outputs = {output.alias_or_name: output.unalias() for output in select.selects}
        inner = _Dependencies(scope, self.catalog, {outputs[name] for name in given & outputs.keys()})
        inner.propagate()
        if (_aggregates(select) or _groups(select)) and all(map(inner.is_constant, _groups(select))):
            return list(outputs)
        return [
            name
            for name, output in outputs.items()
            if inner.is_constant(output)
            and not any(isinstance(node, exp.Window) or _is_aggregate(node) for node in output.walk())
        ]


def _aggregates(select: exp.Select) -> list[exp.Expr]:
    return [node for node in select.walk() if _is_aggregate(node) and node.parent_select is select]


def _is_aggregate(node: exp.Expr) -> bool:
    """Not a window function, nor the min or max of several arguments."""
    call = node.parent if isinstance(node.parent, exp.Filter) else node
    if isinstance(call.parent, exp.Window) and call.arg_key == "this":
        return False
    if isinstance(node, exp.Min | exp.Max):
        return not node.expressions
    named = isinstance(node, exp.Anonymous) and node.name.lower() in _AGGREGATES
    return named or isinstance(node, exp.AggFunc | exp.JSONArrayAgg | exp.JSONObjectAgg)


def _groups(select: exp.Select) -> list[exp.Expr]:
    group = select.args.get("group")
    return list(group.expressions) if group else []


def _joins(select: exp.Expr) -> list[exp.Join]:
    return list(select.args.get("joins") or [])


def _lower(name: str) -> str:
    """SQLite ignores the case of ASCII letters alone."""
    return name.encode().lower().decode()


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("sqlite")
