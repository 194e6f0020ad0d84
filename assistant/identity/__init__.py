"""Who is calling, and which roles and attributes they may use."""

from typing import TYPE_CHECKING, Any

from assistant.identity.caller import Caller, EffectiveIdentity

if TYPE_CHECKING:
    from assistant.identity.authenticator import Authenticator

__all__ = ["Authenticator", "Caller", "EffectiveIdentity"]


def __getattr__(name: str) -> Any:
    # Every command loads the settings beside this file; only a server needs the HTTP and cryptography libraries.
    if name == "Authenticator":
        from assistant.identity.authenticator import Authenticator

        return Authenticator
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
