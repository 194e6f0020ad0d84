"""SQL that the policy or the schema holds: row filters, masks and views. It is read with the policy's authority."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from sqlglot import exp

from policy.catalog import Catalog, Table
from policy.errors import PolicyError
from policy.sql.check import describe
from policy.sql.limits import Refusal, too_deep
from policy.sql.resolve import queries, slots
from policy.sql.resolve.resolver import Resolver
from policy.sql.resolve.scope import FromSource, Read, Relation, Scope, SourceColumn
from policy.sql.resolve.slots import AttributeSlot
from policy.sql.syntax.parse import parse_expression, parse_query
from policy.sql.syntax.printer import Printer

_Result = TypeVar("_Result")


@dataclass(frozen=True)
class SqlFragment:
    """A row filter or a mask of one table."""

    text: str
    table: Table
    catalog: Catalog
    reads: frozenset[Read]
    attributes: frozenset[str]
    slots: Mapping[int, AttributeSlot] = field(compare=False)

    def bind(self, attributes: Mapping[str, Any]) -> exp.Expr:
        """Finished SQL, for `SELECT ... FROM schema.table` with no alias, in a node that sqlglot prints as it is."""
        if missing := self.attributes - attributes.keys():
            raise PolicyError(f"The caller's attribute {min(missing)!r} is missing.")
        resolver = Resolver(self.text, self.catalog, None, attributes, self.slots)
        _enter(resolver, self.table)
        return exp.Var(this=f"({_resolved(resolver, parse_expression, resolver.sql)})")

    def bind_as_given(self, attributes: Mapping[str, Any]) -> exp.Expr:
        """For reading the SQL, never for running it: no value is fitted to its slot."""
        return replace(self, slots=dict.fromkeys(self.slots, AttributeSlot())).bind(attributes)


def resolve_expression(text: str, table: Table, catalog: Catalog) -> SqlFragment:
    resolver = Resolver(text, catalog, None)
    _enter(resolver, table)

    def find_slots(tree: exp.Expr) -> dict[int, AttributeSlot]:
        resolver.sql(tree)
        return slots.find(resolver)

    found, read_log = _resolved(resolver, parse_expression, find_slots), resolver.read_log
    return SqlFragment(text, table, catalog, frozenset(read_log.reads), frozenset(read_log.attributes), found)


def view_reads(view: Table, catalog: Catalog, columns: Collection[str] | None = None) -> frozenset[tuple[Table, str]]:
    """The columns whose values show in these columns of a view, or in any. An average or a count shows none."""
    resolver = Resolver(view.view_sql or "", catalog, None)
    outputs = _resolved(resolver, parse_query, lambda tree: queries.query(resolver, tree)).outputs
    if columns is not None and len(outputs) == len(view.columns):
        outputs = [output for output, name in zip(outputs, view.column_names, strict=True) if name in columns]
    return frozenset().union(*(output.origins for output in outputs))


def _enter(resolver: Resolver, table: Table) -> None:
    dialect = resolver.dialect
    alias = dialect.quote(table.name)
    fields = [
        SourceColumn(name, dialect.column_key(name), f"{alias}.{dialect.quote(name)}", (table, name))
        for name in table.column_names
    ]
    resolver.scope = Scope(None, Relation([FromSource(table.name, alias, fields, table=table)], fields))


def _resolved(
    resolver: Resolver, parse: Callable[[str, str], exp.Expr], resolve: Callable[[exp.Expr], _Result]
) -> _Result:
    try:
        tree = parse(resolver.text, resolver.dialect.name)
        Printer(resolver.dialect).sql(tree)  # refuses what the allow-list lacks
        result = resolve(tree)
    except Refusal as refusal:
        raise PolicyError(str(refusal)) from None
    except RecursionError:
        raise PolicyError(str(too_deep())) from None
    if resolver.read_log.unresolved:
        raise PolicyError(describe(resolver.read_log.unresolved[0], resolver.dialect))
    return result
