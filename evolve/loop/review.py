"""Evolution's side of the console's Review page: it finds answers to judge, and says what the gate still wants."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime

from assistant.config import Config
from assistant.databases import Database, QueryError, Rows
from assistant.harness import Notes, Turn
from assistant.service.review_queue import review_questions
from assistant.state import State
from assistant.state.review import FEWEST, MOST, ReviewAnswer, ReviewQuestion, conversation_id, counted_for_gate
from assistant.text import counted
from evolve.archive import Archive, Pair
from evolve.archive.records import GateDecision
from evolve.datasets import Case, Row, gold
from evolve.datasets.dataset import REVIEWED
from evolve.digest import digest
from evolve.gate import Ledger, ReviewStatus
from evolve.loop.evaluator import Evaluator
from evolve.privacy.redactor import Redactor
from evolve.scoring.matching import same_result
from policy import Clearance, Guard

_FEW_UNJUDGED = 3
_LEAST_SECONDS = 0.01


@dataclass(frozen=True)
class ReviewFeeder:
    config: Config
    database: str
    archive: Archive
    ledger: Ledger
    evaluator: Evaluator
    redactor: Redactor

    def begin(self) -> None:
        """Tells the page which reviewed questions the gate cannot use."""
        self._note_spent()
        usable = _ids(case for case in self.ledger.cases("gate") if case.is_reviewed)
        settled = {question.id for question in self._unspent() if question.is_settled and not self._is_late(question)}
        if REVIEWED in self.evaluator.scorers["gate"].dataset.manifest.records:
            with State(self.config.state) as state:
                state.review.set_use(self.database, settled - usable, "unusable")
                state.review.set_use(self.database, settled & usable, "")

    def to_ask(self) -> int:
        """About how many answers a run needs for the page, besides those of its test."""
        with State(self.config.state) as state:
            is_short = counted_for_gate(questions := self._unspent()) < state.review.target(self.database)
        return sum(question.is_open for question in questions) + len(self._unreviewed()[:FEWEST]) * is_short

    async def status(self, challenger: Pair, incumbent: Pair) -> ReviewStatus:
        """Both pairs answer the questions that were marked wrong, and what is new comes back to be judged.

        Without that, the gate would hold only what the incumbent gets right, and no gain could show.
        """
        opened = [question for question in self._unspent() if question.is_open]
        self._offer(await self._answered(opened, incumbent, challenger))
        questions, in_service = self._unspent(), self.archive.release(incumbent).id
        waiting = [question for question in questions if question.is_open and question.unjudged]
        # An answer that nobody has judged counts as wrong. That is safe for the challenger's, and not the incumbent's.
        favours = any(in_service in answer.releases for question in waiting for answer in question.unjudged)
        came_back = sum(len(question.marks) > 1 for question in questions)
        never_back = sum(len(question.marks) == 1 for question in waiting)
        in_gate = sum(case.is_reviewed for case in self.ledger.cases("gate"))
        beyond_cases = counted_for_gate(questions) - in_gate
        if favours or never_back > max(_FEW_UNJUDGED, came_back):
            answers = counted(len(waiting), "new answer")
            return ReviewStatus(beyond_cases, f"the console's Review page has {answers} to judge")
        if not in_gate:
            return ReviewStatus()
        if any(map(self._is_late, questions)):
            return ReviewStatus(beyond_cases, "reviews have changed since the data set was built, so run it again")
        return ReviewStatus(beyond_cases)

    def report(self, decision: GateDecision) -> None:
        self._note_spent()
        with State(self.config.state) as state:
            if decision.verdict == "inconclusive":
                state.review.set_target(self.database, counted_for_gate(self._unspent()) + decision.needs)
            elif decision.shard:
                state.review.set_target(self.database, max(0, FEWEST - self.ledger.available()))

    def offer_generated(self, raced: Sequence[Case]) -> None:
        """In the place of earlier ones that nobody has marked. Not those on which the run chose its pair."""
        spare = [*self.ledger.cases("gate"), *self.ledger.cases("select")]
        chosen_on = {case.cluster for case in raced}
        earlier = [question.id for question in self._unspent() if question.source == "generated"]
        with State(self.config.state) as state:
            state.review.withdraw(self.database, earlier)
        self._offer(self._generated([case for case in spare if case.synthetic and case.cluster not in chosen_on]))

    async def find_disagreements(self, challenger: Pair, incumbent: Pair, seconds: float) -> int:
        """Among callers' questions that nobody has reviewed. Only these can tell the two apart, so they come first."""
        time_for = max(0, seconds) / max([*self.evaluator.question_seconds.values(), _LEAST_SECONDS])
        answered = await self._answered(self._unreviewed()[: int(min(MOST, time_for))], incumbent, challenger)
        self._offer(disputed := [question for question in answered if len(question.answers) > 1])
        with State(self.config.state) as state:
            state.review.withdraw(self.database, [question.id for question in answered if len(question.answers) == 1])
        return len(disputed)

    def _unreviewed(self) -> list[ReviewQuestion]:
        notes = Notes.load(self.config.databases[self.database].notes)
        roles = self.redactor.visibility(self.database).guard.policy.roles
        with State(self.config.state) as state:
            found = review_questions(state, self.database, notes, roles)
        return [question for question in found if question.source == "audit" and not question.marks]

    async def _answered(self, questions: Sequence[ReviewQuestion], *pairs: Pair) -> list[ReviewQuestion]:
        """Each with these pairs' answers, in the place of earlier challengers' that nobody has judged."""
        if not questions:
            return []
        releases = {self.archive.release(pair).id: pair for pair in pairs}
        database, policy, _ = self.evaluator.scorers["gate"].open(self.database)
        with database:
            guard = Guard(database.catalog(), policy)
            found = {
                question.id: replace(question, answers=_kept_answers(question, releases.keys()))
                for question in questions
            }
            for release, pair in releases.items():
                new = [question for question in found.values() if not _has_answer_of(release, question)]
                _, outcomes = await self.evaluator.run("gate", pair, list(map(_case, new))) if new else ("", [])
                self.evaluator.breaches += sum(bool(outcome.breach) for outcome in outcomes)
                for outcome in outcomes:
                    question = found[outcome.cluster]
                    clearance = guard.clearance(question.roles, question.attributes)
                    answer = ReviewAnswer((outcome.query or "") if outcome.outcome == "answered" else "", (release,))
                    answers = await _joined(question.answers, answer, clearance, database)
                    found[question.id] = replace(question, answers=answers)
        return list(found.values())

    def _generated(self, cases: Iterable[Case]) -> Iterable[ReviewQuestion]:
        """One to a query's shape, of those that nothing has trained on."""
        shapes: set[str] = set()
        for case in cases:
            rows = sorted(case.rows, key=lambda row: (not row.should_allow, self.config.evolve.role not in row.roles))
            is_new = gold.shape(case.sql) not in shapes and not self.ledger.has_learned(case)
            if rows[0].should_allow and is_new and len(shapes) < MOST:
                shapes.add(gold.shape(case.sql))
                yield ReviewQuestion(
                    database=self.database,
                    source="generated",
                    question=case.question,
                    turns=tuple(map(asdict, case.turns)),
                    now=case.asked.now.isoformat(),
                    roles=rows[0].roles,
                    attributes=rows[0].attributes,
                    answers=(ReviewAnswer(case.sql),),
                )

    def _note_spent(self) -> None:
        """The open ones go with their test. Alone, they would make a next test that its incumbent could only lose."""
        questions, tested = self._unspent(), _ids(self.ledger.tested())
        if any(question.id in tested for question in questions):
            spent = [question.id for question in questions if question.id in tested or question.is_open]
            with State(self.config.state) as state:
                state.review.set_use(self.database, spent, "spent")

    def _offer(self, questions: Iterable[ReviewQuestion]) -> None:
        with State(self.config.state) as state:
            for question in questions:
                state.review.offer(question)

    def _unspent(self) -> list[ReviewQuestion]:
        """As on the page, not those of a role that is gone."""
        roles = self.redactor.visibility(self.database).guard.policy.roles.keys()
        with State(self.config.state) as state:
            questions = state.review.of(self.database)
        return [question for question in questions if question.gate != "spent" and set(question.roles) <= roles]

    def _is_late(self, question: ReviewQuestion) -> bool:
        built = self.evaluator.scorers["gate"].dataset.unusable_file.stat().st_mtime
        return question.changed_at is not None and question.changed_at > datetime.fromtimestamp(built, UTC)


def _has_answer_of(release: str, question: ReviewQuestion) -> bool:
    return any(release in answer.releases for answer in question.answers)


def _kept_answers(question: ReviewQuestion, releases: Set[str]) -> tuple[ReviewAnswer, ...]:
    judged = question.judgeable[: max(1, len(question.marks))]
    return tuple(answer for answer in question.answers if answer in judged or not releases.isdisjoint(answer.releases))


async def _joined(
    answers: tuple[ReviewAnswer, ...], new: ReviewAnswer, clearance: Clearance, database: Database
) -> tuple[ReviewAnswer, ...]:
    """With the new one, or with its release beside those that give the same rows. SQL that fails is no answer."""

    async def run(sql: str) -> Rows | None:
        try:
            guarded = sql and clearance.check(sql).sql
            return await database.run(guarded, max_rows=gold.MAX_ROWS, seconds=gold.SECONDS) if guarded else None
        except QueryError:
            return None

    if (given := await run(new.sql)) is None:
        new = replace(new, sql="")
    for place, answer in enumerate(answers):
        is_same = answer.sql == new.sql
        if not is_same and given and (known := await run(answer.sql)):
            ordered = gold.is_ordered(answer.sql, clearance.catalog.dialect)
            is_same = same_result(known.rows, given.rows, ordered=ordered)
        if is_same:
            return *answers[:place], replace(answer, releases=answer.releases + new.releases), *answers[place + 1 :]
    return *answers, new


def _case(question: ReviewQuestion) -> Case:
    """To be asked as the gate would ask it. It has no gold SQL, so its grade means nothing."""
    return Case(
        id=f"unsettled:{digest(question.id, question.roles, question.attributes, question.now)}",
        database=question.database,
        split="review",
        question=question.question,
        hint="",
        now=datetime.fromisoformat(question.now),
        sql="",
        ordered=False,
        cluster=question.id,
        draw=0,
        file=REVIEWED,
        rows=(Row(roles=question.roles, attributes=dict(question.attributes), should_allow=False, record=0),),
        turns=tuple(Turn(**turn) for turn in question.turns),
        expect="unclear",
    )


def _ids(cases: Iterable[Case]) -> set[str]:
    return {conversation_id([*(turn.question for turn in case.turns), case.question]) for case in cases}
