"""The service, in this process or over the network, behind the same calls."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from assistant.cli.options import refuse_unused_token
from assistant.messages import Ask, Feedback, Reply, RequestScope, Schema, Statement, joined

_CONCURRENCY = 16


@dataclass(frozen=True)
class ServiceClient:
    ask: Callable[[Ask], Awaitable[Reply]]
    check: Callable[[Statement], Awaitable[Reply]]
    execute: Callable[[Statement], Awaitable[Reply]]
    describe: Callable[[RequestScope], Awaitable[Schema]]
    send_feedback: Callable[[Feedback], Awaitable[Reply | None]]
    concurrency: int  # how many questions it is worth having under way


@asynccontextmanager
async def connect(
    config: Path, server: str | None, token: str | None, *, follow_state: bool = False
) -> AsyncIterator[ServiceClient]:
    """With `follow_state` it follows the state store as a server does. Without, it reads the policy once."""
    refuse_unused_token(server, token)
    async with _remote(config, server, token) if server else _local(config, follow_state) as client:
        yield client


@asynccontextmanager
async def _local(path: Path, follow_state: bool) -> AsyncIterator[ServiceClient]:
    from assistant.config import load_config
    from assistant.identity import Caller
    from assistant.service.replica import local_service, running_replica

    config, caller = load_config(path), Caller.operator()
    async with AsyncExitStack() as stack:
        if follow_state:
            service = (await stack.enter_async_context(running_replica(config, wait_for_model=False))).service
        else:
            service = await stack.enter_async_context(local_service(config))

        async def execute(statement: Statement) -> Reply:
            return joined([batch async for batch in service.execute(caller, statement)])

        concurrency = min(_CONCURRENCY, config.limits.concurrent_questions, config.limits.concurrent_calls_per_caller)
        describe, send_feedback = partial(service.describe, caller), partial(service.take_feedback, caller)
        yield ServiceClient(
            partial(service.ask, caller), partial(service.check, caller), execute, describe, send_feedback, concurrency
        )


@asynccontextmanager
async def _remote(config: Path, server: str, token: str | None) -> AsyncIterator[ServiceClient]:
    from assistant.client import AsyncClient

    async with AsyncClient(server, token=token, config_folder=config.parent) as client:
        yield ServiceClient(
            lambda ask: client.ask(**vars(ask)),
            lambda statement: client.check(
                statement.sql, database=statement.database, roles=statement.roles, attributes=statement.attributes
            ),
            lambda statement: client.execute(**vars(statement)),
            lambda scope: client.describe_schema(**vars(scope)),
            lambda feedback: client.send_feedback(
                feedback.request_id,
                helpful=feedback.helpful,
                comment=feedback.comment,
                corrected_sql=feedback.corrected_sql or "",
            ),
            _CONCURRENCY,
        )
