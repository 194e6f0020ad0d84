"""The tables of each SELECT in a draft. A loose reading that serves repairs; permissions rest on the guard's own."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import sqlglot
from sqlglot import exp

from assistant.harness.context import Draft
from assistant.harness.prompting.formats import needs_quotes
from assistant.harness.schema import Name, SchemaIndex
from policy import Table
from policy.catalog import fold
from policy.sql.table_nodes import short_name, written_schema


def parse(draft: Draft, schema: SchemaIndex) -> exp.Expr | None:
    """The draft's tree, if it can be printed again. Only what the guard could read is parsed, so its limits hold."""
    tree = _parsed(draft.verdict.query, schema.catalog.dialect) if draft.verdict.query else None
    return tree and tree.copy()


@lru_cache(32)  # several stages read each draft
def _parsed(query: str, dialect: str) -> exp.Expr | None:
    try:
        tree = sqlglot.parse_one(query, dialect)
        tree.sql(dialect, unsupported_level=sqlglot.ErrorLevel.IGNORE)
    except Exception:  # on a call with odd arguments, sqlglot raises more than its own errors
        return None
    return tree


@dataclass(frozen=True)
class SelectSource:
    node: exp.Table
    table: Table
    dialect: str

    @property
    def alias(self) -> str:
        return fold(self.node.alias_or_name)

    def column(self, name: str) -> exp.Column:
        qualifier = self.node.args["alias"].this if self.node.alias else self.node.this
        return exp.Column(this=exp.Star() if name == "*" else _identifier(name, self.dialect), table=qualifier.copy())

    def spelling(self, name: str) -> str | None:
        column = self.table.column(name) or next(iter(self.table.columns_like(name)), None)
        return column.name if column else None


@dataclass(frozen=True)
class SelectScope:
    select: exp.Select
    schema: SchemaIndex

    @property
    def joins(self) -> list[exp.Join]:
        return list(self.select.args.get("joins") or [])

    @property
    def nodes(self) -> list[exp.Expr]:
        """What stands in FROM and in each JOIN."""
        return [clause.this for clause in [self.select.args.get("from_"), *self.joins] if clause]

    @property
    def outer(self) -> "SelectScope | None":
        select = self.select.parent_select
        return SelectScope(select, self.schema) if select else None

    @property
    def tables(self) -> list[exp.Table]:
        """The nodes that should name a table of the catalog."""
        return [node for node in self.nodes if isinstance(node, exp.Table) and _cte_of(node) is None]

    @property
    def sources(self) -> list[SelectSource]:
        """Those that do."""
        catalog = self.schema.catalog
        return [
            SelectSource(node, table, catalog.dialect)
            for node in self.tables
            for table in _spelled(catalog.tables_like(node.name, written_schema(node, catalog)), node.name)
        ]

    @property
    def columns(self) -> list[exp.Column]:
        return [column for column in self.select.find_all(exp.Column) if column.parent_select is self.select]

    @property
    def conditions(self) -> list[exp.Expr]:
        """The parts of WHERE and of each ON that must each hold."""
        where = self.select.args.get("where")
        clauses = [where and where.this, *(join.args.get("on") for join in self.joins)]
        return [part for clause in clauses for part in conjuncts(clause)]

    @property
    def groups(self) -> list[exp.Expr]:
        """What it groups by, with positions, aliases and ALL spelled out."""
        group, outputs = self.select.args.get("group"), self.select.selects
        if group is None:
            return []
        if group.args.get("all"):
            return [output.unalias() for output in outputs if not output.find(exp.AggFunc)]
        named = {fold(output.alias): output.unalias() for output in outputs if output.alias}
        named |= {str(position): output.unalias() for position, output in enumerate(outputs, 1)}

        def is_label(key: exp.Expr) -> bool:
            return key.is_int or (isinstance(key, exp.Column) and not key.table and not self.holders(key))

        return [named.get(fold(key.name), key) if is_label(key) else key for key in group.expressions]

    def rows(self) -> exp.Select:
        """A new query of the rows that it reads, before any grouping."""
        select, query = self.select, exp.select("1")
        for clause in ("from_", "where"):
            query.set(clause, select.args.get(clause) and select.args[clause].copy())
        query.set("joins", [join.copy() for join in self.joins])
        return with_ctes(query, select)

    def definition(self, column: exp.Column) -> "tuple[SelectScope, exp.Expr] | None":
        """The output of a subquery or a CTE that `column` is."""
        for node in self.nodes:
            query = _cte_of(node) if isinstance(node, exp.Table) else node
            is_plain = isinstance(query, exp.CTE | exp.Subquery) and not query.alias_column_names
            if (
                is_plain
                and query
                and isinstance(query.this, exp.Select)
                and fold(column.table) in ("", fold(node.alias_or_name))
            ):
                for output in query.this.selects:
                    if fold(output.alias_or_name) == fold(column.name):
                        return SelectScope(query.this, self.schema), output
        return None

    def holders(self, column: exp.Column) -> list[SelectSource]:
        """The sources that `column` could belong to, here or else further out."""
        if self.is_derived(column):
            return []
        found = [
            source
            for source in self.sources
            if fold(column.table) in ("", source.alias) and (column.is_star or source.spelling(column.name))
        ]
        return found or (self.outer.holders(column) if self.outer else [])

    def is_derived(self, column: exp.Column) -> bool:
        """Whether `column` may belong to something in FROM of which the catalog says nothing, such as a CTE."""
        for node in self.nodes:
            if fold(column.table) not in ("", fold(node.alias_or_name)):
                continue
            query = _cte_of(node) if isinstance(node, exp.Table) else node
            if node.alias_column_names or not isinstance(query, exp.CTE | exp.Subquery | None):
                return True
            if query is not None:
                outputs = query.alias_column_names or query.named_selects
                if column.table or {fold(column.name), "*"} & set(map(fold, outputs)):
                    return True
        return False

    def may_be_alias(self, column: exp.Column) -> bool:
        """Whether an output has its name, in a clause where engines may take it for that output."""
        clause = column.find_ancestor(exp.AggFunc, exp.Group, exp.Having, exp.Order, exp.Qualify, exp.Select)
        is_named = any(fold(output.alias) == fold(column.name) for output in self.select.selects)
        return is_named and not column.table and not isinstance(clause, exp.AggFunc | exp.Select)

    def name_of(self, column: exp.Column) -> Name | None:
        holders = self.holders(column)
        return Name(holders[0].table, holders[0].spelling(column.name)) if len(holders) == 1 else None

    def table_node(self, table: Table) -> exp.Table:
        catalog = self.schema.catalog
        parts = [_identifier(part, catalog.dialect) for part in short_name(table, catalog)]
        return exp.Table(**dict(zip(("this", "db", "catalog"), reversed(parts), strict=False)))


def scopes(tree: exp.Expr, schema: SchemaIndex) -> Iterator[SelectScope]:
    return (SelectScope(select, schema) for select in list(tree.find_all(exp.Select)))


def conjuncts(condition: exp.Expr | None) -> Iterator[exp.Expr]:
    """The parts of a condition that must each hold."""
    if condition and isinstance(condition := condition.unnest(), exp.And):
        yield from conjuncts(condition.left)
        yield from conjuncts(condition.right)
    elif condition:
        yield condition


def with_ctes(query: exp.Select, part: exp.Query) -> exp.Select:
    """`query`, which is made from a `part` of a draft, with the CTEs that are in reach there."""
    clauses = [node.args["with_"] for node in [*_ancestors(part), part] if node.args.get("with_")]
    if clauses:
        ctes = {fold(cte.alias): cte.copy() for clause in clauses for cte in clause.expressions}
        query.set("with_", exp.With(expressions=list(ctes.values()), recursive=any(c.recursive for c in clauses)))
    return query


def _ancestors(node: exp.Expr) -> list[exp.Expr]:
    """The outermost first."""
    return [*_ancestors(node.parent), node.parent] if node.parent else []


def _spelled(tables: tuple[Table, ...], name: str) -> list[Table]:
    """Of tables that differ in letter case alone, the one that is written."""
    return [table for table in tables if len(tables) == 1 or table.name == name]


def _identifier(name: str, dialect: str) -> exp.Identifier:
    return exp.to_identifier(name, quoted=needs_quotes(name, dialect))


def _cte_of(node: exp.Table) -> exp.CTE | None:
    query = None if node.db else node.find_ancestor(exp.Query)
    while query:
        if found := [cte for cte in query.ctes if fold(cte.alias) == fold(node.name)]:
            return found[0]
        query = query.find_ancestor(exp.Query)
    return None
