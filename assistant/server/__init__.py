"""The gRPC front of the service."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from assistant.server.serve import serving

__all__ = ["serving"]


def __getattr__(name: str) -> Any:
    # The admin commands call two of the servicers directly, and need nothing else of a server.
    if name == "serving":
        from assistant.server.serve import serving

        return serving
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
