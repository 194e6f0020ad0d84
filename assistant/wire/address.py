"""HOST:PORT."""

import os
import socket
from ipaddress import ip_address
from typing import NamedTuple, Self

from assistant.errors import SetupError


class Address(NamedTuple):
    host: str
    port: int

    @classmethod
    def parse(cls, text: str) -> Self:
        host, _, port = text.rpartition(":")
        if not (host and "/" not in host and "@" not in host and port.isdecimal() and int(port[:6]) < 2**16):
            raise SetupError("An address is written HOST:PORT, such as 127.0.0.1:50051 or [::1]:50051.")
        return cls(host.removeprefix("[").removesuffix("]"), int(port))

    @property
    def is_loopback(self) -> bool:
        try:
            return ip_address(self.host).is_loopback
        except ValueError:
            return self.host == "localhost"

    def listen(self, option: str) -> socket.socket:
        """A socket that listens here. `option` is the one that would choose another address."""
        try:
            family, *_, place = socket.getaddrinfo(*self, type=socket.SOCK_STREAM)[0]
            return socket.create_server(place, family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
            raise SetupError(f"Cannot listen on {self}: {cause}. Choose another address with {option}.") from None

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"
