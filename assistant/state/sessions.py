"""Who is signed in to the console. Nothing that is stored here signs anybody in."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import delete, insert, select

from assistant.state import tables
from assistant.state.store import Store

_table = tables.sessions


@dataclass(frozen=True)
class Session:
    digest: str
    """Of its cookie."""
    expires: datetime
    peer: str
    """Where the cookie may come from."""
    key_digest: str
    """Of the key or the owner's token that opened it. Empty for a user, who has `claims`."""
    claims: dict[str, Any]


class SessionStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, session: Session) -> None:
        with self._store.write() as connection:
            connection.execute(delete(_table).where(_table.c.expires <= datetime.now(UTC)))
            connection.execute(insert(_table), vars(session))

    def find(self, digest: str) -> Session | None:
        """None once it has expired."""
        query = select(_table).where(_table.c.digest == digest, _table.c.expires > datetime.now(UTC))
        with self._store.read() as connection:
            row = connection.execute(query).mappings().first()
        return Session(**row) if row else None

    def remove(self, digest: str) -> None:
        with self._store.write() as connection:
            connection.execute(delete(_table).where(_table.c.digest == digest))
