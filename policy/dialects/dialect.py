"""All that may differ between engines. Shared code asks for these properties, and never for a dialect's name."""

import string
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Literal

from policy.dialects import words
from policy.dialects.functions import AllowedFunctions
from policy.dialects.scripts import ScriptRules

if TYPE_CHECKING:  # a catalog needs this module, and is used without the SQL parser
    from sqlglot import exp

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


def ascii_lower(name: str) -> str:
    return name.lower() if name.isascii() else name.translate(_ASCII_LOWER)


def plain_string(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


class ValueKind(Enum):
    """An array has the kind of its items."""

    TEXT = auto()
    NUMBER = auto()
    BOOLEAN = auto()
    FLAG = auto()  # a number that may stand for a boolean: 0, 1 or MySQL's tinyint(1)
    BITS = auto()  # MySQL's BIT
    DATE = auto()  # with or without a time
    TIME = auto()
    JSON = auto()  # in MySQL, which compares it by type, while MariaDB compares it as text
    UNKNOWN = auto()


@dataclass(frozen=True, kw_only=True, eq=False)
class Dialect:
    name: str  # as sqlglot knows it
    title: str  # as people and prompts know it
    script: ScriptRules = field(default_factory=ScriptRules)
    # Where several servers speak it: how each finds names and functions. They share one grammar.
    flavors: Mapping[str, "Dialect"] = field(default_factory=dict)

    # The allow-lists.
    functions: AllowedFunctions
    operators: Mapping[str, words.Operator]
    prefixes: Mapping[str, int] = field(default_factory=words.SIGNS.copy)
    types: frozenset[str]  # empty where a type is only a hint, so that any will do
    nested_types: frozenset[str] = frozenset()  # those of them that have other types in brackets
    has_own_types: bool = False  # a schema's enums and domains, whose names are written as a table's are
    literal_types: frozenset[str]  # those that may stand before a string, as in DATE '2025-01-01'
    clock: frozenset[str] = words.CLOCK
    interval_units: frozenset[str] = words.UNITS  # empty where there is no INTERVAL
    join_words: frozenset[str] = frozenset({"FULL"})  # the engines that lack such a join take the word for an alias

    # How names and strings are written.
    quote_mark: str = '"'
    reserved: frozenset[str] = frozenset()  # the words that need quotes, where sqlglot does not know them
    stored_name: Callable[[str, bool], str] = lambda written, is_quoted: written
    column_key: Callable[[str], str]  # equal for two spellings of one column
    table_key: Callable[[str], str]  # the same for a table, a schema or a table's alias
    # A literal that ends at its closing quote, however the server is set to read backslashes.
    string: Callable[[str], str] = plain_string
    double_quotes: Literal["name", "string", "name or else string"] = "name"
    strings_may_be_names: bool = False  # so two in a row are not one, and a name may be empty
    strings_may_hold_nul: bool = False

    # Grammar that only some engines have.
    has_colon_casts: bool = False  # x::int
    has_arrays: bool = False  # ARRAY[1, 2]
    has_bare_brackets: bool = True  # the same without the keyword
    has_named_arguments: bool = False  # f(name := 1)
    has_fields: bool = False  # column.field
    has_structs: bool = False  # {'a': 1}, and a star or an UNNEST that spreads one into columns
    has_method_calls: bool = False  # name.upper()
    has_lambda_keyword: bool = False  # lambda x: x + 1, and [x + 1 FOR x IN list]
    has_arrow_lambdas: bool = False  # x -> x + 1
    has_star_options: bool = False  # EXCLUDE and its kin, COLUMNS(...), #1 and ORDER BY ALL
    has_pivot: bool = False
    has_describe: bool = False  # as a query, with SUMMARIZE
    has_query_samples: bool = False  # USING SAMPLE, LIMIT 10%, and PERCENT in a sample
    has_rows_from: bool = False  # any function in FROM, several side by side, and types in their aliases
    has_only: bool = False  # FROM ONLY parent
    has_using_alias: bool = False  # USING (id) AS shared
    has_dual: bool = False
    has_text_search: bool = False  # MATCH (a, b) AGAINST ('words')
    has_json_table: bool = False  # JSON_TABLE(document, '$[*]' COLUMNS (...))
    has_trim_sides: bool = True  # elsewhere BOTH would be a column's name
    allows_empty_select: bool = False  # EXISTS (SELECT FROM t)
    allows_trailing_comma: bool = False
    offset_precedes_limit: bool = False
    bare_in: Literal["list", "table"] | None = None  # what may follow IN without parentheses
    interval_amount: Literal["string", "operand", "expression"] = "string"  # the last where the word is reserved
    unit_arguments: Mapping[str, int] = field(default_factory=dict)  # where a function takes a unit's keyword
    type_arguments: Mapping[str, int] = field(default_factory=dict)  # where one takes the type that it gives

    # How a table is found.
    default_schema: str
    has_catalogs: bool = False  # it reaches several databases, so a table's schema is "catalog.schema"
    has_database_qualifier: bool = False  # database.schema.table
    unnamed_database: str = ""  # set where `database.table` is a name too: what one without a name is called
    system_databases: tuple[str, ...] = ()  # there, the names that a schema must not be taken for
    spans_server: bool = False  # the catalog holds other applications' databases too
    ctes_see: Literal["all", "all if recursive", "earlier"] = "all if recursive"
    ctes_heed_case: bool = False  # as tables do, although columns do not
    cte_may_read_namesake: bool = False  # before its UNION, a recursive CTE's own name is a table's
    comma_is_join: bool = False  # elsewhere it binds more weakly than JOIN
    is_always_lateral: bool = False

    # How a column is found.
    alias_clauses: frozenset[str] = frozenset()  # where an expression may use an alias of the select list
    row_ids: frozenset[str] = frozenset()  # other names of an INTEGER PRIMARY KEY
    whole_row: Literal["record", "struct"] | None = None  # what a table's name gives as a value
    stops_at_nearest_table: bool = False  # `t.a` tries no outer `t`
    fields_are_calls: bool = False  # `t.f` may mean `f(t)`, and the reverse
    truths_may_be_columns: bool = False  # TRUE and FALSE give way to a column of that name
    on_sees_whole_select: bool = False  # every table, and the aliases
    having_prefers_groups: bool = True  # to the columns of the tables
    having_sees_only_outputs: bool = False
    using_columns: Literal["first", "first in table order", "in place"] = "first"  # among those of a star
    using_takes_first_match: bool = False  # elsewhere a second one is ambiguous
    using_hides_columns: bool = False  # a shared column no longer belongs to either table
    table_star_takes_merged: bool = False  # `t.*` before a RIGHT or FULL JOIN gives USING's column, not t's own
    unnests_by_type: bool = False  # UNNEST and `column.*` give a column for each member that the type has
    mirrors_right_join: bool = False  # it turns the join around, columns and all

    # How a profile samples a large table without scanning it. With neither, it reads ranges of a numeric primary key.
    sample_clause: str = ""  # follows the table's name, with a {percent}
    sample_scans: bool = False  # it reads the rows that it skips, so only its LIMIT ends it
    row_locator: str = ""  # a number that every row has, and is found by

    # ORDER BY and GROUP BY.
    # Among several of one name. With "first computed alias", the plain columns before that one must be the same.
    sorts_by_label: Literal["only", "first computed alias", "first alias", "last alias"] = "only"
    sorts_by_outputs_first: bool = False  # inside an expression too
    sorts_leniently: bool = False  # it sees a name through COLLATE, and matches a UNION's key by its text
    sorts_union_by_expression: bool = False
    outer_order_sees_tables: bool = False  # in (SELECT ... LIMIT 1) ORDER BY x
    sorts_by_whole_group_keys: bool = False  # it takes a computed key again only whole, or aggregated
    allows_ungrouped_columns: bool = False  # beside an aggregate, where they come from any row
    key_dependence: Literal["own table", "through joins"] | None = None  # the columns that a grouped key fixes
    checks_merged_subqueries: bool = True  # for ungrouped columns, once it has merged them into the outer query

    # The names of a result's columns.
    labels: Literal["text", "trimmed text", "last name", "reprinted", "position"]  # of an expression without an alias
    repeated_label: str = "#{position}.{count}"  # in a subquery
    keeps_repeated_labels: bool = False  # so that the name is ambiguous
    values_column: tuple[str, int] = ("column", 1)  # the stem, if any, and the number of its first column
    has_function_column_lists: bool = True  # f() AS t(a, b)
    keeps_function_column_name: bool = False  # beside the alias's

    # Types, which decide how an attribute is written.
    type_kinds: Mapping[str, ValueKind] = field(default_factory=dict)  # where they differ from the usual
    result_kinds: Mapping[str, ValueKind] = field(default_factory=dict)  # the same for functions and operators
    flag_types: tuple[str, ...] = ()
    mixed_comparison: Literal["fails", "by affinity", "casts the string", "as numbers"] = "fails"  # of text and number
    coerces_operands: bool = False  # arithmetic takes anything for a number, and || for text
    needs_typed_moments: bool = False  # it compares no string with a date
    drops_utc_offsets: bool = False
    sends_bits_as_bytes: bool = False
    sums_bigints_as_decimals: bool = False  # so that dividing such a sum keeps its fraction
    has_untyped_columns: bool = False
    has_time_types: bool = True  # elsewhere a time is text or a number, whatever its column declares
    instant_type: str = r"timestamptz|timestamp\b.*\bwith time zone"  # a pattern: those that heed the time zone

    # What rolesql can import from a live database.
    lists_privileges: bool = False  # in PostgreSQL's system tables
    counts_statements: bool = False  # in pg_stat_statements

    # The SQL that runs.
    builtins: tuple[str, ...] = ()  # the schema that pins a call to the engine's own function
    clock_calls: Mapping[str, str] = field(default_factory=dict)  # for the words that a column could capture
    usual_overloads: frozenset[str] = frozenset()  # set where extensions overload built-in functions
    values_form: Literal["plain", "aliased", "union"] = "plain"  # how VALUES gets columns of known names
    field_access: str = "{}[{string}]"  # with the field as a {string} or as a quoted {name}
    samples_only_tables: bool = False  # so the clause goes inside any subquery that stands for one
    in_empty_list: str = "IN (SELECT NULL WHERE 1 = 0)"  # few engines read `IN ()`
    not_in_empty_list: str = "NOT IN (SELECT NULL WHERE 1 = 0)"  # `NOT IN (NULL)` would be true of no row
    # Keeps the planner from running a caller's expression, which may fail and quote a value, before the row filter.
    optimizer_fence: str
    limit_fence: str = "LIMIT {}"  # the same, where it also passes only so many rows
    # It tests a filter on each row before it computes anything from that row, and it joins by index.
    filters_as_it_scans: bool = False
    delays_calls: bool = False  # except a filter with a call that may not be deterministic, which waits for the joins
    swaps_equal_texts: bool = False  # given a = b it may test a filter on b in place of a, though by another collation
    loses_nested_conditions: bool = False  # it may skip a filter's IN (SELECT ...) inside the caller's IN or EXISTS
    casts_compared_cells: bool = True  # to a wider number's or time's type, which may fail and quote the cell
    weak_operators: frozenset[str] = frozenset()  # they bind more weakly than AND here, and not in PostgreSQL
    fence_join: str = ""  # follows the table inside the fence
    # These keep the planner from the statistics of hidden cells: around a cell inside the fence, and outside it.
    opaque_cell: str = "{}"
    opaque_result: str = ""
    # Around the outputs of an IN's subquery over a fence. MySQL 8.4 would index the fence's rows by that column, and
    # then skip the subquery's conditions on the outer row.
    unindexed_member: str = "{}"
    last4: str = "{stars} || RIGHT({cell}, 4)"  # the mask of that name
    text_type: str = "TEXT"  # in a CAST
    json_as_text: str = ""  # the function for that, where a CAST takes only a scalar
    length_function: str = "LENGTH"  # in characters

    @property
    def folds_names(self) -> bool:
        """Whether a name with capitals keeps them only in quotes."""
        return self.stored_name("A", False) != self.stored_name("A", True)

    def spelling(self, identifier: "exp.Expr") -> str:
        """The name that an identifier stands for."""
        return self.stored_name(identifier.args["this"], bool(identifier.args.get("quoted")))

    def cte_key(self, name: str) -> str:
        return name if self.ctes_heed_case else self.column_key(name)

    def schema_parts(self, schema: str) -> list[str]:
        """The names that stand before that of a table in this schema."""
        return schema.split(".", 1 if self.has_catalogs else 0) if schema else []

    def schema_named(self, qualifier: Sequence[str], default: str) -> str:
        """The schema that these names before a table's stand for."""
        if not qualifier:
            return default
        return ".".join([*self.schema_parts(default)[:-1], *qualifier][-2:]) if self.has_catalogs else qualifier[-1]

    def quote(self, name: str) -> str:
        mark = self.quote_mark
        return mark + name.replace(mark, mark * 2) + mark
