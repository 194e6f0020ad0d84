"""The admin client with no server: it calls the gRPC servicers directly, on the configured state store."""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from assistant.cli.admin.client import AdminClient
from assistant.config import Config, load_config
from assistant.identity import Caller
from assistant.server.grpc.admin import AdminServicer
from assistant.server.grpc.policy import PolicyServicer
from assistant.service.admin.admin import Admin
from assistant.state import State

if TYPE_CHECKING:
    from assistant.service.active_policy import ActivePolicy
    from assistant.service.database import LiveDatabase
    from policy import Catalog


@dataclass(frozen=True)
class LocalAdminBackend:
    config: Config
    state: State
    stack: ExitStack
    _opened: "dict[str, tuple[LiveDatabase, ActivePolicy]]" = field(default_factory=dict)

    async def catalog(self, database: str) -> "Catalog":
        from assistant.databases import open_database

        with open_database(self.config.databases[database].url) as opened:
            return opened.catalog()

    async def serving(self, database: str) -> "tuple[LiveDatabase, ActivePolicy]":
        """Under the stored policy, and not a file that has been edited since."""
        from assistant.service.database import LiveDatabase
        from policy import Policy
        from policy.files import read_text

        if database not in self._opened:
            live = LiveDatabase(database, self.config.databases[database])
            self.stack.callback(live.database.close)
            stored = self.state.revisions.latest(database)
            text, revision = (stored.text, stored.number) if stored else (read_text(live.settings.policy), 0)
            self._opened[database] = live, await live.enforce(Policy.from_yaml(text), revision)
        return self._opened[database]

    async def try_release(self, release_id: str | None) -> None:
        """Reads it back whole. Its model is for the replicas to load, and they report how that went."""
        if release_id:
            self.state.releases.load(release_id)

    async def refresh(self) -> None:
        """Nothing is served here."""

    follow_releases = refresh


@contextmanager
def local_client(path: Path) -> Iterator[AdminClient]:
    config = load_config(path)
    with State(config.state) as state, ExitStack() as stack, asyncio.Runner() as runner:
        admin = Admin(LocalAdminBackend(config, state, stack), Caller.operator())
        # A servicer has the methods of its stub, which `send` calls as gRPC would.
        servicers: tuple[Any, Any] = PolicyServicer(lambda: admin), AdminServicer(lambda: admin)

        def send(method: Any, request: Any) -> Any:
            return runner.run(method(_streamed(request) if isinstance(request, Iterator) else request, None))

        yield AdminClient(*servicers, send)


async def _streamed(requests: Iterator[Any]) -> AsyncIterator[Any]:
    for request in requests:
        yield request
