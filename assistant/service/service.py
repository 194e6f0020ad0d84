"""The steps of every request, from a verified caller to the reply. Read `Service.ask` first."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from assistant.config import Config
from assistant.databases import DatabaseUnavailable
from assistant.errors import BadRequest, Conflict, Forbidden, Overloaded, SetupError, Unavailable
from assistant.identity import Caller
from assistant.messages import Ask, Feedback, Reply, RequestScope, Schema, Statement, joined
from assistant.service.corrections import notes_in_force
from assistant.service.database import LiveDatabase
from assistant.service.limits import GuardThreads, QuestionQueue, RateLimiter
from assistant.service.listing import list_tables
from assistant.service.policy_sources import PolicySource
from assistant.service.profiles.live import LiveProfile
from assistant.service.releases import LiveReleases, LoadedRelease
from assistant.service.reply_cache import RememberingModel, new_replies
from assistant.service.request import Action, Decision, Outcome, RequestContext, Trial, forbidden_record
from assistant.state import State
from policy import Verdict

# The harness is imported at the first question, so that `rolesql check` starts without it.
if TYPE_CHECKING:
    from assistant.harness import Answer, Question

log = logging.getLogger(__name__)

# An answer and its rows are one message, and gRPC's clients refuse one of over 4 MiB.
_ANSWER_BYTES = 2 * 2**20
_ATTRIBUTE_CHARS = 500_000

OnStage = Callable[[str], None]


class _Checker:
    """Checks one question's statements for the harness, and knows its own verdicts when they come back."""

    def __init__(self, check: Callable[[str], Awaitable[Verdict]]) -> None:
        self._check = check
        self._given: list[Verdict] = []

    async def __call__(self, sql: str) -> Verdict:
        self._given.append(verdict := await self._check(sql))
        return verdict

    def has_allowed(self, verdict: Verdict | None) -> bool:
        return any(given is verdict and given.allowed for given in self._given)


class Service:
    """Answers questions and checks statements. `replica.py` opens one, for a server or for a single command."""

    def __init__(
        self,
        config: Config,
        state: State,
        databases: Mapping[str, LiveDatabase],
        policies: PolicySource,
        releases: LiveReleases,
    ) -> None:
        self._config = config
        self._limits = config.limits
        self._state = state
        self._databases = databases
        self._policies = policies
        self._releases = releases
        self._rate_limiter = RateLimiter(config.limits)
        self._guard_threads = GuardThreads()
        # One for each question, so that those which wait for an index hold up nothing else.
        self._index_threads = ThreadPoolExecutor(config.limits.concurrent_questions, "index")
        self.profiles = {name: LiveProfile(config, name) for name in databases}
        self._replies = new_replies(config.limits.cached_replies)
        self.queue = QuestionQueue(config.limits)
        self.decisions: Counter[tuple[str, str, str]] = Counter()  # by database, action and outcome
        self.tokens: Counter[str] = Counter()

    async def ask(self, caller: Caller, ask: Ask, on_stage: OnStage = lambda _: None) -> Reply:
        with self._rate_limiter.spend(caller.name):
            context = await self._authorize(caller, "ask", ask)
            decision = await self._answer(context, ask, on_stage)
            reply = await self._audit(decision, execute=ask.execute)
            if ask.execute and reply.ok:
                on_stage("execute")
                reply = await self._run(decision, ask.max_rows)
            return reply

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
            context = await self._authorize(caller, "check", statement)
            return await self._audit(await self._decide(context, statement.sql))

    async def execute(self, caller: Caller, statement: Statement) -> AsyncGenerator[Reply]:
        """The verdict alone, then again with each batch of rows."""
        with self._rate_limiter.spend(caller.name):
            context = await self._authorize(caller, "execute", statement)
            decision = await self._decide(context, statement.sql)
            yield await self._audit(decision)
            async with aclosing(self._stream_rows(decision, statement.max_rows, self._limits.max_bytes)) as batches:
                async for batch in batches:
                    yield batch

    async def describe(self, caller: Caller, scope: RequestScope) -> Schema:
        with self._rate_limiter.spend(caller.name):
            context = await self._authorize(caller, "describe", scope)
            descriptions = (await asyncio.to_thread(notes_in_force, context.live, self._state)).descriptions
            tables = await self._guard_threads.run(caller.name, list_tables, context.clearance, descriptions)
            reply = await self._audit(Decision(context, "allowed"))
            return Schema(reply.dialect, tables, reply.request_id, reply.policy_revision)

    async def take_feedback(self, caller: Caller, feedback: Feedback) -> Reply | None:
        """Returns the verdict on the correction, if there is one. Feedback with a refused correction is not kept."""
        with self._rate_limiter.spend(caller.name):
            if len(feedback.comment) > (most := self._limits.question_chars):
                raise BadRequest(f"The comment is longer than {most:,} characters. Shorten it.")
            asked = await asyncio.to_thread(self._state.feedback.asked_question, feedback.request_id, caller.name)
            reply, correction = None, ""
            if feedback.corrected_sql:
                scope = Statement(
                    feedback.corrected_sql, database=asked.database, roles=asked.roles, attributes=asked.attributes
                )
                context = await self._authorize(caller, "check", scope)
                reply = await self._audit(await self._decide(context, feedback.corrected_sql))
                if not reply.ok:
                    return reply
                correction = reply.query or ""
            add = self._state.feedback.add
            await asyncio.to_thread(
                add, asked, helpful=feedback.helpful, comment=feedback.comment, correction=correction
            )
            return reply

    async def trial(self, admin: Caller, request: Ask | Statement, *, execute: bool) -> Trial:
        """An admin's try as any role. Unless the admin may act as it, nothing reads the database, not even a stage."""
        if not admin.admin:
            raise Forbidden(f"{admin.name} is not an admin, and can act only as its own roles.")
        with self._rate_limiter.spend(admin.name):
            active_policy = await self._policies.active(self._database(request))
            if not admin.may_act_as(request.roles, request.attributes, active_policy.guard.policy):
                admin, execute = admin.any_role_without_data(), False
            context = await self._authorize(admin, "try", request)
            if isinstance(request, Ask):
                decision = await self._answer(context, request, lambda _: None)
            else:
                decision = await self._decide(context, request.sql)
            reply = await self._audit(decision, execute=execute)
            if execute and reply.ok:
                reply = await self._run(decision, request.max_rows)
            # An answer's own verdict gives places in the model's draft, not in the statement that is shown.
            references = (await self._check(decision.context, decision.statement)).references
            return Trial(decision, reply, references)

    def close(self) -> None:
        self._index_threads.shutdown()
        self._guard_threads.close()

    # Step 1. Authorize: what this caller may read, under the policy in force.

    async def _authorize(self, caller: Caller, action: Action, scope: RequestScope) -> RequestContext:
        if len(repr(scope.attributes)) > _ATTRIBUTE_CHARS:
            raise BadRequest(f"The attributes are longer than {_ATTRIBUTE_CHARS:,} characters. Send only those in use.")
        live = self._database(scope)
        try:
            return await self._context(caller, action, scope, live)
        except Forbidden as error:
            await self._state.audit.append(forbidden_record(caller, action, scope, live.name, error))
            raise

    async def _reauthorize(self, context: RequestContext) -> RequestContext:
        """The same context, unless the policy has changed while a model drafted or rows streamed."""
        if await self._policies.active(context.live) is context.active_policy:
            return context
        return await self._context(context.caller, context.action, context.scope, context.live)

    async def _context(self, caller: Caller, action: Action, scope: RequestScope, live: LiveDatabase) -> RequestContext:
        while True:  # the policy may be replaced while a clearance is prepared
            active_policy = await self._policies.active(live)
            identity = caller.act_as(scope.roles, scope.attributes, active_policy.guard.policy)
            if clearance := active_policy.cached_clearance(identity):
                return RequestContext(caller, action, scope, live, active_policy, clearance)
            await active_policy.prepare_clearance(caller.name, identity, self._guard_threads)

    def _database(self, scope: RequestScope) -> LiveDatabase:
        name, _ = self._config.database(scope.database)
        return self._databases[name]

    # Step 2. Decide: for a question the harness proposes a query, and the guard checks that or the caller's own.

    async def _answer(self, context: RequestContext, ask: Ask, on_stage: OnStage) -> Decision:
        from assistant.service.questions import read_question

        question = read_question(ask, self._limits, context.live.settings.time_zone)
        release = None
        try:
            with _hide_cause(context.caller, Unavailable, SetupError):
                await self._releases.start(context.live.name)
            on_stage("queue")
            async with self.queue.hold(context.caller.name):
                context = await self._reauthorize(context)
                checker = _Checker(partial(self._check, context))
                with self._releases.borrow(context.live.name) as loaded:
                    release = loaded.release.id
                    answer = await self._run_harness(context, question, loaded, checker, on_stage)
                    return await self._recheck(context, question, release, answer, checker)
        except Overloaded:  # refused at once, so that load adds no writes
            raise
        except (Exception, asyncio.CancelledError) as error:
            # Its drafts may have run, so a question leaves a record even when nobody waits for the answer.
            await self._audit_interrupted(Decision(context, "failed", question=question, release=release), error)
            raise

    async def _run_harness(
        self, context: RequestContext, question: "Question", loaded: LoadedRelease, checker: _Checker, on_stage: OnStage
    ) -> "Answer":
        from assistant import harness
        from assistant.service.questions import notes_for

        caller, live = context.caller, context.live
        scope = live.name, loaded.release.id, context.active_policy.revision
        model = RememberingModel(loaded.model, self._replies, scope)

        def prepare() -> harness.Toolbox:
            tools = harness.Toolbox(
                model,
                context.clearance,
                live.database if caller.reads_data else None,
                notes_for(question, context, self._state),
                live.name,
                connection_turn=partial(live.connections.hold, caller.name),
                stored_profile=self.profiles[live.name].current(),
                waits_for_embeddings=False,
                checker=checker,
            )
            _ = tools.schema.index  # on a large schema this takes seconds, the first time
            return tools

        tools = await asyncio.get_running_loop().run_in_executor(self._index_threads, prepare)
        with _hide_cause(caller, Unavailable, SetupError):
            answer = await harness.answer(loaded.release.harness, question, tools, lambda step: on_stage(step.stage))
        usage = answer.usage
        usage.calls -= model.hits
        self.tokens.update(prompt=usage.prompt_tokens, cached=usage.cached_tokens, output=usage.output_tokens)
        if answer.reason == harness.SKILL_FAULT:
            error = [step.detail for step in answer.trace if step.stage == "skill"][-1]
            log.warning("skill failed", extra={"fields": {"release": loaded.release.id, "fault": error}})
        return answer

    async def _recheck(
        self, context: RequestContext, question: "Question", release: str, answer: "Answer", checker: _Checker
    ) -> Decision:
        """The harness only proposes: what leaves it needs this service's own verdict, under the policy as it is now."""
        from assistant.service.model_words import screen

        current = await self._reauthorize(context)
        answer = screen(answer, question, current.clearance)
        decide = partial(Decision, question=question, release=release, answer=answer)
        verdict = answer.verdict
        statement = verdict.query if verdict else ""
        if answer.outcome == "answered" and current is context and checker.has_allowed(verdict):
            return decide(context, answer.outcome, answer.reason, answer.message, verdict, statement)
        for query in (statement,) if answer.outcome == "answered" else answer.readings:
            checked = await self._check(current, query)
            if not checked.allowed:
                outcome: Outcome = "denied" if checked.outcome == "denied" else "unanswerable"
                return decide(current, outcome, checked.reason, checked.message, checked, query)
            context, verdict = current, None if answer.readings else checked
        return decide(context, answer.outcome, answer.reason, answer.message, verdict, statement)

    async def _decide(self, context: RequestContext, sql: str) -> Decision:
        verdict = await self._check(context, sql)
        return Decision(context, verdict.outcome, verdict.reason, verdict.message, verdict, sql)

    async def _check(self, context: RequestContext, sql: str) -> Verdict:
        return await context.active_policy.check(context.caller.name, context.clearance, sql, self._guard_threads)

    # Step 3. Audit: record the decision before anybody hears of it.

    async def _audit(self, decision: Decision, **detail: object) -> Reply:
        """The only way to a reply. If the record cannot be written, the request fails."""
        record = decision.record(detail)
        await self._state.audit.append(record)
        self.decisions[record.database, record.action, record.outcome] += 1
        fields = ("request_id", "caller", "database", "action", "outcome", "reason")
        log.info("decided", extra={"fields": {name: getattr(record, name) for name in fields}})
        return decision.reply()

    async def _audit_interrupted(self, decision: Decision, error: BaseException) -> None:
        with suppress(Unavailable):  # The first error says more.
            await self._audit(decision.interrupted(error))

    # Step 4. Run: the SQL that the guard wrote, for as long as the policy in force would write the same.

    async def _run(self, decision: Decision, max_rows: int | None) -> Reply:
        return joined([batch async for batch in self._stream_rows(decision, max_rows, _ANSWER_BYTES)])

    async def _stream_rows(self, decision: Decision, max_rows: int | None, max_bytes: int) -> AsyncGenerator[Reply]:
        limits, context, verdict = self._limits, decision.context, decision.allowed
        if not (verdict and verdict.sql and context.caller.reads_data):
            return
        reply = decision.reply()
        batches = context.live.database.stream(
            verdict.sql,
            max_rows=min(max_rows or limits.max_rows, limits.max_rows),
            max_bytes=min(max_bytes, limits.max_bytes),
            seconds=limits.query_seconds,
        )
        try:
            with _hide_cause(context.caller, DatabaseUnavailable):
                async with context.live.connections.hold(context.caller.name), aclosing(batches):
                    async for rows in batches:
                        if (current := await self._reauthorize(context)) is not context:
                            was, now = [await self._check(under, decision.statement) for under in (context, current)]
                            if not now.allowed or now.sql != was.sql:
                                raise Conflict("The policy or the schema changed while the query ran. Send it again.")
                            context = current
                        yield replace(reply, columns=list(rows.columns), rows=rows.rows, truncated=rows.truncated)
        except Exception as error:
            # A second record under the same request id. The first stands, since rows may have been sent.
            run = replace(context, action="try" if context.action == "try" else "execute")
            await self._audit_interrupted(replace(decision, context=run, answer=None), error)
            raise


@contextmanager
def _hide_cause(caller: Caller, *errors: type[Exception]) -> Iterator[None]:
    """These errors name hosts, logins and files, which only an admin is told."""
    try:
        yield
    except errors as error:
        if caller.admin:
            raise
        log.warning("cause withheld", extra={"fields": {"caller": caller.name, "error": str(error)}})
        part = "database" if isinstance(error, DatabaseUnavailable) else "model"
        kind = Unavailable if isinstance(error, Unavailable) else SetupError
        raise kind(f"The {part} cannot be used now. Try again, or have an admin read the server's log.") from error
