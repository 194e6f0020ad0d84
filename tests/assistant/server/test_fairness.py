"""A caller who asks for much delays only itself. Gates hold the work, so these assert order and not time."""

import asyncio
import random
import threading
from collections import Counter
from contextlib import AsyncExitStack, asynccontextmanager, closing

from assistant.client import AsyncClient
from assistant.databases import Database
from assistant.databases.engines import CONNECTIONS
from assistant.errors import Overloaded
from assistant.identity.authenticator import new_key
from assistant.service.limits import GuardThreads, QuestionQueue
from assistant.service.semaphore import PerCallerSemaphore
from tests.assistant.server.installation import NAMES, HeldModel, eventually


@asynccontextmanager
async def apps(site, count, **limits):
    keys, digests = zip(*(new_key() for _ in range(count)), strict=True)
    known = {f"app{number}": {"sha256": digest, "roles": ["staff"]} for number, digest in enumerate(digests)}
    site.configure(identity={"keys": known}, limits=limits)
    async with site.client(keys[0]) as first, AsyncExitStack() as stack:
        others = [AsyncClient(str(first.address), token=key, timeout=60) for key in keys[1:]]
        yield first, *[await stack.enter_async_context(client) for client in others]


def arrivals(monkeypatch):
    """The callers whose questions have reached the queue."""
    callers, hold = [], QuestionQueue.hold
    monkeypatch.setattr(QuestionQueue, "hold", lambda queue, caller: callers.append(caller) or hold(queue, caller))
    return callers


async def test_anothers_question_is_next_after_250_of_one_key(site, monkeypatch):
    arrived, begun, finish, script = arrivals(monkeypatch), [], asyncio.Semaphore(0), site.model.script

    async def one_at_a_time(request):
        begun.append("other" if "Who else?" in request.messages[-1].content else "greedy")
        await finish.acquire()
        return script(request)

    site.model.script = one_at_a_time
    async with apps(site, 2) as (greedy, other):
        asking = [asyncio.create_task(greedy.ask("Who?")) for _ in range(250)]
        await eventually(lambda: len(arrived) == 250 and len(begun) == 32)
        asking.append(asyncio.create_task(other.ask("Who else?")))
        await eventually(lambda: len(arrived) == 251)
        while "other" not in begun:
            calls = len(begun)
            finish.release()
            await eventually(lambda calls=calls: len(begun) > calls)
        assert sum(task.done() for task in asking) <= 1
        for task in asking:
            task.cancel()


async def test_a_full_queue_refuses_the_caller_with_most_in_it(site, monkeypatch):
    arrived, held = arrivals(monkeypatch), HeldModel(site)
    async with apps(site, 2, concurrent_questions=1, queued_questions=4) as (greedy, other):
        greedys = [asyncio.create_task(greedy.ask("Who?")) for _ in range(5)]
        await eventually(lambda: len(arrived) == 5)
        others = [asyncio.create_task(other.ask("Who?")) for _ in range(3)]
        await eventually(lambda: len(arrived) == 8)
        held.release()
        for asking, answered, refused in ((greedys, 3, 2), (others, 2, 1)):
            replies = await asyncio.gather(*asking, return_exceptions=True)
            assert Counter(isinstance(reply, Overloaded) or reply.outcome for reply in replies) == {
                "answered": answered,
                True: refused,
            }


async def test_one_callers_probes_leave_connections_for_others(site, monkeypatch):
    probing, finish, run = [], asyncio.Event(), Database.run

    async def held_for_departments(database, sql, **limits):
        if "departments" in sql:
            probing.append(sql)
            await finish.wait()
        return await run(database, sql, **limits)

    monkeypatch.setattr(Database, "run", held_for_departments)
    drafted = []

    def script(request):
        drafted.append(request)
        return "SELECT name FROM departments" if "Which units?" in request.messages[-1].content else NAMES

    site.model.script = script
    async with apps(site, 2) as (greedy, other):
        asking = [asyncio.create_task(greedy.ask("Which units?")) for _ in range(CONNECTIONS + 4)]
        await eventually(lambda: len(drafted) >= len(asking))
        assert (await other.ask("Who?", execute=True)).rows
        assert len(probing) == 12
        finish.set()
        assert all(reply.ok for reply in await asyncio.gather(*asking))


async def test_two_callers_slow_queries_leave_a_connection_for_a_third(site, monkeypatch):
    arrived, finish, acquire = [], asyncio.Event(), PerCallerSemaphore.acquire

    async def held_for_the_greedy(slots, caller):
        if greedy := caller != "key:app2" and slots._reserved:
            arrived.append(caller)
        await acquire(slots, caller)
        if greedy:
            await finish.wait()

    monkeypatch.setattr(PerCallerSemaphore, "acquire", held_for_the_greedy)
    async with apps(site, 3) as (*greedy, other):
        running = [asyncio.create_task(app.execute(NAMES)) for app in greedy for _ in range(CONNECTIONS)]
        await eventually(lambda: len(arrived) == len(running))
        assert (await other.execute(NAMES)).rows
        finish.set()
        assert all(reply.rows for reply in await asyncio.gather(*running))


async def test_a_caller_who_hangs_up_on_slow_checks_takes_no_more_threads():
    begun, finish = [], threading.Event()
    with closing(GuardThreads()) as threads:
        try:
            for _ in range(10):
                check = asyncio.create_task(threads.run("greedy", lambda: begun.append(1) or finish.wait(60)))
                await asyncio.sleep(0.01)
                check.cancel()
            assert await threads.run("other", lambda: "checked") == "checked"
            assert len(begun) <= 3
        finally:
            finish.set()


async def test_two_greedy_callers_do_not_keep_a_third_waiting():
    slots = PerCallerSemaphore(4, per_caller=3)
    for caller in "aaab":
        await slots.acquire(caller)
    waiting = {caller: asyncio.create_task(slots.acquire(caller)) for caller in "abc"}
    await asyncio.sleep(0)
    slots.release("a")
    done, rest = await asyncio.wait(waiting.values(), return_when=asyncio.FIRST_COMPLETED)
    assert done == {waiting["c"]}
    for task in rest:
        task.cancel()


async def test_no_place_is_lost_or_doubled_when_callers_leave_or_are_displaced_at_any_moment():
    dice, slots, held, tasks = random.Random(0), PerCallerSemaphore(4, per_caller=3), Counter(), []

    async def work(caller):
        async with slots.hold(caller):
            held[caller] += 1
            try:
                assert held[caller] <= 3
                assert held.total() <= 4
                for _ in range(dice.randrange(12)):
                    await asyncio.sleep(0)
            finally:
                held[caller] -= 1

    for _ in range(3000):
        tasks.append(asyncio.create_task(work(dice.choice("aaabc"))))
        if dice.random() < 0.5:
            dice.choice(tasks[-30:]).cancel()
        if dice.random() < 0.1:
            slots.displace("c", Overloaded())
        await asyncio.sleep(0)
    ends = await asyncio.wait_for(asyncio.gather(*tasks, return_exceptions=True), 60)
    assert set(map(type, ends)) == {type(None), asyncio.CancelledError, Overloaded}
    for caller in "aaab":
        await asyncio.wait_for(slots.acquire(caller), 60)
    assert (slots.all_taken, slots.waiting) == (True, 0)
