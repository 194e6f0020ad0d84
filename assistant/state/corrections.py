"""What admins have corrected in a database's descriptions, glossary and inferred joins."""

from dataclasses import dataclass
from typing import Literal

from sqlalchemy import bindparam, delete, select

from assistant.state import tables
from assistant.state.audit import AuditRecord, write_records
from assistant.state.store import Store

_table = tables.corrections
# Built once, since every question runs it.
_OF_DATABASE = select(_table.c.kind, _table.c.subject, _table.c.text).filter_by(database=bindparam("database"))


@dataclass(frozen=True)
class Corrections:
    descriptions: tuple[tuple[str, str], ...] = ()
    """By the label of a table or a column."""
    rejected_joins: tuple[str, ...] = ()
    """As notes.yaml writes them."""
    glossary: tuple[tuple[str, str], ...] = ()


class CorrectionStore:
    def __init__(self, store: Store) -> None:
        self._store = store

    def of(self, database: str) -> Corrections:
        with self._store.read() as connection:
            rows = sorted(map(tuple, connection.execute(_OF_DATABASE, {"database": database})))
        return Corrections(
            tuple((subject, text) for kind, subject, text in rows if kind == "description"),
            tuple(subject for kind, subject, _ in rows if kind == "join"),
            tuple((subject, text) for kind, subject, text in rows if kind == "glossary"),
        )

    def describe(self, database: str, label: str, text: str, author: str) -> None:
        """An empty text takes the correction back."""
        entry = AuditRecord("profile.describe", author, database=database, detail={"name": label, "comment": text})
        self._write("description", label, text or None, entry)

    def review_join(self, database: str, join: str, author: str, *, reject: bool) -> None:
        action = "profile.reject_join" if reject else "profile.restore_join"
        entry = AuditRecord(action, author, database=database, detail={"comment": join})
        self._write("join", join, "" if reject else None, entry)

    def _write(self, kind: Literal["description", "join"], subject: str, text: str | None, entry: AuditRecord) -> None:
        key = {"database": entry.database, "kind": kind, "subject": subject}
        row = (
            self._store.upsert(_table)
            .values(**key, text=text)
            .on_conflict_do_update(index_elements=list(key), set_={"text": text})
        )
        with self._store.write() as connection:
            connection.execute(delete(_table).filter_by(**key) if text is None else row)
            write_records(connection, entry)
