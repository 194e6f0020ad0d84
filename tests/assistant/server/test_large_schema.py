"""What takes seconds on a large schema happens off the event loop."""

import asyncio
import threading

import pytest

from assistant.harness.retrieval.bm25 import Index
from assistant.harness.schema import SchemaIndex
from policy.rules.binding import Binding
from policy.rules.secrecy import VisibleCatalog
from tests.assistant.server.installation import NAMES, eventually


@pytest.mark.parametrize(
    ("owner", "step"),
    [(Binding, "known_to"), (VisibleCatalog, "_visible"), (SchemaIndex, "__init__"), (Index, "__init__")],
)
async def test_checks_go_on_during_a_roles_first_question(site, monkeypatch, owner, step):
    site.alter(f"CREATE TABLE new_to_every_cache_{owner.__name__} (id INTEGER)")
    begun, finish, work = threading.Event(), threading.Event(), getattr(owner, step)

    def held(*arguments):
        if not begun.is_set():
            begun.set()
            assert threading.current_thread() is not threading.main_thread()
            assert finish.wait(60)
        return work(*arguments)

    async with site.client() as client:
        assert (await client.check(NAMES, roles=["hr"])).ok
        monkeypatch.setattr(owner, step, held)
        asking = asyncio.create_task(client.ask("Who?", roles=["staff"]))
        try:
            await eventually(begun.is_set)
            assert (await client.check("SELECT id FROM employees", roles=["hr"])).ok
            assert not asking.done()
        finally:
            finish.set()
        assert (await asking).ok
