"""Clearances that are ready for use. On a large schema, a role's first takes seconds, which the event loop must not."""

from cachetools import LRUCache

from assistant.identity.caller import Acting
from policy import Clearance, Guard

_KEPT = 1024


class Clearances:
    """Of one guard, and dropped with it. For use on the event loop only."""

    def __init__(self) -> None:
        self._kept: LRUCache[str, Clearance] = LRUCache(_KEPT)

    def get(self, acting: Acting) -> Clearance | None:
        return self._kept.get(repr(acting))  # the text form tells 1 from True

    def put(self, acting: Acting, clearance: Clearance) -> None:
        self._kept[repr(acting)] = clearance


def prepared_clearance(guard: Guard, acting: Acting) -> Clearance:
    """With all that it would otherwise work out from the whole catalog when first used. This blocks."""
    clearance = guard.clearance(acting.roles, acting.attributes)
    _ = clearance.fingerprint, clearance.catalog, clearance.conceals("any text")
    return clearance
