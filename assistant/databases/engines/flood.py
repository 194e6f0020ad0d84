"""Hang up on a server that sends one huge message, which its driver would read whole.

A PostgreSQL error quotes the value that caused it, whatever its size, and no setting shortens it.
"""

import fcntl
import os
import socket
import struct
import sys
import termios
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from typing import TypeVar

from assistant.databases.engines import MAX_ROW_BYTES
from assistant.databases.faults import TOO_LARGE, QueryError

_LOOK_EVERY_SECONDS = 0.01
_BYTES_RECEIVED = struct.Struct("128xQ")  # in Linux's tcp_info

_Row = TypeVar("_Row")


def unless_flooded(descriptor: int, rows: Iterator[_Row]) -> Generator[_Row, None, None]:
    """Pass on the rows that arrive at this socket. Only Linux counts a socket's bytes, and only for TCP."""
    done, flooded = threading.Event(), threading.Event()
    delivered = 0

    def watch(line: socket.socket) -> None:
        with line, suppress(OSError, struct.error):
            seen, start = delivered, _bytes_read(line)
            while not done.wait(_LOOK_EVERY_SECONDS):
                read = _bytes_read(line)
                if seen != delivered:
                    seen, start = delivered, read
                elif read - start > 2 * MAX_ROW_BYTES:
                    flooded.set()
                    line.shutdown(socket.SHUT_RDWR)
                    return

    if sys.platform == "linux":
        threading.Thread(target=watch, args=[socket.socket(fileno=os.dup(descriptor))], daemon=True).start()
    try:
        for row in rows:
            delivered += 1
            yield row
    except Exception:
        if flooded.is_set():
            raise QueryError(TOO_LARGE) from None
        raise
    finally:
        done.set()


def _bytes_read(line: socket.socket) -> int:
    [received] = _BYTES_RECEIVED.unpack(line.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size))
    [waiting] = struct.unpack("i", fcntl.ioctl(line, termios.FIONREAD, bytes(4)))
    return int(received - waiting)
