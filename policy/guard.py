"""The one entry point: a policy and a catalog, which together decide on any statement."""

from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, partial
from threading import Lock
from types import MappingProxyType
from typing import Any

from cachetools import LRUCache, cached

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
        binding = Binding(catalog, policy)
        visible = lru_cache(_CATALOGS_KEPT)(partial(_visible, binding))
        # The text form tells 1 from True and from 1.0, which a tuple would not.
        keep = cached(LRUCache(_CLEARANCES_KEPT), key=lambda roles, values: (roles, repr(values)), lock=Lock())
        self._clearance = keep(partial(_clearance, binding, visible))

    def check(self, sql: str, roles: Iterable[str], attributes: Mapping[str, Any] | None = None) -> Verdict:
        """A verdict for any string. Only a role that the policy lacks raises, with UnknownRole."""
        return self.clearance(roles, attributes).check(sql)

    def clearance(self, roles: Iterable[str], attributes: Mapping[str, Any] | None = None) -> Clearance:
        held = (roles,) if isinstance(roles, str) else tuple(sorted(set(roles)))
        return self._clearance(held, usable(attributes or {}))


def _clearance(
    binding: Binding, visible: Callable[[Secrets], VisibleCatalog], roles: tuple[str, ...], values: dict[str, Any]
) -> Clearance:
    known = binding.known_to(binding.policy.held_by(roles))
    return Clearance(binding, visible(known), roles, MappingProxyType(values))


def _visible(binding: Binding, known: Secrets) -> VisibleCatalog:
    return VisibleCatalog(binding.catalog, binding.secrets - known, binding.other_databases - known)
