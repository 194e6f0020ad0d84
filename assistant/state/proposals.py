"""Descriptions and glossary entries that evolution proposes. None is used until an admin accepts it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, delete, select, update

from assistant.errors import Conflict
from assistant.state import tables
from assistant.state.audit import AuditRecord, write_records
from assistant.state.store import Store, changes

_table, _corrections = tables.note_proposals, tables.corrections


@dataclass(frozen=True)
class NoteProposal:
    kind: Literal["description", "glossary"]
    subject: str
    """The label of a table or a column, or a term."""
    text: str
    reason: str = ""
    status: Literal["pending", "accepted", "rejected"] = "pending"
    reviewer: str = ""
    replaced: str = ""
    """An admin's own text that accepting overwrote, and that undoing restores."""


class ProposalStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, database: str, proposals: Iterable[NoteProposal]) -> int:
        """How many were new. A subject is proposed once, so what an admin has read never changes or comes back."""
        rows = [self._store.upsert(_table).values(database=database, **vars(proposal)) for proposal in proposals]
        with self._store.write() as connection:
            return sum(changes(connection, row.on_conflict_do_nothing()) for row in rows)

    def of(self, database: str) -> list[NoteProposal]:
        query = select(*(column for column in _table.c if column.name != "database")).filter_by(database=database)
        with self._store.read() as connection:
            rows = connection.execute(query.order_by(_table.c.kind, _table.c.subject))
            return [NoteProposal(**row) for row in rows.mappings()]

    def accept(self, database: str, kind: str, subject: str, text: str, admin: str) -> None:
        """`text` joins the corrections, which lie over the notes."""
        key = {"database": database, "kind": kind, "subject": subject}
        row = self._store.upsert(_corrections).values(**key, text=text)
        with self._store.write() as connection:
            replaced = connection.scalar(select(_corrections.c.text).filter_by(**key)) or ""
            _change(connection, key, "accept", admin, status="accepted", text=text, replaced=replaced)
            connection.execute(row.on_conflict_do_update(index_elements=list(key), set_={"text": text}))

    def reject(self, database: str, kind: str, subject: str, admin: str) -> None:
        key = {"database": database, "kind": kind, "subject": subject}
        with self._store.write() as connection:
            _change(connection, key, "reject", admin, status="rejected")

    def undo(self, database: str, kind: str, subject: str, admin: str) -> None:
        """It is pending again. A text that an admin has written since stays."""
        key = {"database": database, "kind": kind, "subject": subject}
        with self._store.write() as connection:
            if was := connection.execute(select(_table).filter_by(**key, status="accepted")).first():
                restore = update(_corrections).values(text=was.replaced) if was.replaced else delete(_corrections)
                connection.execute(restore.filter_by(**key, text=was.text))
            _change(connection, key, "undo", admin, status="pending", replaced="")


def _change(connection: Connection, key: dict[str, str], action: str, admin: str, **values: str) -> None:
    may_change = _table.c.status != "pending" if action == "undo" else _table.c.status == "pending"
    if not changes(connection, update(_table).filter_by(**key).where(may_change).values(**values, reviewer=admin)):
        raise Conflict(f"The proposal for {key['subject'][:200]!r} is not as the page showed it. Read it again.")
    detail = {"kind": key["kind"], "name": key["subject"], "comment": values.get("text", "")}
    write_records(connection, AuditRecord(f"proposal.{action}", admin, database=key["database"], detail=detail))
