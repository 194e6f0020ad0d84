"""The admin services with no server: the same servicers, on the state store that the configuration names."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assistant.config import Config, load_config
from assistant.identity import Caller
from assistant.server.grpc.admin import AdminServicer
from assistant.server.grpc.policy import PolicyServicer
from assistant.service.admin.admin import Admin
from assistant.state import State

if TYPE_CHECKING:
    from policy import Catalog


@dataclass(frozen=True)
class LocalHost:
    config: Config
    state: State

    async def catalog(self, database: str) -> "Catalog":
        from assistant.databases import open_database

        with open_database(self.config.databases[database].url) as opened:
            return opened.catalog()

    async def try_release(self, release_id: str | None) -> None:
        """Reads it back whole. Its model is for the replicas to load, and they report how that went."""
        if release_id:
            self.state.releases.load(release_id)

    async def refresh(self) -> None:
        """Nothing is served here."""

    follow_releases = refresh


@contextmanager
def in_this_process(path: Path) -> Iterator[Callable[[str, Any], Any]]:
    config = load_config(path)
    with State(config.state) as state, asyncio.Runner() as runner:
        admin = Admin(LocalHost(config, state), Caller.operator())
        policies, others = PolicyServicer(lambda: admin), AdminServicer(lambda: admin)

        def send(method: str, request: Any) -> Any:
            handle = getattr(policies if hasattr(policies, method) else others, method)
            return runner.run(handle(_streamed(request) if isinstance(request, Iterator) else request, None))

        yield send


async def _streamed(requests: Iterator[Any]) -> AsyncIterator[Any]:
    for request in requests:
        yield request
