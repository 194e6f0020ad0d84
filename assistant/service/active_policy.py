"""One revision of a policy over one catalog, with the clearances and verdicts that it has given so far."""

from cachetools import LRUCache

from assistant.identity import EffectiveIdentity
from assistant.service.limits import GuardThreads
from policy import Clearance, Guard, Verdict

_CACHED_CLEARANCES = 1024
_CACHED_VERDICTS = 2048
_CACHED_CHARS = 10_000  # of a statement and its rewriting together


class ActivePolicy:
    """Replaced whole, so that a reply always names the revision that decided it. For use on the event loop only."""

    def __init__(self, guard: Guard, revision: int) -> None:
        self.guard = guard
        self.revision = revision  # 0 for a policy file that is not recorded
        self._clearances: LRUCache[str, Clearance] = LRUCache(_CACHED_CLEARANCES)
        self._verdicts: LRUCache[tuple[str, str], Verdict] = LRUCache(_CACHED_VERDICTS)

    def cached_clearance(self, identity: EffectiveIdentity) -> Clearance | None:
        return self._clearances.get(repr(identity))  # the text form tells 1 from True

    async def prepare_clearance(self, caller: str, identity: EffectiveIdentity, threads: GuardThreads) -> None:
        """Caches it with all that it would work out when first used, which on a large schema takes seconds."""

        def prepare() -> Clearance:
            clearance = self.guard.clearance(identity.roles, identity.attributes)
            _ = clearance.fingerprint, clearance.catalog, clearance.conceals("any text")
            return clearance

        self._clearances[repr(identity)] = await threads.run(caller, prepare)

    async def check(self, caller: str, clearance: Clearance, sql: str, threads: GuardThreads) -> Verdict:
        key = clearance.fingerprint, sql
        if (verdict := self._verdicts.get(key)) is None:
            verdict = await threads.check(caller, clearance, sql)
            if len(sql) + len(verdict.sql or verdict.query) <= _CACHED_CHARS:
                self._verdicts[key] = verdict
        return verdict
