"""Where the policy in force comes from: a command reads it once, and a replica follows the state store."""

import asyncio
import logging
import math
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Protocol

from assistant.errors import Unavailable
from assistant.service.active_policy import ActivePolicy
from assistant.service.database import LiveDatabase
from assistant.service.policies import policy_file
from assistant.state import State
from policy import Policy, PolicyError

log = logging.getLogger(__name__)

# No decision rests on knowledge of the store that is older than this, which leaves a margin within two seconds.
_MAX_AGE_SECONDS = 1.5
_REFRESH_TIMEOUT_SECONDS = 3


class PolicySource(Protocol):
    async def active(self, live: LiveDatabase) -> ActivePolicy:
        """Raises Unavailable rather than return a policy that may have been replaced."""


class CommandPolicies:
    """Reads each database's policy when a request first needs it, and keeps that."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._reading: dict[str, asyncio.Task[ActivePolicy]] = {}

    async def active(self, live: LiveDatabase) -> ActivePolicy:
        if live.name not in self._reading:
            self._reading[live.name] = asyncio.create_task(self._read(live))
        return await asyncio.shield(self._reading[live.name])

    async def _read(self, live: LiveDatabase) -> ActivePolicy:
        path = live.settings.policy
        text, revision = await asyncio.to_thread(
            policy_file.in_force, self._state, live.name, path, live.database.catalog
        )
        return await live.enforce(Policy.from_yaml(text, source=str(path)), revision)


class ReplicaPolicies:
    """Keeps each database on the store's newest revision."""

    def __init__(self, state: State, databases: Mapping[str, LiveDatabase]) -> None:
        self._state = state
        self._databases = databases
        self._confirmed = dict.fromkeys(databases, -math.inf)
        self._refreshing = asyncio.Lock()
        # Its own thread, so that a revocation never queues behind other work.
        self._thread = ThreadPoolExecutor(1, "policies")

    async def start(self) -> None:
        """Record each policy file that has changed, and enforce the newest revisions."""
        for name, live in self._databases.items():
            catalog = await asyncio.to_thread(live.database.catalog)
            newest = await asyncio.to_thread(policy_file.reconcile, self._state, name, live.settings.policy, catalog)
            await live.enforce(Policy.from_yaml(newest.text), newest.number, catalog)

    async def active(self, live: LiveDatabase) -> ActivePolicy:
        oldest = time.monotonic() - _MAX_AGE_SECONDS
        if self._confirmed[live.name] < oldest:
            # A busy replica may only be late with its poll, so ask the store before refusing.
            with suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_REFRESH_TIMEOUT_SECONDS), self._refreshing:
                    if self._confirmed[live.name] < oldest:
                        await self._refresh()
        if self._confirmed[live.name] < oldest or not live.active_policy:
            raise Unavailable(
                "The state store cannot confirm the newest policy, so nothing is decided. Try again soon."
            )
        return live.active_policy

    async def refresh(self) -> None:
        async with self._refreshing:
            await self._refresh()

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    async def _refresh(self) -> None:
        loop = asyncio.get_running_loop()
        asked = time.monotonic()
        heads = await loop.run_in_executor(self._thread, self._state.revisions.heads)
        unusable = []
        for name, live in self._databases.items():
            if name not in heads:
                unusable.append(f"{name} has no policy in the state store; start the server again to record its file")
                continue
            if not live.active_policy or live.active_policy.revision != heads[name]:
                try:
                    newest = await loop.run_in_executor(self._thread, self._state.revisions.get, name, heads[name])
                    policy = await loop.run_in_executor(self._thread, Policy.from_yaml, newest.text)
                    await live.enforce(policy, newest.number)
                except PolicyError as error:
                    unusable.append(f"the newest policy of {name} cannot be used: {error}")
                    continue
                log.info("policy in force", extra={"fields": {"database": name, "revision": newest.number}})
            self._confirmed[name] = asked
        if unusable:
            raise Unavailable("; ".join(unusable))
