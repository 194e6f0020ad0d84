"""The standard health service, kept true by probing."""

import asyncio
import logging
from collections.abc import Mapping

import grpc
from grpc_health.v1 import health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse

from assistant.server.grpc.interceptor import CallContext
from assistant.server.metrics import Metrics
from assistant.service.replica import Replica

log = logging.getLogger(__name__)

_PROBE_EVERY_SECONDS = 1


class HealthServicer(health_pb2_grpc.HealthServicer):  # type: ignore[misc]
    """gRPC's own never ends a Watch, so every stop would wait for it as for a call under way."""

    def __init__(self) -> None:
        self._healthy: Mapping[str, bool] = {}
        self._stopping = False
        self._changed = asyncio.Event()

    def set(self, healthy: Mapping[str, bool]) -> None:
        self._healthy = healthy
        self._changed.set()
        self._changed = asyncio.Event()

    async def enter_graceful_shutdown(self) -> None:
        self._stopping = True
        self.set(self._healthy)

    async def Check(self, request: HealthCheckRequest, context: CallContext) -> HealthCheckResponse:
        if request.service not in self._healthy:
            await context.abort(grpc.StatusCode.NOT_FOUND)
        return self._status(request.service)

    async def Watch(self, request: HealthCheckRequest, context: CallContext) -> None:
        sent = None
        while True:
            changed, last = self._changed, self._stopping
            if (status := self._status(request.service)) != sent:
                await context.write(sent := status)
            if last:
                return
            await changed.wait()

    def _status(self, service: str) -> HealthCheckResponse:
        if service not in self._healthy:
            return HealthCheckResponse(status="SERVICE_UNKNOWN")
        return HealthCheckResponse(status="SERVING" if self._healthy[service] and not self._stopping else "NOT_SERVING")


class HealthProber:
    """Probes the replica's parts, and tells the health service and the metrics."""

    def __init__(self, replica: Replica, metrics: Metrics) -> None:
        self.servicer = HealthServicer()
        self._replica = replica
        self._metrics = metrics
        self._known: dict[str, bool] = {}

    async def update(self) -> None:
        parts = await self._replica.health()
        for part, healthy in parts.items():
            self._metrics.healthy.labels(part).set(healthy)
            if healthy != self._known.get(part, True):
                log.warning("health changed", extra={"fields": {"part": part, "healthy": healthy}})
        statuses = parts | {
            "": all(parts.values()),
            "assistant.v1.AssistantService": all(parts.values()),
            "assistant.v1.PolicyService": parts["state"],
            "assistant.v1.AdminService": parts["state"],
        }
        self.servicer.set(statuses)
        self._known = statuses

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(_PROBE_EVERY_SECONDS)
            await self.update()
