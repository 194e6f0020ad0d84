"""Starts the server, and stops it cleanly."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from assistant.config import Config
from assistant.config.identity import IdentitySettings
from assistant.errors import SetupError
from assistant.identity.authenticator import Authenticator
from assistant.identity.owner_token import announce, ensure_token
from assistant.identity.tls import server_credentials
from assistant.models import open_model
from assistant.server.grpc.admin import AdminServicer
from assistant.server.grpc.assistant import AssistantServicer
from assistant.server.grpc.health import HealthProber
from assistant.server.grpc.interceptor import AuthInterceptor, current_caller
from assistant.server.grpc.policy import PolicyServicer
from assistant.server.http.app import WebServer
from assistant.server.metrics import Metrics
from assistant.service.admin.admin import Admin
from assistant.service.releases import ModelOpener
from assistant.service.replica import Replica, running_replica
from assistant.v1 import admin_pb2_grpc, assistant_pb2_grpc, policy_pb2_grpc
from assistant.wire import Address

log = logging.getLogger(__name__)

# Under Kubernetes' default of 30, after which the process is killed.
_GRACE_SECONDS = 25
_OPTIONS = [
    ("grpc.so_reuseport", 0),  # else a second server on the same port would silently take half of the calls
    # A client that vanishes without closing its connection still has its work cancelled.
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),
    # A question can be silent for minutes, and by default gRPC hangs up on a client that pings meanwhile.
    ("grpc.http2.min_ping_interval_without_data_ms", 500),
    ("grpc.keepalive_permit_without_calls", 1),
    # Past a thousand waiting calls gRPC would cancel some, before our limits could answer them.
    ("grpc.server.max_pending_requests", 20_000),
    ("grpc.server.max_pending_requests_hard_limit", 30_000),
    ("grpc.max_receive_message_length", 8 * 2**20),  # a large policy
    ("grpc.max_metadata_size", 64 * 1024),  # a JWT that lists many groups
]


@asynccontextmanager
async def serving(
    config: Config,
    listen: str,
    *,
    metrics_listen: str | None = None,
    web: WebServer | None = None,
    opener: ModelOpener = open_model,
    refresh_profiles: bool = False,
) -> AsyncIterator[str]:
    """Serve while the block runs, and give the address, in which port 0 has become a real one.

    On leaving, new calls are refused and those under way may finish.
    """
    address = _permitted_address(listen, config.identity)
    async with AsyncExitStack() as stack:
        metrics = Metrics()
        if metrics_listen:
            stack.enter_context(metrics.served(_permitted_address(metrics_listen, config.identity)))
        owner_token = ensure_token(config.folder) if config.identity.uses_owner_token else None
        authenticator = Authenticator(config.identity, owner_token)
        stack.push_async_callback(authenticator.close)
        interceptor = AuthInterceptor(authenticator, metrics, config.limits.query_seconds)
        server = grpc.aio.server(interceptors=[interceptor], options=_OPTIONS)
        credentials = server_credentials(config.identity.tls) if config.identity.tls else None
        if web:
            stack.enter_context(
                web.bound(_permitted_address(web.listen, config.identity), config.identity.tls, owner_token)
            )
        address.listen("--listen").close()  # gRPC would tell only after the model's slow load, and not why
        if not (credentials or address.is_loopback):
            log.warning("no TLS on %s: tokens and rows travel in the clear unless a proxy encrypts them", address)

        replica = await stack.enter_async_context(running_replica(config, opener, refresh_profiles=refresh_profiles))
        metrics.watch(replica)
        prober = HealthProber(replica, metrics)
        await prober.update()
        _add_services(server, replica, prober)
        address = _bind(server, address, credentials)
        if owner_token:
            stack.enter_context(announce(config.folder, address))
        await server.start()
        probing = asyncio.create_task(prober.follow())
        try:
            if web:
                await web.start(replica, authenticator, metrics, _GRACE_SECONDS)
            yield str(address)
        finally:
            probing.cancel()
            await prober.servicer.enter_graceful_shutdown()
            await asyncio.gather(server.stop(_GRACE_SECONDS), *([web.stop()] if web else []))


def _permitted_address(text: str, identity: IdentitySettings) -> Address:
    address = Address.parse(text)
    if not (address.is_loopback or identity.configured):
        raise SetupError(
            f"Will not listen on {address}: with no keys, OIDC or certificates under `identity`, the server is for "
            "this machine only. Add one (`rolesql key new` makes an API key), or listen on 127.0.0.1."
        )
    return address


def _bind(server: grpc.aio.Server, address: Address, credentials: grpc.ServerCredentials | None) -> Address:
    target = str(address)
    try:
        port = server.add_secure_port(target, credentials) if credentials else server.add_insecure_port(target)
    except RuntimeError:
        raise SetupError(f"Cannot listen on {address}. Choose another address with --listen.") from None
    return address._replace(port=port)


def _add_services(server: grpc.aio.Server, replica: Replica, prober: HealthProber) -> None:
    def admin() -> Admin:
        return Admin(replica, current_caller())

    assistant_pb2_grpc.add_AssistantServiceServicer_to_server(AssistantServicer(replica.service), server)
    policy_pb2_grpc.add_PolicyServiceServicer_to_server(PolicyServicer(admin), server)
    admin_pb2_grpc.add_AdminServiceServicer_to_server(AdminServicer(admin), server)
    health_pb2_grpc.add_HealthServicer_to_server(prober.servicer, server)
    ours = [f"assistant.v1.{name}Service" for name in ("Assistant", "Policy", "Admin")]
    reflection.enable_server_reflection([*ours, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
