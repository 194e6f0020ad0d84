"""Prometheus metrics. No label holds a caller's name or text."""

from collections.abc import Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from assistant.errors import SetupError
from assistant.service.replica import Replica
from assistant.wire import Address

_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)


class Metrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._calls = Counter("rolesql_calls", "Calls, by how they ended.", ["method", "status"], registry=registry)
        self._seconds = Histogram(
            "rolesql_call_seconds", "How long calls took.", ["method"], buckets=_BUCKETS, registry=registry
        )
        self.healthy = Gauge("rolesql_healthy", "1 while a part answers.", ["part"], registry=registry)

    def observe(self, method: str, status: str, seconds: float) -> None:
        self._calls.labels(method, status).inc()
        self._seconds.labels(method).observe(seconds)

    def watch(self, replica: Replica) -> None:
        self._registry.register(_ReplicaCollector(replica))

    @contextmanager
    def served(self, address: Address) -> Iterator[None]:
        try:
            server, _ = start_http_server(address.port, address.host, self._registry)
        except OSError as error:
            raise SetupError(
                f"Cannot serve metrics on {address}: {error.strerror}. Choose another --metrics."
            ) from None
        try:
            yield
        finally:
            server.shutdown()
            server.server_close()


class _ReplicaCollector(Collector):
    """Runs on the scraper's thread, so it iterates over copies."""

    def __init__(self, replica: Replica) -> None:
        self._replica = replica

    def collect(self) -> Iterator[Metric]:
        service = self._replica.service
        yield GaugeMetricFamily("rolesql_questions", "Questions waiting or being answered.", service.queue.size)

        decisions = CounterMetricFamily("rolesql_decisions", "Decisions.", labels=["database", "action", "outcome"])
        for labels, count in dict(service.decisions).items():
            decisions.add_metric(labels, count)
        yield decisions

        tokens = CounterMetricFamily("rolesql_model_tokens", "Tokens that the model read and wrote.", labels=["kind"])
        for kind, count in dict(service.tokens).items():
            tokens.add_metric([kind], count)
        yield tokens

        revisions = GaugeMetricFamily("rolesql_policy_revision", "The revision in force.", labels=["database"])
        for name, live in self._replica.databases.items():
            revisions.add_metric([name], live.active_policy.revision if live.active_policy else 0)
        yield revisions

        releases = GaugeMetricFamily("rolesql_release", "The release that serves.", labels=["database", "release"])
        for name, loaded in dict(self._replica.releases.serving).items():
            releases.add_metric([name, loaded.release.id], 1)
        yield releases
