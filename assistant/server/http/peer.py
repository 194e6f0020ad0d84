"""Which user of this machine is at the other end of a TCP connection."""

import struct
from contextlib import suppress
from ipaddress import ip_address
from pathlib import Path

_ESTABLISHED = "01"


def peer_user(peer: tuple[str, int], own: tuple[str, int]) -> int | None:
    """The uid that owns the peer's socket. None if that is closed or on another machine, or if this is not Linux."""
    wanted = [_kernel_form(*peer), _kernel_form(*own), _ESTABLISHED]
    with suppress(OSError), Path("/proc/net", "tcp6" if ":" in peer[0] else "tcp").open(encoding="ascii") as table:
        return next((int(row[7]) for row in map(str.split, table) if row[1:4] == wanted), None)
    return None


def _kernel_form(host: str, port: int) -> str:
    words = struct.iter_unpack("=I", ip_address(host).packed)
    return "".join(f"{word:08X}" for (word,) in words) + f":{port:04X}"
