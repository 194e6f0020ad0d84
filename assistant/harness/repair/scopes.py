"""The tables of each SELECT in a draft. A loose reading that serves repairs; permissions rest on the guard's own."""

from collections.abc import Iterator
from dataclasses import dataclass

import sqlglot
from sqlglot import exp

from assistant.harness.context import Draft
from assistant.harness.prompting.formats import needs_quotes
from assistant.harness.schema import Name, SchemaIndex
from policy import Table
from policy.catalog import fold
from policy.sql.table_nodes import short_name, written_schema


def parse(draft: Draft, schema: SchemaIndex) -> exp.Expr | None:
    """The draft's tree. Only what the guard could read is parsed, so its limits hold here too."""
    try:
        return sqlglot.parse_one(draft.verdict.query, schema.catalog.dialect) if draft.verdict.query else None
    except Exception:  # on a call with odd arguments, sqlglot raises more than its own errors
        return None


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
