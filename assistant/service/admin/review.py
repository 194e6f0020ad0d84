"""An admin judges answers one at a time, which makes questions for the gate."""

from asyncio import to_thread
from dataclasses import dataclass

from assistant.errors import BadRequest, Conflict, Forbidden, RolesqlError
from assistant.explanation import explain_query
from assistant.identity import Caller
from assistant.messages import Ask, Reply, Statement
from assistant.service.admin.base import AdminBase
from assistant.service.replica import Replica
from assistant.service.review_queue import question_of, review_questions
from assistant.state.review import Mark, ReviewQuestion, counted_for_gate
from policy import Policy, PolicyError

_SHOWN_ROWS = 20


@dataclass(frozen=True)
class ShownAnswer:
    sql: str
    explanation: str = ""
    result: Reply | None = None
    """It has no columns unless the admin holds the asker's roles."""
    error: str = ""


@dataclass(frozen=True)
class ReviewQueue:
    """As one admin finds it."""

    policy: Policy
    questions: list[ReviewQuestion]
    waiting: list[ReviewQuestion]
    """Those that this admin may judge, the next first."""
    last_marked: ReviewQuestion | None
    target: int

    @property
    def counted(self) -> int:
        return counted_for_gate(self.questions)

    @property
    def without_answer(self) -> int:
        """Marked wrong, and still to come back with another release's answer."""
        return sum(question.is_open and len(question.answers) == 1 for question in self.questions)

    @property
    def come_back(self) -> int:
        return sum(question.is_open and bool(question.unjudged) for question in self.questions)

    @property
    def for_others(self) -> int:
        return sum(bool(question.unjudged) for question in self.questions) - len(self.waiting)

    @property
    def unusable(self) -> int:
        return sum(question.gate == "unusable" for question in self.questions)

    def find(self, question_id: str) -> ReviewQuestion | None:
        return next((question for question in self.waiting if question.id == question_id), None)


class ReviewAdmin(AdminBase):
    def __init__(self, replica: Replica, caller: Caller) -> None:
        super().__init__(replica, caller)
        self._service = replica.service

    async def queue(self, database: str) -> ReviewQueue:
        async with self._audit_read("review.list", database) as name:
            return await self._queue(name)

    async def show(self, question: ReviewQuestion, correction: str = "") -> ShownAnswer:
        """Runs its next answer, or a correction, as a trial: for the asker's roles, and on the record."""
        if not (sql := correction or question.unjudged[0].sql):
            return ShownAnswer("")
        scope = Statement(
            sql, _SHOWN_ROWS, database=question.database, roles=question.roles, attributes=question.attributes
        )
        try:
            trial = await self._service.trial(self._caller, scope, execute=True)
        except (RolesqlError, PolicyError) as error:
            return ShownAnswer(sql, error=f"It does not run. {error}")
        if not (reply := trial.reply).query:
            return ShownAnswer(sql, error=f"It is refused for {', '.join(question.roles)}. {reply.message}")
        explanation = await to_thread(explain_query, reply.query, trial.decision.context.clearance.catalog)
        return ShownAnswer(sql, explanation, reply)

    async def mark(self, database: str, question_id: str, answer: str, kind: str, correction: str = "") -> None:
        """`answer` is the SQL that the admin was shown. To mark a `correction` right is to correct that."""
        async with self._audit_failure("review.mark", database) as name:
            question = (await self._queue(name)).find(question_id)
            if question is None or question.unjudged[0].sql != answer:
                raise Conflict("That answer no longer waits for review, so nothing was saved.")
            match kind:
                case "right":
                    shown = await self.show(question, correction)
                    if not (shown.result and shown.result.query):
                        raise BadRequest(shown.error or "There is no answer to mark right. Write its SQL first.")
                    mark = Mark("corrected" if correction else "right", self._caller.name, shown.result.query)
                case "wrong" | "unanswerable" | "skipped":
                    mark = Mark(kind, self._caller.name)
                case _:
                    raise BadRequest("A mark is right, wrong, unanswerable or skipped.")
            await to_thread(self._state.review.mark, question, mark)

    async def undo(self, database: str, question_id: str, version: int) -> None:
        """This admin's last mark, if it is still on that version of that question."""
        async with self._audit_failure("review.undo", database) as name:
            question = (await self._queue(name)).last_marked
            if question is None or (question.id, question.version) != (question_id, version):
                raise Conflict("That is no longer your last mark, or the gate has used it. Nothing was undone.")
            await to_thread(self._state.review.undo, question, self._caller.name)

    async def add(self, ask: Ask) -> str:
        """Asks the admin's own question, as a trial, and gives its id in the queue."""
        async with self._audit_failure("review.add", ask.database or "") as name:
            _, active_policy = await self._backend.serving(name)
            # Evolution asks it again with these roles' data, which could then show in the SQL.
            if not self._caller.may_act_as(ask.roles, ask.attributes, active_policy.guard.policy):
                raise Forbidden("You can add questions only for roles and attributes that you hold. Choose those.")
            decision = (await self._service.trial(self._caller, ask, execute=False)).decision
            if decision.outcome == "denied":
                raise BadRequest(f"It is refused, so there is no answer to judge. {decision.message}")
            question = question_of(decision.record({}), "typed")
            if not (await to_thread(self._state.review.offer, question) or (await self._queue(name)).find(question.id)):
                raise Conflict("That question has been reviewed. Ask another.")
            return question.id

    async def _queue(self, name: str) -> ReviewQueue:
        live, active_policy = await self._backend.serving(name)
        policy, admin = active_policy.guard.policy, self._caller
        questions = await to_thread(lambda: review_questions(self._state, name, live.notes(), policy.roles))

        def may_see(question: ReviewQuestion) -> bool:
            """A generated question is in no audit record, and may quote values that only its roles read."""
            return question.source != "generated" or admin.may_act_as(question.roles, question.attributes, policy)

        waiting = [question for question in questions if question.unjudged and may_see(question)]
        own = [
            question
            for question in questions
            if question.marks and question.marks[-1].reviewer == admin.name and question.gate != "spent"
        ]
        last = max(own, key=lambda question: question.marks[-1].time, default=None)
        return ReviewQueue(policy, questions, waiting, last, await to_thread(self._state.review.target, name))
