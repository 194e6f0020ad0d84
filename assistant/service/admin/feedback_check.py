"""Runs the SQL of feedback, and asks the code that serves what the feedback does. It needs no model."""

from asyncio import to_thread
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Self, cast

from assistant.databases import QueryError, Rows
from assistant.errors import BadRequest
from assistant.harness import Question, Toolbox, Turn
from assistant.harness.retrieval.recall import RecalledNotes, recall_known
from assistant.identity import Caller
from assistant.messages import Reply, RequestScope
from assistant.service.admin.base import AdminBackend
from assistant.service.questions import notes_for
from assistant.service.request import Decision, RequestContext
from assistant.state import FeedbackRecord
from policy import Verdict

if TYPE_CHECKING:
    from assistant.models import Model

_MAX_BYTES = 2**20


@dataclass(frozen=True)
class FeedbackCheck:
    backend: AdminBackend
    feedback: FeedbackRecord
    context: RequestContext
    """The sender's, under the policy in force."""

    @classmethod
    async def open(cls, backend: AdminBackend, feedback: FeedbackRecord) -> Self:
        live, active_policy = await backend.serving(backend.config.database(feedback.database)[0])
        clearance = await to_thread(active_policy.guard.clearance, feedback.roles, feedback.attributes)
        scope = RequestScope(database=live.name, roles=feedback.roles, attributes=feedback.attributes)
        sender = Caller(feedback.caller, reads_data=False)
        return cls(backend, feedback, RequestContext(sender, "try", scope, live, active_policy, clearance))

    async def run(self, sql: str, admin: Caller) -> Reply:
        """On the record, as the admin's trial. Being an admin grants no data, so rows need the sender's roles."""
        feedback, verdict = self.feedback, await self._check(sql)
        if not verdict.allowed:
            raise BadRequest(f"The correction is refused for {', '.join(feedback.roles)}: {verdict.message}")
        reads_data = admin.may_act_as(feedback.roles, feedback.attributes, self.context.active_policy.guard.policy)
        decision = Decision(replace(self.context, caller=admin), "allowed", verdict=verdict, statement=sql)
        await self.backend.state.audit.append(decision.record({"execute": reads_data, "feedback": feedback.id}))
        try:
            if not reads_data:
                await self._run_without_rows(verdict)
                return decision.reply()
            rows = await self._rows(verdict)
        except QueryError as error:
            await self.backend.state.audit.append(decision.interrupted(error).record({"feedback": feedback.id}))
            raise BadRequest(f"The SQL does not run, so nothing has changed. {error}") from None
        return replace(decision.reply(), columns=list(rows.columns), rows=rows.rows, truncated=rows.truncated)

    async def effect(self) -> tuple[bool, str]:
        """For accepted feedback: whether it is in force, and what it does, in words."""
        feedback, recalled = self.feedback, await self._recall(self.context.caller)
        in_force = await to_thread(self.backend.state.feedback.in_force, feedback.database)
        counting = next((entry for entry in in_force if entry.topic == feedback.topic), feedback)
        if not feedback.right_sql:
            return False, f"{await self._without_sql(counting)} {self._answer_now(recalled, counting)}"
        if counting.id != feedback.id:
            ending = "replaced" if counting.right_sql else "withdrawn"
            return False, f"It was {ending} by feedback {counting.id}. {self._answer_now(recalled, counting)}"
        verdict = await self._check(feedback.right_sql)
        if not verdict.allowed:
            return False, f"Its SQL is no longer allowed. {verdict.message} {self._answer_now(recalled, counting)}"
        if not (recalled.known and recalled.known.sql == verdict.query):
            why = "It is not served: its SQL held only when it was asked, or it names something that is now hidden."
            return False, f"{why} {self._answer_now(recalled, counting)}"
        try:
            await self._run_without_rows(verdict)
        except QueryError as error:
            return False, f"Its SQL is served and does not run, so undo it. {error}"
        if (await self._recall(Caller("", reads_data=False))).known == recalled.known:
            return True, "Its SQL answers this question for callers with these roles and attributes."
        return True, f"Its SQL answers this question for {feedback.caller}, and for others who may read its values."

    async def _without_sql(self, counting: FeedbackRecord) -> str:
        feedback = self.feedback
        if feedback.helpful:
            return "It has no SQL, and only records that the reply helped."
        if counting.id == feedback.id:
            accepted = await to_thread(self.backend.state.feedback.accepted, feedback.database)
            for earlier in reversed(accepted):
                if earlier.topic == feedback.topic and feedback.withdraws(earlier):
                    return f"It withdraws the SQL of feedback {earlier.id}."
        return "It has no SQL, and records that the answer was wrong."

    def _answer_now(self, recalled: RecalledNotes, counting: FeedbackRecord) -> str:
        if recalled.refusal:
            return "The question is now refused."
        if not recalled.known:
            return "The question goes to the model."
        source = f"feedback {counting.id}" if recalled.known.sql == counting.right_sql else "another verified query"
        return f"The question is answered by {source}."

    async def _recall(self, caller: Caller) -> RecalledNotes:
        """What a question gets before any model is asked, were this caller to ask it now."""
        feedback, context = self.feedback, replace(self.context, caller=caller)
        now = datetime.now(feedback.asked_at.tzinfo if feedback.asked_at else UTC)
        question = Question(feedback.question, now, tuple(Turn(**turn) for turn in feedback.turns))
        notes = await to_thread(notes_for, question, context, self.backend.state)
        tools = Toolbox(cast("Model", None), context.clearance, None, notes, name=context.live.name)
        await to_thread(lambda: tools.schema)  # inferring a large schema's joins takes about a second
        return await recall_known(question, tools)

    async def _check(self, sql: str) -> Verdict:
        return await to_thread(self.context.clearance.check, sql)

    async def _run_without_rows(self, verdict: Verdict) -> None:
        """The database compiles the statement and evaluates no row, so not even an error depends on a value."""
        # With a LIMIT of the statement's own, or around it, SQLite still evaluates a UNION or a CTE that is used twice.
        await self._rows(await self._check(f"SELECT EXISTS ({verdict.query}) AS tried LIMIT 0"))

    async def _rows(self, verdict: Verdict) -> Rows:
        if verdict.sql is None:
            raise QueryError(verdict.message)
        live, limits = self.context.live, self.backend.config.limits
        async with live.connections.hold("feedback"):
            return await live.database.run(
                verdict.sql, max_rows=limits.max_rows, seconds=limits.query_seconds, max_bytes=_MAX_BYTES
            )
