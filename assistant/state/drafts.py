"""Edits of a policy that are not saved yet. Each has an address in the console, so no navigation can lose one."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import UTC, datetime, timedelta

from sqlalchemy import delete, insert, select

from assistant.errors import NotFound
from assistant.state import tables
from assistant.state.store import Store

KEPT = timedelta(days=7)

_table = tables.drafts


@dataclass(frozen=True)
class PolicyDraft:
    text: str
    base: int
    """The revision that was edited. With 0 the text is to replace whichever is in force."""
    restores: int = 0
    comment: str = ""
    unmet: Sequence[str] = ()
    """What was asked for and is not in the text."""


class DraftStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, database: str, author: str, draft: PolicyDraft) -> str:
        """Returns its id."""
        draft_id, now = secrets.token_hex(8), datetime.now(UTC)
        with self._store.write() as connection:
            connection.execute(delete(_table).where(_table.c.time < now - KEPT))
            place = {"id": draft_id, "time": now, "database": database, "author": author}
            connection.execute(insert(_table), place | vars(draft))
        return draft_id

    def get(self, database: str, author: str, draft_id: str) -> PolicyDraft:
        columns = (_table.c[field.name] for field in fields(PolicyDraft))
        query = select(*columns).filter_by(id=draft_id, database=database, author=author)
        with self._store.read() as connection:
            if row := connection.execute(query).mappings().first():
                return PolicyDraft(**row)
        raise NotFound(f"You have no such unsaved edit. One is kept for {KEPT.days} days. Open Roles to start again.")
