"""Who is calling, and which roles and attributes they may use. Only a server needs `authenticator.py`."""

from assistant.identity.caller import Caller, EffectiveIdentity

__all__ = ["Caller", "EffectiveIdentity"]
