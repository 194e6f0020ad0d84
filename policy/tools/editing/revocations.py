"""Which of a proposed policy's gains would undo a revocation."""

from collections.abc import Iterable

from policy.catalog import Catalog
from policy.rules.policy import Policy
from policy.tools.diff import AccessChange, diff


def gains(old: Policy, new: Policy, catalog: Catalog) -> list[AccessChange]:
    return [change for change in diff(old, new, catalog) if change.direction == "gains"]


def given_back(
    current: Policy, earlier: Iterable[Policy], proposed: Policy, catalog: Catalog, *, copies: bool = False
) -> list[AccessChange]:
    """The gains over `current` that an earlier policy had too.

    A new role may be a role that `proposed` drops, renamed. With `copies` it may be a copy of any role.
    """
    if not (wanted := gains(current, proposed, catalog)):
        return []
    revoked = {(change.role, change.name) for policy in earlier for change in gains(current, policy, catalog)}
    dropped = current.roles.keys() - proposed.roles.keys()
    carried = {name for role, name in revoked if copies or role in dropped}
    return [
        change
        for change in wanted
        if (change.role, change.name) in revoked or (change.role not in current.roles and change.name in carried)
    ]
