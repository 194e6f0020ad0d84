"""The path of a request: clearance, harness, guard, audit, reply. The front has already verified the caller."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import aclosing, contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING

from assistant.config import Config
from assistant.databases import DatabaseUnavailable
from assistant.errors import BadRequest, Conflict, Forbidden, SetupError, Unavailable
from assistant.identity import Caller
from assistant.messages import Ask, Feedback, Reply, RequestScope, Schema, Statement, joined
from assistant.service.clearances import prepared_clearance
from assistant.service.database import Guards, LiveDatabase
from assistant.service.limits import GuardThreads, QuestionQueue, RateLimiter
from assistant.service.releases import LiveReleases
from assistant.service.request import Decision, RequestContext, Trial, list_tables
from assistant.state import AuditRecord, State
from policy import Verdict

if TYPE_CHECKING:
    from assistant.harness import Answer, Question

log = logging.getLogger(__name__)

# An answer and its rows are one message, and gRPC's clients refuse one of over 4 MiB.
_ANSWER_BYTES = 2 * 2**20
_ATTRIBUTE_CHARS = 500_000


class Service:
    """Made by `assistant.service.replica`."""

    def __init__(
        self,
        config: Config,
        state: State,
        databases: Mapping[str, LiveDatabase],
        guards: Guards,
        releases: LiveReleases,
        threads: GuardThreads,
        indexers: Executor,
    ) -> None:
        self._config = config
        self._limits = config.limits
        self._state = state
        self._databases = databases
        self._guards = guards
        self._releases = releases
        self._threads = threads
        self._rate_limiter = RateLimiter(config.limits)
        self._indexers = indexers
        self.queue = QuestionQueue(config.limits)
        self.decisions: Counter[tuple[str, str, str]] = Counter()  # by database, action and outcome
        self.tokens: Counter[str] = Counter()

    async def ask(self, caller: Caller, ask: Ask, on_stage: Callable[[str], None] = lambda _: None) -> Reply:
        with self._rate_limiter.spend(caller.name):
            decision = await self._answer(await self._clear(caller, ask, "ask"), "ask", ask, on_stage)
            decision = replace(decision, detail={"execute": ask.execute, **decision.detail})
            reply = await self._audited(decision)
            if not (ask.execute and reply.ok):
                return reply
            on_stage("execute")
            return joined([batch async for batch in self._run(decision, ask.max_rows, _ANSWER_BYTES)])

    async def stream_ask(self, caller: Caller, ask: Ask) -> AsyncGenerator[str | Reply]:
        """The name of each stage as it begins, and last the reply."""
        stages: asyncio.Queue[str | None] = asyncio.Queue()
        asking = asyncio.create_task(self.ask(caller, ask, stages.put_nowait))
        asking.add_done_callback(lambda _: stages.put_nowait(None))
        try:
            last = None
            while stage := await stages.get():
                if stage != last:
                    yield stage
                last = stage
            yield await asking
        finally:
            asking.cancel()

    async def check(self, caller: Caller, statement: Statement) -> Reply:
        with self._rate_limiter.spend(caller.name):
            cleared = await self._clear(caller, statement, "check")
            return await self._audited(await self._decide(cleared, "check", statement.sql))

    async def execute(self, caller: Caller, statement: Statement) -> AsyncGenerator[Reply]:
        """The verdict alone, then again with each batch of rows."""
        with self._rate_limiter.spend(caller.name):
            decision = await self._decide(await self._clear(caller, statement, "execute"), "execute", statement.sql)
            yield await self._audited(decision)
            async with aclosing(self._run(decision, statement.max_rows, self._limits.max_bytes)) as batches:
                async for batch in batches:
                    yield batch

    async def describe(self, caller: Caller, scope: RequestScope) -> Schema:
        with self._rate_limiter.spend(caller.name):
            cleared = await self._clear(caller, scope, "describe")
            tables = await self._threads.run(
                caller.name, list_tables, cleared.clearance, cleared.live.notes().descriptions
            )
            reply = await self._audited(Decision(cleared, "describe", "allowed"))
            return Schema(reply.dialect, tables, reply.request_id, reply.policy_revision)

    async def take_feedback(self, caller: Caller, feedback: Feedback) -> Reply | None:
        """Returns the verdict on the correction, if there is one. Feedback with a refused correction is not kept."""
        with self._rate_limiter.spend(caller.name):
            if len(feedback.comment) > (most := self._limits.question_chars):
                raise BadRequest(f"The comment is longer than {most:,} characters. Shorten it.")
            asked = await asyncio.to_thread(self._state.feedback.subject, feedback.request_id, caller.name)
            reply = None
            if feedback.corrected_sql:
                scope = RequestScope(database=asked.database, roles=asked.roles, attributes=asked.attributes)
                cleared = await self._clear(caller, scope, "check")
                reply = await self._audited(await self._decide(cleared, "check", feedback.corrected_sql))
                if not reply.ok:
                    return reply
            correction = (reply and reply.query) or ""
            await asyncio.to_thread(
                self._state.feedback.add,
                asked,
                helpful=feedback.helpful,
                comment=feedback.comment,
                correction=correction,
            )
            return reply

    async def trial(self, admin: Caller, request: Ask | Statement, *, execute: bool) -> Trial:
        """An admin's try as any role. Unless the admin may act as it, nothing reads the database, not even a stage."""
        if not admin.admin:
            raise Forbidden(f"{admin.name} is not an admin, and can act only as its own roles.")
        with self._rate_limiter.spend(admin.name):
            in_force = await self._guards.in_force(self._databases[self._config.database(request.database)[0]])
            held = admin.may_act_as(request.roles, request.attributes, in_force.guard.policy)
            cleared = await self._clear(admin if held else admin.standing_in(), request, "try")
            if isinstance(request, Ask):
                decision = await self._answer(cleared, "try", request, lambda _: None)
            else:
                decision = await self._decide(cleared, "try", request.sql)
            decision = replace(decision, detail={"execute": execute and held, **decision.detail})
            reply = await self._audited(decision)
            if execute and held and reply.ok:
                reply = joined([batch async for batch in self._run(decision, request.max_rows, _ANSWER_BYTES)])
            # An answer's own verdict gives places in the model's draft, not in the statement that is shown.
            references = (await self._check(decision.cleared, decision.statement)).references
            return Trial(decision, reply, references)

    async def _clear(self, caller: Caller, scope: RequestScope, action: str) -> RequestContext:
        if len(repr(scope.attributes)) > _ATTRIBUTE_CHARS:
            raise BadRequest(f"The attributes are longer than {_ATTRIBUTE_CHARS:,} characters. Send only those in use.")
        live = self._databases[self._config.database(scope.database)[0]]
        try:
            return await self._cleared(live, caller, scope)
        except Forbidden as error:
            attempt = AuditRecord(action, caller.name, "forbidden", database=live.name, detail={"error": str(error)})
            await self._state.audit.append(attempt)
            raise

    async def _renew(self, cleared: RequestContext) -> RequestContext:
        """The same caller's clearance now. A policy can change while a model drafts or rows stream."""
        if await self._guards.in_force(cleared.live) is cleared.in_force:
            return cleared
        return await self._cleared(cleared.live, cleared.caller, cleared.scope)

    async def _cleared(self, live: LiveDatabase, caller: Caller, scope: RequestScope) -> RequestContext:
        while True:  # the policy may be replaced while a clearance is prepared
            in_force = await self._guards.in_force(live)
            acting = caller.act_as(scope.roles, scope.attributes, in_force.guard.policy)
            if clearance := in_force.clearances.get(acting):
                return RequestContext(caller, scope, live, in_force, clearance)
            clearance = await self._threads.run(caller.name, prepared_clearance, in_force.guard, acting)
            in_force.clearances.put(acting, clearance)

    async def _decide(self, cleared: RequestContext, action: str, sql: str) -> Decision:
        return Decision.on_statement(cleared, action, sql, await self._check(cleared, sql))

    async def _check(self, cleared: RequestContext, sql: str) -> Verdict:
        clearance, remembered = cleared.clearance, cleared.in_force.verdicts
        if (verdict := remembered.get(clearance, sql)) is None:
            verdict = await self._threads.check(cleared.caller.name, clearance, sql)
            remembered.put(clearance, sql, verdict)
        return verdict

    async def _answer(
        self, cleared: RequestContext, action: str, ask: Ask, on_stage: Callable[[str], None]
    ) -> Decision:
        from assistant.service.questions import read_question  # here, so that `rolesql check` starts without a harness

        question = read_question(ask, self._limits, cleared.live.settings.time_zone)
        with _hide_cause(cleared.caller, Unavailable, SetupError):
            await self._releases.start(cleared.live.name)
        on_stage("queue")
        async with self.queue.turn(cleared.caller.name):
            return await self._draft(await self._renew(cleared), action, question, on_stage)

    async def _draft(
        self, cleared: RequestContext, action: str, question: "Question", on_stage: Callable[[str], None]
    ) -> Decision:
        from assistant.harness import SKILL_FAULT, Toolbox, answer
        from assistant.service.questions import circumstances, notes_for

        live, notes = cleared.live, await notes_for(question, cleared, self._state)
        database = live.database if cleared.caller.reads_data else None
        turn = partial(live.connections.turn, cleared.caller.name)
        with self._releases.borrow(live.name) as loaded:
            tools = Toolbox(loaded.model, cleared.clearance, database, notes, name=live.name, connection_turn=turn)
            release = loaded.release
            try:
                # On a large schema this takes seconds, the first time.
                await asyncio.get_running_loop().run_in_executor(self._indexers, lambda: tools.schema.index)
                with _hide_cause(cleared.caller, Unavailable, SetupError):
                    drafted = await answer(release.harness, question, tools, lambda step: on_stage(step.stage))
                decision = await self._recheck(cleared, drafted)
            except (Exception, asyncio.CancelledError) as error:
                # Its drafts may have run, so a question leaves a record even when nobody waits for the answer.
                outcome = "failed" if isinstance(error, Exception) else "cancelled"
                ended = Decision(cleared, action, outcome, question=question.text, release=release.id)
                with suppress(Unavailable):
                    await self._audited(replace(ended, detail=circumstances(question)))
                raise
        usage = asdict(drafted.usage)
        self.tokens.update({kind: usage[f"{kind}_tokens"] for kind in ("prompt", "cached", "output")})
        skills = [step.detail for step in drafted.trace if step.stage == "skill"]
        if drafted.reason == SKILL_FAULT:
            log.warning("skill failed", extra={"fields": {"release": release.id, "fault": skills[-1]}})
        return replace(
            decision,
            action=action,
            question=question.text,
            release=release.id,
            detail={"usage": usage, **circumstances(question)} | ({"skills": skills} if skills else {}),
            drafted=drafted,
        )

    async def _recheck(self, cleared: RequestContext, drafted: "Answer") -> Decision:
        """The harness only proposes: whatever leaves it is checked again, under the policy as it is now."""
        verdict = drafted.verdict
        statement = verdict.query if verdict else ""
        decision = Decision(cleared, "ask", drafted.outcome, drafted.reason, drafted.message, verdict, statement)
        cleared = await self._renew(cleared)
        for query in (statement,) if drafted.outcome == "answered" else drafted.readings:
            checked = await self._decide(cleared, "ask", query)
            if not checked.allowed:
                return replace(checked, outcome="denied" if checked.outcome == "denied" else "unanswerable")
            decision = replace(decision, cleared=cleared, verdict=None if drafted.readings else checked.verdict)
        return replace(decision, readings=drafted.readings, verified=drafted.verified)

    async def _audited(self, decision: Decision) -> Reply:
        """The only way to a reply. If the record cannot be written, the request fails."""
        record = decision.record()
        await self._state.audit.append(record)
        self.decisions[record.database, record.action, record.outcome] += 1
        fields = ("request_id", "caller", "database", "action", "outcome", "reason")
        log.info("decided", extra={"fields": {name: getattr(record, name) for name in fields}})
        return decision.reply()

    async def _run(self, decision: Decision, max_rows: int | None, max_bytes: int) -> AsyncGenerator[Reply]:
        if not (verdict := decision.allowed) or not verdict.sql or not decision.cleared.caller.reads_data:
            return
        limits, cleared, reply = self._limits, decision.cleared, decision.reply()
        batches = cleared.live.database.stream(
            verdict.sql,
            max_rows=min(max_rows or limits.max_rows, limits.max_rows),
            max_bytes=min(max_bytes, limits.max_bytes),
            seconds=limits.query_seconds,
        )
        with _hide_cause(cleared.caller, DatabaseUnavailable):
            async with cleared.live.connections.turn(cleared.caller.name), aclosing(batches):
                async for rows in batches:
                    if (renewed := await self._renew(cleared)) is not cleared:
                        cleared = renewed
                        if (await self._check(cleared, decision.statement)).sql != verdict.sql:
                            raise Conflict("The policy or the schema changed while the query ran. Send it again.")
                    yield replace(reply, columns=list(rows.columns), rows=rows.rows, truncated=rows.truncated)


@contextmanager
def _hide_cause(caller: Caller, *faults: type[Exception]) -> Iterator[None]:
    """These faults name hosts, logins and files, which only an admin is told."""
    try:
        yield
    except faults as error:
        if caller.admin:
            raise
        log.warning("cause withheld", extra={"fields": {"caller": caller.name, "error": str(error)}})
        part = "database" if isinstance(error, DatabaseUnavailable) else "model"
        kind = Unavailable if isinstance(error, Unavailable) else SetupError
        raise kind(f"The {part} cannot be used now. Try again, or have an admin read the server's log.") from None
