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
import time
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

from assistant.databases.engines import MAX_ROW_BYTES
from assistant.databases.errors import TOO_LARGE, QueryError

_LOOK_EVERY_SECONDS = 0.01
_BYTES_RECEIVED = struct.Struct("128xQ")  # in Linux's tcp_info

_Row = TypeVar("_Row")


@dataclass(eq=False)
class _WatchedSocket:
    connection: socket.socket
    start: int | None = None  # the bytes that had been read at the first look since the last row
    is_over_limit: bool = False


_watched: set[_WatchedSocket] = set()
_changed = threading.Condition()


def within_message_limit(descriptor: int, rows: Iterator[_Row]) -> Generator[_Row, None, None]:
    """Pass on the rows that arrive at this socket."""
    watched = _WatchedSocket(socket.socket(fileno=os.dup(descriptor)))
    with _changed:
        _start_watching(os.getpid())
        _watched.add(watched)
        _changed.notify()
    try:
        for row in rows:
            watched.start = None
            yield row
    except Exception:
        if watched.is_over_limit:
            raise QueryError(TOO_LARGE) from None
        raise
    finally:
        with _changed, watched.connection:
            _watched.remove(watched)


@cache
def _start_watching(process: int) -> None:
    if sys.platform == "linux":  # only Linux counts a socket's bytes, and only for TCP
        threading.Thread(target=_watch, name="rolesql-message-limit", daemon=True).start()


def _watch() -> None:
    while True:
        with _changed:
            _changed.wait_for(lambda: _watched)
            for watched in _watched:
                with suppress(OSError, struct.error):
                    read, start = _bytes_read(watched.connection), watched.start
                    if start is None:
                        watched.start = read
                    elif read - start > 2 * MAX_ROW_BYTES:
                        watched.is_over_limit = True
                        watched.connection.shutdown(socket.SHUT_RDWR)
        time.sleep(_LOOK_EVERY_SECONDS)


def _bytes_read(connection: socket.socket) -> int:
    [received] = _BYTES_RECEIVED.unpack(
        connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, _BYTES_RECEIVED.size)
    )
    [waiting] = struct.unpack("i", fcntl.ioctl(connection, termios.FIONREAD, bytes(4)))
    return int(received - waiting)
