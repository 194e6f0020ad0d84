"""What a name can stand for at one place in a query."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sqlglot import exp

from policy.catalog import Table

CatalogColumn = tuple[Table, str]  # a column of the catalog
Read = tuple[Table, str | None]


@dataclass(slots=True, eq=False)
class SourceColumn:
    """A column that something in FROM offers."""

    name: str
    key: str | None  # the name as the dialect compares it; None for the unlisted columns of an open source
    sql: str
    base: CatalogColumn | None = None
    parts: tuple["SourceColumn", ...] = ()  # read with it, as are both sides of a USING column
    origins: frozenset[CatalogColumn] = frozenset()  # the catalog's columns whose values show through a subquery
    used: bool = False
    copy_of: "OutputColumn | None" = None  # the column of a subquery that it offers


@dataclass(slots=True)
class Fence:
    """What is let inside the subquery that keeps the caller's expressions from a table's hidden rows."""

    conditions: list[str] = field(default_factory=list)
    ending: str = ""  # an order and a limit, in place of the dialect's own fence


@dataclass(slots=True, eq=False)
class FromSource:
    """A table, a subquery or a table function in FROM."""

    name: str  # what the query calls it
    alias: str  # what the printed SQL calls it, quoted
    fields: list[SourceColumn] = field(default_factory=list)
    extras: list[SourceColumn] = field(default_factory=list)  # can be named, but no star takes them
    table: Table | None = None
    is_open: bool = False  # its columns are not all known: a PIVOT, or a table that does not exist
    is_scalar: bool = False  # a function whose whole row is its one value
    whole_row: bool = False  # whether the SQL takes its row as one value
    fence: Fence = field(default_factory=Fence)
    stays_unmerged: bool = False  # whether the engine must keep the subquery that stands for it apart


@dataclass(slots=True)
class JoinCondition:
    """An ON, or a pair of columns of a USING."""

    condition: exp.Expr | tuple[SourceColumn, SourceColumn]
    restricts: Sequence[FromSource]  # those whose rows it can remove: not the side that an outer join keeps


@dataclass(slots=True)
class FromShape:
    """What a FROM clause is made of."""

    sources: list[FromSource] = field(default_factory=list)
    conditions: list[JoinCondition] = field(default_factory=list)
    has_outer_join: bool = False
    picks_rows: bool = False  # by a sample, a PIVOT or a join such as ASOF, where one row's fate depends on the others


@dataclass(slots=True)
class Relation:
    """Sources joined together. `text` is printed last, since a table's text depends on the columns that were read."""

    sources: list[FromSource] = field(default_factory=list)
    fields: list[SourceColumn] = field(default_factory=list)  # what `*` and an unqualified name see
    text: list[str | Callable[[], str]] = field(default_factory=list)

    def sql(self) -> str:
        return "".join([piece if isinstance(piece, str) else piece() for piece in self.text])


@dataclass(slots=True, eq=False)
class OutputColumn:
    """One column of a query's result."""

    label: str  # as the engine would call it in the caller's own statement
    sql: str
    name: str = ""  # as the printed SQL calls it: the label, made unique inside a subquery
    position: int | None = None
    is_aliased: bool = False
    is_open: bool = False  # stands for all the unlisted columns of an open source
    has_aggregate: bool = False
    is_table_row: bool = False  # PostgreSQL's whole row of a table, as one value
    origins: frozenset[CatalogColumn] = frozenset()
    node: exp.Expr | None = None
    twins: list["OutputColumn"] = field(default_factory=list)  # the same column in the other queries of a UNION
    copy_of: "SourceColumn | OutputColumn | None" = None  # what it passes on, where it has no expression of its own


@dataclass(slots=True)
class ResolvedQuery:
    sql: str
    outputs: list[OutputColumn]


@dataclass(slots=True, eq=False)
class Scope:
    parent: "Scope | None"
    relation: Relation
    clause: str = "from"
    aliases: dict[str, OutputColumn] = field(default_factory=dict)
    sorted_outputs: list[OutputColumn] = field(default_factory=list)  # where ORDER BY sees them before the tables
    grouped: list[SourceColumn] = field(default_factory=list)  # the plain columns of GROUP BY
    always_grouped: list[SourceColumn] = field(default_factory=list)  # those outside ROLLUP and its kin
    grouped_outputs: list[OutputColumn] = field(default_factory=list)  # see `keys.grouped_expressions`
    ungrouped: list[SourceColumn] = field(default_factory=list)  # read after grouping, outside any aggregate
    ungrouped_rows: list[FromSource] = field(default_factory=list)  # and the whole rows
    open_aggregates: int = 0  # how many aggregate calls enclose the present place
    aggregates_seen: int = 0


@dataclass(slots=True, eq=False)
class Cte:
    node: exp.Expr
    alias: str
    scope: Scope | None
    visible: dict[str, "Cte"] = field(default_factory=dict)  # the CTEs that its own query sees
    outputs: list[OutputColumn] | None = None  # known once its first SELECT is resolved
    sql: str = ""
    started: bool = False
