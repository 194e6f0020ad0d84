"""The one entry point: a policy and a catalog, which together decide on any statement."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, partial
from threading import Lock
from types import MappingProxyType
from typing import Any

from policy.attributes import usable
from policy.catalog import Catalog
from policy.clearance import Clearance
from policy.rules.binding import Binding, Secrets
from policy.rules.policy import Policy
from policy.rules.secrecy import VisibleCatalog
from policy.verdict import Verdict

_CLEARANCES_KEPT = 1024
_CATALOGS_KEPT = 128


class Guard:
    """Safe to share between threads. Make a new one when the catalog or the policy changes."""

    def __init__(self, catalog: Catalog, policy: Policy) -> None:
        self.catalog = catalog
        self.policy = policy
        self._binding = Binding(catalog, policy)
        self._clearances: dict[tuple[tuple[str, ...], str], Clearance] = {}
        self._lock = Lock()
        self._visible = lru_cache(_CATALOGS_KEPT)(partial(_visible, self._binding))

    def check(self, sql: str, roles: Iterable[str], attributes: Mapping[str, Any] | None = None) -> Verdict:
        """A verdict for any string. Only a role that the policy lacks raises, with UnknownRole."""
        return self.clearance(roles, attributes).check(sql)

    def clearance(self, roles: Iterable[str], attributes: Mapping[str, Any] | None = None) -> Clearance:
        held = (roles,) if isinstance(roles, str) else tuple(sorted(set(roles)))
        values = usable(attributes or {})
        # The text form tells 1 from True and from 1.0, which a tuple would not.
        key = (held, repr(values))
        clearance = self._clearances.get(key)
        if clearance is None:
            visible = self._visible(self._binding.known_to(self.policy.held_by(held)))
            clearance = Clearance(self._binding, visible, held, MappingProxyType(values))
            with self._lock:
                if len(self._clearances) >= _CLEARANCES_KEPT:
                    del self._clearances[next(iter(self._clearances))]
                self._clearances[key] = clearance
        return clearance


def _visible(binding: Binding, known: Secrets) -> VisibleCatalog:
    return VisibleCatalog(binding.catalog, binding.secrets - known, binding.other_databases - known)
