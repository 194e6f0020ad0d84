"""The HTTP server. It runs on the gRPC server's event loop, which starts and stops it."""

import asyncio
import logging
import secrets
import ssl
from collections.abc import Generator, Iterator
from contextlib import contextmanager

import uvicorn
from starlette.applications import Starlette
from uvicorn.protocols.http.h11_impl import H11Protocol

from assistant.config.identity import TlsSettings
from assistant.identity.authenticator import Authenticator
from assistant.server import console
from assistant.server.http import api
from assistant.server.http.requests import HttpBackend
from assistant.server.metrics import Metrics
from assistant.service.replica import Replica
from assistant.wire import Address

log = logging.getLogger(__name__)


class WebServer:
    """Pass it to `assistant.server.serve.serving`."""

    def __init__(self, listen: str) -> None:
        self.listen = listen
        self.url = ""
        """Once it is bound. Port 0 has become a real one."""
        self.owner_link = ""
        """Signs a browser in with the owner's token, where the server has one. It is as secret as the token."""
        self._link_codes: dict[str, str] = {}
        self._running: tuple[uvicorn.Server, asyncio.Task[None]] | None = None

    def one_time_link(self, token: str) -> str:
        """Signs the first browser that opens it in with this credential."""
        code = secrets.token_urlsafe(32)
        self._link_codes[code] = token
        return f"{self.url}/enter?code={code}"

    @contextmanager
    def bound(self, address: Address, tls: TlsSettings | None, owner_token: str | None) -> Iterator[None]:
        """Before the model's slow load, so that a port in use shows at once."""
        self._socket = address.listen("--console")
        if not (tls or address.is_loopback):
            log.warning("no TLS on %s: tokens and rows travel in the clear unless a proxy encrypts them", address)
        with self._socket:
            self._tls = tls
            self.url = f"{'https' if tls else 'http'}://{address._replace(port=self._socket.getsockname()[1])}"
            self.owner_link = f"{self.url}/enter?token={owner_token}" if owner_token else ""
            yield

    async def start(self, replica: Replica, authenticator: Authenticator, metrics: Metrics, grace: int) -> None:
        backend, tls = HttpBackend(replica, authenticator, metrics), self._tls
        config = uvicorn.Config(
            Starlette(routes=[*api.routes(backend), *console.routes(backend, self._link_codes)]),
            http=_PeerProtocol,
            ws="none",
            lifespan="off",
            log_config=None,
            headers=[("X-Content-Type-Options", "nosniff")],
            server_header=False,
            timeout_graceful_shutdown=grace,
            ssl_certfile=tls.certificate if tls else None,
            ssl_keyfile=tls.key if tls else None,
            ssl_ca_certs=tls.client_ca if tls else None,
            ssl_cert_reqs=ssl.CERT_REQUIRED if tls and tls.client_ca else ssl.CERT_NONE,
        )
        config.load()
        server = _ServerWithoutSignals(config)
        self._running = server, asyncio.create_task(server.serve([self._socket]))

    async def stop(self) -> None:
        """Requests under way may finish."""
        if self._running:
            server, serving = self._running
            server.should_exit = True
            await serving


class _ServerWithoutSignals(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Generator[None, None, None]:
        """The command handles them."""
        yield


class _PeerProtocol(H11Protocol):
    """Hands on the socket's addresses and the client's certificate, which uvicorn keeps to itself. It logs no URL."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # A URL may hold a token. Despite its own setting, uvicorn would log to any handler that is added later.
        self.access_log = False
        # A request's own `client` follows X-Forwarded-For, which any local process may write.
        self.app_state = self.app_state | {"addresses": (self.client, self.server)}
        tls = transport.get_extra_info("ssl_object")
        if certificate := tls and tls.getpeercert(binary_form=True):
            self.app_state = self.app_state | {"certificate": ssl.DER_cert_to_PEM_cert(certificate).encode()}
