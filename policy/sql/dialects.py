"""Where the four engines differ in spelling: names, strings and the clauses that see a select alias."""

import string
from collections.abc import Callable
from dataclasses import dataclass

from sqlglot import exp

_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_POSTGRES_NAME_BYTES = 63


def _ascii_lower(name: str) -> str:
    return name.lower() if name.isascii() else name.translate(_ASCII_LOWER)


def postgres_name(written: str, *, quoted: bool) -> str:
    """As PostgreSQL stores it: folded unless it was quoted, and cut to length."""
    name = written if quoted else _ascii_lower(written)
    return name.encode(errors="replace")[:_POSTGRES_NAME_BYTES].decode(errors="ignore")


@dataclass(frozen=True)
class Dialect:
    name: str
    column_key: Callable[[str], str]  # equal for two spellings of one column or CTE
    table_key: Callable[[str], str]  # the same for a table, a schema or a table's alias
    alias_clauses: frozenset[str]  # where an expression may use an alias of the select list
    builtins: tuple[str, ...] = ()  # the schema that pins a call to the engine's own function
    quote_mark: str = '"'

    def spelling(self, identifier: exp.Expr) -> str:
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
        Dialect("postgres", str, str, frozenset(), builtins=("pg_catalog",)),
        Dialect("mysql", str.lower, str, frozenset({"group", "having", "order"}), quote_mark="`"),
        Dialect("sqlite", _ascii_lower, _ascii_lower, frozenset({"on", "where", "group", "having", "order"})),
        Dialect(
            "duckdb",
            _ascii_lower,
            _ascii_lower,
            frozenset({"select", "distinct", "where", "group", "having", "windows", "qualify", "order"}),
            builtins=("system", "main"),
        ),
    )
}
