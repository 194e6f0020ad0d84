"""Database URLs. No message here repeats one, since it may hold a password."""

import re
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from urllib.parse import unquote

from assistant.errors import SetupError

if TYPE_CHECKING:
    from sqlalchemy import URL


class DatabaseKind(NamedTuple):
    """What must be known of an engine before its driver is imported."""

    dialect: str  # also the name of its module in `engines`, and of the extra that holds its driver
    engine: str  # the class in that module
    schemes: tuple[str, ...]
    form: str  # what follows the scheme

    @property
    def is_file(self) -> bool:
        return self.form == "/FILE"


_KINDS = (
    DatabaseKind("postgres", "Postgres", ("postgresql", "postgres"), "USER:PASSWORD@HOST/NAME"),
    DatabaseKind("mysql", "MySQL", ("mysql", "mariadb"), "USER:PASSWORD@HOST/NAME"),
    DatabaseKind("trino", "Trino", ("trino",), "USER@HOST:PORT/CATALOG/SCHEMA"),
    DatabaseKind("sqlite", "SQLite", ("sqlite",), "/FILE"),
    DatabaseKind("duckdb", "DuckDB", ("duckdb",), "/FILE"),
)
_FORMS = " or ".join(", ".join(f"{kind.schemes[0]}://{kind.form}" for kind in _KINDS).rsplit(", ", 1))


def kind_of(url: str) -> DatabaseKind:
    scheme = re.match(r"(\w+)(\+\w+)?://", url)
    if not scheme:
        raise SetupError(f"The database's address is not a URL. Write {_FORMS}.")
    for kind in _KINDS:
        if scheme[1].lower() in kind.schemes:
            return kind
    raise SetupError(f"rolesql does not support {scheme[1]} databases. Write {_FORMS}.")


def file_of(url: str) -> Path:
    """The file that a SQLite or DuckDB URL names. Options are dropped, since it is always opened read-only."""
    scheme, _, rest = url.partition("://")
    name = unquote(rest[1:].partition("?")[0])
    if not rest.startswith("/") or name in ("", ":memory:") or "\0" in name:
        raise SetupError(f"The URL names no file. Write {scheme}:///relative/path or {scheme}:////absolute/path.")
    return Path(name).absolute()


def server_of(url: str) -> "URL":
    """A server's URL, taken apart."""
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    # With a second @, part of the password would be taken for the host, and be shown as such.
    if url.count("@") > 1:
        raise SetupError("The database URL has more than one @. In a user name or a password, write @ as %40.")
    with suppress(ArgumentError, ValueError):
        parts = make_url(url)
        # A login that was not recognised has ended up in the database's name.
        if parts.username is not None or "@" not in url.partition("?")[0]:
            return parts
    raise SetupError(f"The database URL is malformed. Write {_FORMS}.")
