"""The service, in this process or over the network, behind the same calls."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from assistant.cli.options import refuse_idle_token
from assistant.messages import Ask, Reply, RequestScope, Schema, Statement, joined

_AT_ONCE = 16


@dataclass(frozen=True)
class ServiceClient:
    ask: Callable[[Ask], Awaitable[Reply]]
    check: Callable[[Statement], Awaitable[Reply]]
    execute: Callable[[Statement], Awaitable[Reply]]
    describe: Callable[[RequestScope], Awaitable[Schema]]
    at_once: int  # how many questions it is worth having under way


@asynccontextmanager
async def connect(
    config: Path, server: str | None, token: str | None, *, lasting: bool = False
) -> AsyncIterator[ServiceClient]:
    """A `lasting` command follows the state store as a server does. Any other reads the policy once."""
    refuse_idle_token(server, token)
    async with _over_the_network(config, server, token) if server else _in_this_process(config, lasting) as reach:
        yield reach


@asynccontextmanager
async def _in_this_process(path: Path, lasting: bool) -> AsyncIterator[ServiceClient]:
    from assistant.config import load_config
    from assistant.identity import Caller
    from assistant.service.replica import local_service, running_replica

    config, caller = load_config(path), Caller.operator()
    async with AsyncExitStack() as stack:
        if lasting:
            service = (await stack.enter_async_context(running_replica(config, wait_for_model=False))).service
        else:
            service = await stack.enter_async_context(local_service(config))

        async def execute(statement: Statement) -> Reply:
            return joined([batch async for batch in service.execute(caller, statement)])

        at_once = min(_AT_ONCE, config.limits.concurrent_questions, config.limits.concurrent_calls_per_caller)
        describe = partial(service.describe, caller)
        yield ServiceClient(partial(service.ask, caller), partial(service.check, caller), execute, describe, at_once)


@asynccontextmanager
async def _over_the_network(config: Path, server: str, token: str | None) -> AsyncIterator[ServiceClient]:
    from assistant.client import AsyncClient

    async with AsyncClient(server, token=token, config_folder=config.parent) as client:
        yield ServiceClient(
            lambda ask: client.ask(**vars(ask)),
            lambda one: client.check(one.sql, database=one.database, roles=one.roles, attributes=one.attributes),
            lambda statement: client.execute(**vars(statement)),
            lambda scope: client.describe_schema(**vars(scope)),
            _AT_ONCE,
        )
