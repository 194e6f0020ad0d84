"""A caller whose credentials have been checked."""

import getpass
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from assistant.errors import BadRequest, Forbidden

if TYPE_CHECKING:
    from policy import Policy


class EffectiveIdentity(NamedTuple):
    """The roles and attributes that one request is decided for."""

    roles: tuple[str, ...]
    attributes: dict[str, Any]


@dataclass(frozen=True)
class Caller:
    name: str
    """Prefixed by its kind, as in `user:ada` and `key:ada`, so that no credential can pass for another."""
    roles: frozenset[str] | None = frozenset()
    """Those that it holds or may act for. None is every role."""
    attributes: Mapping[str, Any] = field(default_factory=dict)
    admin: bool = False
    runs_sql: bool = False
    delegate: bool = False
    """It acts for others, so each request names the roles, and any attributes that are not fixed above."""
    reads_data: bool = True
    """Otherwise it gets verdicts only, and nothing touches a database on its behalf."""

    @classmethod
    def operator(cls) -> Self:
        """Whoever runs a command here. They hold the configuration, and with it the databases' passwords."""
        try:
            user = getpass.getuser()
        except (KeyError, OSError):  # A container's user may have no name.
            user = "unknown"
        return cls(f"local:{user}", roles=None, admin=True, runs_sql=True, delegate=True)

    def act_as(self, roles: Iterable[str], attributes: Mapping[str, Any], policy: "Policy") -> EffectiveIdentity:
        """What a request asked for, provided that it narrows the caller's rights and widens nothing."""
        return EffectiveIdentity(self._roles(tuple(dict.fromkeys(roles)), policy), self._attributes(attributes))

    def may_act_as(self, roles: Iterable[str], attributes: Mapping[str, Any], policy: "Policy") -> bool:
        try:
            self.act_as(roles, attributes, policy)
        except Forbidden:
            return False
        return True

    def any_role_without_data(self) -> Self:
        """An admin as any role, with any attributes, and no data."""
        return replace(self, roles=None, attributes={}, delegate=True, reads_data=False)

    def _roles(self, asked: tuple[str, ...], policy: "Policy") -> tuple[str, ...]:
        if self.roles is None:
            if not asked:
                raise BadRequest("Name at least one role to act for, with --role or `roles`.")
            return asked
        # One identity serves every database, and each has roles of its own.
        own = tuple(sorted(role for role in self.roles if role in policy.roles))
        if not own:
            hint = " Admin rights grant no data." if self.admin else ""
            raise Forbidden(f"{self.name} has no role in this database. Ask an admin for one.{hint}")
        if not asked:
            if self.delegate and len(own) > 1:
                # An app that forgets to name its user's roles must not get the rights of all its users.
                raise BadRequest(f"Name the roles to act for, out of: {', '.join(own)}.")
            return own
        for role in asked:
            if role not in own and role not in policy.held_by(own):
                raise Forbidden(f"{self.name} may not act as {role!r}. Its roles are: {', '.join(own)}.")
        return asked

    def _attributes(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        for name, value in asked.items():
            if name in self.attributes:
                if value != self.attributes[name]:
                    raise Forbidden(
                        f"The attribute {name!r} comes from the credential, and a request cannot change it."
                    )
            elif not self.delegate:
                raise Forbidden(f"The token has no attribute {name!r}, and a request cannot add one.")
        return {**asked, **self.attributes}
