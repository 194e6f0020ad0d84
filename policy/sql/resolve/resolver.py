"""The printer of the SQL that will run. It leaves the engine no name to resolve."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, ClassVar, Literal

from sqlglot import exp

from policy.access import Permissions
from policy.catalog import Catalog
from policy.nearest import nearest
from policy.sql import limits
from policy.sql.limits import StepBudget, too_complex, unsupported
from policy.sql.resolve import attributes, calls, casts, names, queries, stars
from policy.sql.resolve.reads import ReadLog
from policy.sql.resolve.scope import Cte, FromShape, OutputColumn, Scope, SourceColumn
from policy.sql.resolve.slots import AttributeSlot
from policy.sql.syntax import nodes
from policy.sql.syntax.printer import EXPRESSIONS, Methods, Printer
from policy.verdict import Unresolved

# The only places where an identifier names something other than data.
_NOT_DATA = {(nodes.Named, "this"), (nodes.Collation, "this"), (exp.Window, "alias"), (exp.Window, "this")}
_STEM = 12  # characters; at four bytes each, an alias still fits PostgreSQL's 63


class Resolver(Printer):
    """Without permissions it resolves the policy's own SQL, which is neither filtered nor limited in its functions."""

    templates = EXPRESSIONS
    methods: ClassVar[Methods] = {
        **{kind: method for kind, method in Printer.methods.items() if kind not in (exp.Join, exp.CTE, exp.Pivot)},
        nodes.DottedName: names.value,
        nodes.Member: names.member,
        nodes.Subscript: names.subscript,
        exp.PositionalColumn: lambda r, node: r.read(names.positional(r, node), node),
        nodes.Stars: stars.as_value,
        nodes.Items: lambda r, node: r.fill(
            node, EXPRESSIONS[nodes.Items], expressions=stars.listed(r, node.expressions)
        ),
        nodes.Call: calls.call,
        nodes.TypeName: casts.type_name,
        nodes.TextSearch: calls.text_search,
        nodes.Word: calls.word,
        exp.Lambda: calls.lambda_,
        exp.Placeholder: attributes.single,
        nodes.Membership: attributes.membership,
        **dict.fromkeys((exp.Select, exp.Subquery, exp.Values, nodes.Compound), lambda r, node: r.subquery(node)),
    }

    def __init__(
        self,
        text: str,
        catalog: Catalog,
        permissions: Permissions | None,
        values: Mapping[str, Any] | None = None,
        slots: Mapping[int, AttributeSlot] | None = None,
    ) -> None:
        """Attributes take two passes: the first, without `values`, lets their slots be found."""
        super().__init__(catalog.rules)
        self.text = text
        self.catalog = catalog
        self.permissions = permissions
        self.attribute_values = values or {}
        self.slots = slots or {}
        self.placeholders: list[exp.Placeholder] = []
        # What each name and subquery gives, by its node's id.
        self.targets: dict[int, Sequence[SourceColumn | OutputColumn]] = {}
        self.selects: list[tuple[exp.Select, FromShape]] = []  # those that are resolved, innermost first
        self.omits_fences = False
        self.read_log = ReadLog()
        self.budget = StepBudget(limits.RESOLVE_STEPS, "it has too many tables, columns or references")
        self.scope: Scope | None = None
        self.ctes: dict[str, Cte] = {}
        self.parameters: dict[str, str] = {}  # of the enclosing lambdas
        self.picked: dict[int, SourceColumn] = {}  # the column for which each COLUMNS(...) stands just now
        self.pivoting: list[SourceColumn] | None = None  # inside a PIVOT: the columns that it names
        self.aliases_in_use = 0
        self.mentions_columns = "columns" in text.lower()  # spares most statements the search for COLUMNS(...)

    def subquery(self, node: exp.Expr) -> str:
        if self.pivoting is not None:
            raise unsupported("A subquery inside a PIVOT's own clauses")
        query = queries.query(self, node)
        self.targets[id(node)] = query.outputs
        if len(query.outputs) == 1:
            node.meta["label"] = query.outputs[0].label
            self.read_log.shown += query.outputs[0].origins
        return query.sql

    def identifier(self, node: exp.Expr) -> str:
        if (type(node.parent), node.arg_key) not in _NOT_DATA:
            raise unsupported(f"The name {node.name[:40]!r} in this place")
        name = self.dialect.spelling(node)
        # Trino heeds the case of a window's name once it is quoted.
        return self.dialect.quote(self.dialect.column_key(name) if isinstance(node.parent, exp.Window) else name)

    def read(self, column: SourceColumn, at: exp.Expr) -> str:
        sql = self.copied(self.read_log.read(column, at))
        self.budget.spend(len(column.origins))
        if self.pivoting is None:
            return sql
        # DuckDB takes no qualified name there. The PIVOT reads a subquery of just these columns, so none can stray.
        self.pivoting.append(column)
        return self.dialect.quote(column.name)

    def copied(self, sql: str) -> str:
        """Charge for text that is printed once more, so that no statement can multiply itself."""
        self.budget.spend(1 + len(sql) // 10)
        return sql

    def new_alias(self, name: str) -> str:
        """A name that no enclosing source, no column, and none of the policy's own SQL has. So it captures nothing."""
        self.aliases_in_use += 1
        stem = "".join(filter(str.isalnum, name[:_STEM].replace("#", " ").partition(" ")[0]))
        return self.dialect.quote(f"{stem}#{'' if self.permissions else 'p'}{self.aliases_in_use}")

    @contextmanager
    def inside(self, scope: Scope | None) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        yield
        self.scope = outer

    def scopes(self) -> Iterator[Scope]:
        """From the innermost outward."""
        scope = self.scope
        while scope:
            self.budget.spend(1 + (len(scope.relation.fields) + 4 * len(scope.relation.sources)) // 20)
            yield scope
            scope = scope.parent

    def unknown(
        self,
        kind: Literal["table", "column", "function", "attribute"],
        name: str,
        candidates: Iterable[str],
        qualifier: str | None = None,
    ) -> str:
        """Note a name that matches nothing, and go on. The stand-in that is returned never reaches an engine."""
        name = name[: limits.MAX_QUOTED]
        is_noted = any((kind, name, qualifier) == (f.kind, f.name, f.qualifier) for f in self.read_log.unresolved)
        if not (is_noted or self.read_log.is_full):
            self.read_log.note(Unresolved(kind, name, qualifier, nearest(name, set(candidates))))
        return "NULL"

    def check_width(self, columns: int) -> None:
        if columns > limits.MAX_COLUMNS:
            raise too_complex(f"a SELECT has more than {limits.MAX_COLUMNS:,} columns")
