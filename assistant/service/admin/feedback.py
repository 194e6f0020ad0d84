"""Admins review what callers said about their answers."""

from asyncio import to_thread
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

from assistant.errors import BadRequest, RolesqlError
from assistant.messages import Reply
from assistant.service.admin.base import AdminBase
from assistant.state import FeedbackRecord
from assistant.state.feedback import FeedbackStatus
from assistant.text import counted
from policy import PolicyError

_SHOWN_ROWS = 20


@dataclass(frozen=True)
class FeedbackEntry:
    feedback: FeedbackRecord
    in_force: bool = False
    """Its SQL is what its sender now gets for its question, and that SQL runs."""
    effect: str = ""
    """For accepted feedback, what it now does."""
    result: Reply | None = None
    """Of its SQL, if that has just been run. It has no columns unless the admin holds the sender's roles."""

    @property
    def id(self) -> int:
        return self.feedback.id


class FeedbackAdmin(AdminBase):
    async def feedback(self, database: str, status: str, *, limit: int, before: int = 0) -> list[FeedbackEntry]:
        async with self._audit_read("feedback.list", database or None) as name:
            if status and status not in get_args(FeedbackStatus):
                raise BadRequest(f"The status must be one of: {', '.join(get_args(FeedbackStatus))}.")
            search = self._state.feedback.search
            found = await to_thread(search, database=name, status=status, limit=limit, before=before)
            return [await self._with_effect(feedback) for feedback in found]

    async def try_feedback(self, feedback_id: int, correction: str = "") -> FeedbackEntry:
        """Runs the SQL that accepting would put in force, and changes nothing."""
        async with self._audit_failure("try", None):
            feedback = await to_thread(self._state.feedback.get, feedback_id)
            if not (sql := correction or feedback.right_sql):
                raise BadRequest("There is no SQL to run. Write the right one first.")
            return await self._with_effect(feedback, await self._run(feedback, sql))

    async def review_feedback(self, feedback_id: int, *, accept: bool, correction: str = "") -> FeedbackEntry:
        """Nothing is accepted whose SQL is refused for its sender, or fails."""
        async with self._audit_failure("feedback.accept" if accept else "feedback.reject", None):
            if correction and not accept:
                raise BadRequest("A correction goes with accepting the feedback, not with rejecting it.")
            feedback, result = await to_thread(self._state.feedback.get, feedback_id), None
            if accept and (sql := correction or feedback.right_sql):
                result = await self._run(feedback, sql)
                correction = result.query or ""
                if correction == feedback.query == feedback.right_sql and not feedback.correction:
                    correction = ""  # the assistant's own SQL
            review = self._state.feedback.review
            feedback = await to_thread(review, feedback_id, self._caller.name, accept=accept, correction=correction)
            return await self._with_effect(feedback, result)

    async def undo_review(self, feedback_id: int) -> FeedbackEntry:
        """Whatever its acceptance had replaced or withdrawn is in force again."""
        async with self._audit_failure("feedback.undo", None):
            return FeedbackEntry(await to_thread(self._state.feedback.undo, feedback_id, self._caller.name))

    async def pass_wording(self, feedback_id: int, question: str = "", earlier: Sequence[str] = ()) -> FeedbackEntry:
        """Lets accepted feedback enter a release: in these words. Those that are left out stay as they are."""
        async with self._audit_failure("feedback.pass", None):
            feedback = await to_thread(self._state.feedback.get, feedback_id)
            *sent_earlier, sent = feedback.wording or feedback.questions
            wording = [text.strip() for text in (*(earlier or sent_earlier), question or sent)]
            if len(wording) != len(feedback.questions):
                turns = counted(len(feedback.turns), "earlier turn")
                raise BadRequest(f"Feedback {feedback_id} has {turns}. Reword each, oldest first, or none.")
            most = self._backend.config.limits.question_chars
            if not all(0 < len(text) <= most for text in wording):
                raise BadRequest(f"A question must have from 1 to {most:,} characters. Reword it.")
            passed = await to_thread(self._state.feedback.pass_wording, feedback_id, self._caller.name, wording)
            return await self._with_effect(passed)

    async def _run(self, feedback: FeedbackRecord, sql: str) -> Reply:
        from assistant.service.admin.feedback_check import FeedbackCheck

        check = await FeedbackCheck.open(self._backend, feedback)
        reply = await check.run(sql, self._caller)
        return replace(reply, rows=reply.rows[:_SHOWN_ROWS], truncated=reply.truncated or len(reply.rows) > _SHOWN_ROWS)

    async def _with_effect(self, feedback: FeedbackRecord, result: Reply | None = None) -> FeedbackEntry:
        if feedback.status != "accepted":
            return FeedbackEntry(feedback, result=result)
        from assistant.service.admin.feedback_check import FeedbackCheck

        try:
            in_force, effect = await (await FeedbackCheck.open(self._backend, feedback)).effect()
        except (RolesqlError, PolicyError) as error:  # The database is down or gone, or the role is.
            in_force, effect = False, f"What it does cannot be checked now. {error}"
        return FeedbackEntry(feedback, in_force, effect, result)
