"""Asks the same questions for different roles, through the real server and client."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from assistant.client import AsyncClient
from assistant.config import Config
from assistant.messages import Reply
from assistant.server.serve import serving

_MAX_ROWS = 5


@dataclass(frozen=True)
class Asker:
    role: str
    rights: str
    attributes: Mapping[str, str] = field(default_factory=dict)


STAFF = Asker("staff", "reads the staff directory, without salaries")
SALES = Asker("sales", "reads only the customers in Korea, and their orders", {"country": "Korea"})
SUPPORT = Asker("support", "reads no amounts, and only the domain of an email address")
FINANCE = Asker("finance", "reads all the money, and no contact details")

# In turn: a column grant, a row filter and a mask.
QUESTIONS = {
    "What is the average salary of employees for each title?": (FINANCE, STAFF),
    "What is the total amount of orders for each status?": (SALES, SUPPORT),
    "List the name and email of all customers.": (SUPPORT, FINANCE),
}

Replies = dict[str, dict[str, asyncio.Task[Reply]]]


@asynccontextmanager
async def asking(config: Config) -> AsyncIterator[Replies]:
    """Start a server, and give the replies to come, by question and role. All are sent at once, to share a batch."""
    async with serving(config, "127.0.0.1:0") as address, AsyncClient(address, config_folder=config.folder) as client:

        def ask(question: str, asker: Asker) -> asyncio.Task[Reply]:
            call = client.ask(
                question, roles=[asker.role], attributes=asker.attributes, execute=True, max_rows=_MAX_ROWS
            )
            return asyncio.create_task(call)

        replies = {
            question: {asker.role: ask(question, asker) for asker in askers} for question, askers in QUESTIONS.items()
        }
        calls = [call for by_role in replies.values() for call in by_role.values()]
        try:
            yield replies
        finally:
            for call in calls:
                call.cancel()
            await asyncio.gather(*calls, return_exceptions=True)
