"""Running code that nobody trusts: bubblewrap around any command, and a far stricter worker for each skill."""

from assistant.sandbox.launcher import NoSandbox, confine, require

__all__ = ["NoSandbox", "confine", "require"]
