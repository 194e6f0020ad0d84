"""Admins' corrections, laid over a database's notes."""

from threading import Lock
from typing import TYPE_CHECKING

from cachetools import LRUCache, cached

from assistant.service.database import LiveDatabase
from assistant.state import State
from assistant.state.corrections import Corrections

if TYPE_CHECKING:
    from assistant.harness import Notes


def notes_in_force(live: LiveDatabase, state: State) -> "Notes":
    """This blocks."""
    corrections = state.corrections.of(live.name)
    return live.notes() if corrections == Corrections() else with_corrections(live.notes(), corrections)


@cached(LRUCache(64), key=lambda notes, corrections: (notes.fingerprint, corrections), lock=Lock())
def with_corrections(notes: "Notes", corrections: Corrections) -> "Notes":
    """Kept, since notes hold their indexes."""
    return notes.amended(dict(corrections.descriptions), corrections.rejected_joins, corrections.glossary)
