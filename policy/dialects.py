"""What differs by engine and can be said as a value. A new dialect starts with an entry in `DIALECTS`.

It also needs one in each table of `sql/functions.py` and `sql/syntax/words.py`. Where engines differ in grammar or in
how they look a name up, the code asks for the dialect's name on the spot: in `sql/syntax`, `sql/resolve` and
`importers`. The tests of `tests/policy/sql` compare the guard with each real engine, and so find those places.
"""

import string
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from policy.errors import PolicyError
from policy.nearest import suggestion

if TYPE_CHECKING:  # a catalog needs this module, and is used without the SQL parser
    from sqlglot import exp

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_POSTGRES_NAME_BYTES = 63


def _ascii_lower(name: str) -> str:
    return name.lower() if name.isascii() else name.translate(_ASCII_LOWER)


def postgres_name(written: str, *, quoted: bool) -> str:
    """As PostgreSQL stores it: folded unless it was quoted, and cut to length."""
    name = written if quoted else _ascii_lower(written)
    return name.encode(errors="replace")[:_POSTGRES_NAME_BYTES].decode(errors="ignore")


@dataclass(frozen=True, kw_only=True)
class Dialect:
    name: str  # as sqlglot knows it
    default_schema: str
    column_key: Callable[[str], str]  # equal for two spellings of one column or CTE
    table_key: Callable[[str], str]  # the same for a table, a schema or a table's alias
    alias_clauses: frozenset[str]  # where an expression may use an alias of the select list
    join_words: frozenset[str]  # the kinds of join that not all engines have: the others take the word for an alias
    values_column: tuple[str, int]  # the stem and the number of the name of the first column of VALUES
    # Keeps the planner from running a caller's expression, which may fail and quote a value, before the row filter.
    optimizer_fence: str
    in_empty_list: str  # few engines read `IN ()`
    not_in_empty_list: str  # `NOT IN (NULL)` would be true of no row
    last4: str = "{stars} || RIGHT({cell}, 4)"  # the mask of that name
    text_type: str = "TEXT"  # in a CAST
    length_function: str = "LENGTH"  # in characters
    builtins: tuple[str, ...] = ()  # the schema that pins a call to the engine's own function
    quote_mark: str = '"'

    def spelling(self, identifier: "exp.Expr") -> str:
        """The name that an identifier stands for."""
        name: str = identifier.args["this"]
        return postgres_name(name, quoted=bool(identifier.args.get("quoted"))) if self.name == "postgres" else name

    def quote(self, name: str) -> str:
        mark = self.quote_mark
        return mark + name.replace(mark, mark * 2) + mark

    def string(self, text: str) -> str:
        """A literal that ends at its closing quote, however the server is set to read backslashes."""
        text = text.replace("'", "''")
        if self.name == "mysql":
            return "'" + text.replace("\\", "\\\\").replace("\0", "\\0") + "'"
        if self.name == "postgres" and "\\" in text:
            return "E'" + text.replace("\\", "\\\\") + "'"
        return f"'{text}'"


DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect(
            name="postgres",
            default_schema="public",
            column_key=str,
            table_key=str,
            alias_clauses=frozenset(),
            join_words=frozenset({"FULL"}),
            values_column=("column", 1),
            optimizer_fence="OFFSET 0",
            in_empty_list="= ANY('{}')",
            not_in_empty_list="<> ALL('{}')",
            builtins=("pg_catalog",),
        ),
        Dialect(
            name="mysql",
            default_schema="",  # the database is the schema, and a dump need not name it
            column_key=str.lower,
            table_key=str,
            alias_clauses=frozenset({"group", "having", "order"}),
            join_words=frozenset({"STRAIGHT_JOIN"}),
            values_column=("column_", 0),
            optimizer_fence="LIMIT 18446744073709551615",
            in_empty_list="IN (SELECT NULL FROM DUAL WHERE 1 = 0)",
            not_in_empty_list="NOT IN (SELECT NULL FROM DUAL WHERE 1 = 0)",
            last4="CONCAT({stars}, RIGHT({cell}, 4))",
            text_type="CHAR",
            length_function="CHAR_LENGTH",
            quote_mark="`",
        ),
        Dialect(
            name="sqlite",
            default_schema="main",
            column_key=_ascii_lower,
            table_key=_ascii_lower,
            alias_clauses=frozenset({"on", "where", "group", "having", "order"}),
            join_words=frozenset({"FULL"}),
            values_column=("column", 1),
            optimizer_fence="LIMIT -1 OFFSET 0",
            in_empty_list="IN ()",
            not_in_empty_list="NOT IN ()",
            last4="{stars} || SUBSTR({cell}, -4)",
        ),
        Dialect(
            name="duckdb",
            default_schema="main",
            column_key=_ascii_lower,
            table_key=_ascii_lower,
            alias_clauses=frozenset({"select", "distinct", "where", "group", "having", "windows", "qualify", "order"}),
            join_words=frozenset({"FULL", "ASOF", "POSITIONAL", "SEMI", "ANTI"}),
            values_column=("col", 0),
            optimizer_fence="LIMIT 4611686018427387903",
            in_empty_list="IN (SELECT NULL WHERE 1 = 0)",
            not_in_empty_list="NOT IN (SELECT NULL WHERE 1 = 0)",
            builtins=("system", "main"),
        ),
    )
}


def dialect_named(name: str) -> Dialect:
    if name not in DIALECTS:
        hint = suggestion(name, DIALECTS)
        raise PolicyError(f"unknown dialect {name!r}. The dialects are {', '.join(DIALECTS)}.{hint}")
    return DIALECTS[name]
