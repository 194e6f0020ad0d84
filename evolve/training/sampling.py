"""Training rows, exactly as the harness prompts when it serves: there is no second prompt format."""

import json
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from itertools import chain, repeat
from random import Random

from assistant.databases import Database, QueryError, Rows
from assistant.harness import Answer, Example, Harness, Notes, Turn, answer
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.prompting.replies import DECLINE, read_reply, read_tool_call, write_reply
from assistant.models.protocol import Completion, ContextOverflow, Model, ModelResponse, Request
from assistant.profile import Profile
from evolve.datasets import Case, gold
from evolve.privacy.shared import SharedVisibility, may_hold_comment
from evolve.privacy.values import ColumnValue, ToolboxWithValues, compared_values
from evolve.scoring import Scorer
from evolve.scoring.cache import RequestFailed
from evolve.scoring.concurrency import CaseRunner
from evolve.scoring.matching import same_result
from evolve.training.mistakes import mistaken
from evolve.training.normalize import normal_forms
from evolve.training.rows import RowSource, TrainingRow, TrainingSet
from policy import Clearance, Policy, Verdict

ModelCall = tuple[Request, Completion]

_IN_FLIGHT = 240  # more than in scoring, since a try is one sample
_WITH_VALUES = 0.75  # of the rows: a caller whose rows are filtered is shown no value, and must be answered too


async def make_rows(
    scorer: Scorer,
    harness: Harness,
    cases: Iterable[Case],
    model: Model | None = None,
    *,
    samples: int = 3,
    gold: bool = True,
    repairs: float = 0,
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> TrainingSet:
    """For each case, the first of the model's tries that is right; failing that, with `gold`, its gold SQL.

    Gold SQL is also learned as the repair of a try that the harness sent back. `repairs` is the share of gold queries
    that are learned only as a repair, of a made-up mistake.

    Cases should come one database after another. `advance` is called once for each. Replies are cached beside the
    scorer's, so the same call again costs no model call.
    """
    manifest, cases = scorer.dataset.manifest, list(cases)
    runner = CaseRunner(scorer.model_settings, advance, embedded=_IN_FLIGHT)
    found: dict[int, list[TrainingRow]] = {}  # by identity, since one question may come with different callers
    left_out: Counter[str] = Counter()

    def open_context(name: str) -> SamplingContext:
        profile = scorer.profile(name, every_role=not manifest.public)  # a row's prompt holds its values
        return SamplingContext(*scorer.open(name), profile, harness, public=manifest.public)

    async def rows_of(sampler: RejectionSampler) -> list[TrainingRow]:
        for attempt in range(samples):
            if model and (rows := await sampler.sampled(model, seed * samples + attempt)):
                return rows
        if gold:
            return await sampler.gold(repairs)
        raise QuestionLeftOut("unsolved")

    async def sample(context: SamplingContext, case: Case) -> None:
        try:
            found[id(case)] = await rows_of(RejectionSampler(context, case))
        except QuestionLeftOut as reason:
            left_out[str(reason)] += 1

    with ExitStack() as stack:
        if model:
            model = runner.wrap(stack.enter_context(scorer.cached(model)))
        await runner.run(cases, open_context, sample)
    rows = tuple(row for case in cases for row in found.get(id(case), ()))  # in order, whichever ended first
    return TrainingSet(rows, manifest.id, harness.id, manifest.public, dict(sorted(left_out.items())))


class QuestionLeftOut(Exception):
    """A question gives no row. The argument is the reason."""


class SamplingContext:
    """What the questions about one database share."""

    def __init__(
        self, database: Database, policy: Policy, notes: Notes, profile: Profile, harness: Harness, *, public: bool
    ) -> None:
        self.database, self.notes, self.profile, self.public = database, notes, profile, public
        self.visibility = SharedVisibility(database.catalog(), policy, notes)
        # No change here touches a prompt. A stage skill could call the model, and its call be taken for the draft.
        harness = harness if harness.stages.act else harness.without_skills()
        self.harness = harness.with_stages({"draft": {"samples": 1}, "vote": None, "confidence": None})
        self.unchecked = self.harness.with_stages({"evidence": None, "verify": None})

    def close(self) -> None:
        self.database.close()


class RejectionSampler:
    """One question, for one caller. Where the harness drafts without regard to the role, any caller will do."""

    def __init__(self, context: SamplingContext, case: Case) -> None:
        if case.is_private and not context.public:
            raise QuestionLeftOut("wording_not_passed")
        # With no SQL, nothing tells which of a customer's words are values. The tool loop refuses by other means.
        is_safe = context.public or case.synthetic
        if case.expect and (case.expect == "unclear" or not is_safe or context.harness.stages.act):
            raise QuestionLeftOut("no_gold")
        self._reader = context.visibility.reader(case.rows[0].attributes)
        if not context.public:  # without their comments, which the model could repeat in its own words
            turns = (Turn(turn.question, self._reader.check(turn.query).query) for turn in case.turns)
            case = replace(case, turns=tuple(turns))
        self._context, self._case = context, case
        self._caller = self._real_caller() if context.harness.stages.act else self._reader
        self._results: dict[str, Rows] = {}
        self._sent_back: str | None = None
        if not (case.expect or self._reader.check(case.sql).allowed):
            raise QuestionLeftOut("hidden_name")
        self._wanted = self._caller.check(case.sql)

    async def sampled(self, model: Model, seed: int) -> list[TrainingRow]:
        """The rows of one try, or none if it was wrong. Of a repair, only the last draft is learned."""
        stages, recorder = self._context.harness.stages, RecordingModel.sampling(model, seed)
        try:
            reply = await self._ask(self._case, recorder)
        except ContextOverflow:
            raise QuestionLeftOut("too_long") from None
        except RequestFailed:
            raise QuestionLeftOut("model_fault") from None
        if not recorder.calls:
            return []
        request, last = recorder.calls[-1]
        # As the model wrote it: what the harness repaired afterwards, the model has still to learn.
        sql = read_reply(request.prefill + last.text, "tool" if stages.act else stages.draft.reply_format).sql
        if len(recorder.calls) > 1 and not stages.act:
            self._sent_back = recorder.calls[0][1].text
        if self._case.expect:
            right = sql is None and DECLINE in last.text and len(recorder.calls) == 1
        elif self._wanted.allowed:
            right = reply.outcome == "answered" and sql is not None and await self._gives_gold(sql, self._caller)
        else:
            right = reply.outcome == "denied" and sql is None
        if not (right and last.finished):
            return []
        calls = recorder.calls
        if not self._context.public:
            texts = [completion.text for _, completion in calls]
            if any(map(may_hold_comment, texts)):
                return []
            calls = await self._replayed(texts, sql or self._case.sql)
        targets = [call for call in calls if read_tool_call(call[1].text)] if stages.act else calls[-1:]
        # A later request with a salt holds what the database returned, which only a public one may give away.
        safe = (call for call in targets if self._context.public or call is calls[0] or call[0].cache_salt is None)
        return [self._row(call, "sampled") for call in safe if call[1].text]

    async def gold(self, repairs: float) -> list[TrainingRow]:
        from assistant.models.embedded.grammars import admits  # needs the `embedded` extra

        sql = "" if self._case.expect else await self._normal_form()
        text, random = self._reply(sql), Random(self._case.id)
        (request, completion), *_ = await self._replayed([text], sql)
        if request.grammar and not admits(request.grammar, completion.text):
            raise QuestionLeftOut("not_in_grammar")
        first = self._row((request, completion), "gold")
        if sql and self._sent_back:
            return [first, *await self._repair(self._sent_back, text, sql)]
        if sql and random.random() < repairs and (draft := mistaken(sql, self._reader.catalog.dialect, random)):
            return await self._repair(self._reply(draft), text, sql) or [first]
        return [first]

    def _reply(self, sql: str) -> str:
        """What the model should write, after the prefill."""
        stages = self._context.harness.stages
        if sql and not self._wanted.allowed:
            refusal = {"name": "final_answer", "arguments": {"withheld": self._wanted.withheld[0]}}
            return f"<tool_call>{json.dumps(refusal, ensure_ascii=False)}</tool_call>"
        if stages.act:
            return write_reply(sql, "tool")
        text = write_reply(sql, stages.draft.reply_format) if sql else DECLINE
        if not text.startswith(stages.draft.prefill):
            raise QuestionLeftOut("not_after_prefill")
        return text.removeprefix(stages.draft.prefill)

    async def _repair(self, draft: str, text: str, sql: str) -> list[TrainingRow]:
        """`text` as the reply to what the harness says of `draft`. No row if it says nothing, or tells a secret."""
        is_public = self._context.public
        if self._context.harness.stages.act or (not is_public and may_hold_comment(draft)):
            return []
        try:
            _, call = await self._replayed([draft, text], sql)
        except QuestionLeftOut:
            return []
        # Only a draft that the guard could not resolve has met no data.
        met_data = call[0].cache_salt == self._caller.fingerprint
        return [self._row(call, "repair")] if is_public or not met_data else []

    def _real_caller(self) -> Clearance:
        """The tool loop shows the model its permissions, so each question is put for one of its callers, in turn."""
        visibility, case = self._context.visibility, self._case
        callers = [visibility.guard.clearance(row.roles, row.attributes) for row in case.rows]
        callers = [caller for caller in callers if self._context.public or caller.catalog == visibility.catalog]
        callers = [caller for caller in callers if (verdict := caller.check(case.sql)).allowed or verdict.withheld]
        if not callers:
            raise QuestionLeftOut("hidden_name")
        return callers[int(case.draw * 1e9) % len(callers)]

    async def _replayed(self, texts: list[str], sql: str) -> list[ModelCall]:
        """The calls that the harness makes when the model says this, with secret literals replaced throughout."""
        case, visibility = self._case, self._context.visibility
        values: list[ColumnValue] = []
        if not self._context.public:
            queries = list(filter(None, [sql, *(turn.query for turn in case.turns)]))
            today = case.now.date() if case.synthetic else None
            pseudonymizer = visibility.pseudonymizer(f"{case.hint}\n{case.conversation}", *queries, today=today)
            names_hidden = any(map(visibility.conceals, texts))
            if pseudonymizer is None or names_hidden or not all(map(pseudonymizer.covers, texts)):
                raise QuestionLeftOut("secret")
            turns = (Turn(pseudonymizer(turn.question), pseudonymizer(turn.query)) for turn in case.turns)
            question, hint = pseudonymizer(case.question), pseudonymizer(case.hint)
            case = replace(case, turns=tuple(turns), question=question, hint=hint, now=pseudonymizer.moved(case.now))
            texts = list(map(pseudonymizer, texts))
            values = self._unprofiled_values(map(pseudonymizer, queries))
        recorder = RecordingModel.replaying(texts)
        await self._ask(case, recorder, self._context.unchecked if len(texts) == 1 else None, values)
        if len(recorder.calls) < len(texts):
            raise QuestionLeftOut("secret")  # with invented values, the conversation takes another course
        return recorder.calls[: len(texts)]

    def _unprofiled_values(self, shared_queries: Iterable[str]) -> list[ColumnValue]:
        """Those in columns that some role cannot read. The row's own SQL holds them, so showing them tells no more."""
        visibility = self._context.visibility
        if Random(f"values {self._case.id}").random() >= _WITH_VALUES:
            return []
        values = (
            pair for sql in shared_queries for pair in compared_values(self._reader.check(sql), visibility.schema)
        )
        return [(name, value) for name, value in values if not visibility.is_open(name)]

    async def _ask(
        self, case: Case, recorder: "RecordingModel", harness: Harness | None = None, values: Sequence[ColumnValue] = ()
    ) -> Answer:
        context = self._context
        tools = ToolboxWithValues(
            recorder,
            self._caller,
            context.database,
            context.notes,
            case.database,
            self._excludes,
            stored_profile=context.profile,
            extra_values=values,
        )
        return await answer(harness or context.harness, case.asked, tools)

    def _excludes(self, example: Example) -> bool:
        """The reader may run every example, and a row's prompt may hold only those that are fit for every role."""
        gives_away = gold.gives_away(self._case, self._reader.catalog.dialect, example)
        return gives_away or not (self._context.public or self._context.visibility.is_shared(example))

    async def _normal_form(self) -> str:
        draft, visibility = self._context.harness.stages.draft, self._context.visibility
        writer = SchemaWriter(visibility.schema, draft.schema_format, draft.lower_case, visibility.conceals)
        for sql in normal_forms(self._case.sql, writer):
            if await self._gives_gold(sql, self._reader):
                return sql
        raise QuestionLeftOut("no_normal_form")

    async def _gives_gold(self, sql: str, caller: Clearance) -> bool:
        wanted, given = caller.check(self._case.sql), caller.check(sql)
        expected, found = await self._result(wanted), await self._result(given)
        if expected is None or found is None or not same_result(expected.rows, found.rows, ordered=self._case.ordered):
            return False
        # Any query can find nothing, so then it must at least look in the same place.
        return any(map(any, expected.rows)) or set(wanted.reads) == set(given.reads)

    async def _result(self, verdict: Verdict) -> Rows | None:
        if verdict.sql and verdict.sql not in self._results:
            try:
                found = await self._context.database.run(verdict.sql, max_rows=gold.MAX_ROWS, seconds=gold.SECONDS)
            except QueryError:
                return None
            if not found.truncated:
                self._results[verdict.sql] = found
        return self._results.get(verdict.sql or "")

    def _row(self, call: ModelCall, source: RowSource) -> TrainingRow:
        request, completion = call
        text = completion.text
        if "<tool_call>" in text and "</tool_call>" not in text:
            text += "</tool_call>"  # the model wrote it, and as a stop string it was cut off
        return TrainingRow(request.messages, request.prefill, text, self._case.id, source)


class RecordingModel:
    """A Model that keeps each request and its reply, of which rows are made."""

    identity = "recorder"

    def __init__(self, reply: Callable[[Request], Awaitable[ModelResponse]], *, takes_grammar: bool = True) -> None:
        self._reply = reply
        self.takes_grammar = takes_grammar
        self.calls: list[ModelCall] = []

    @classmethod
    def sampling(cls, model: Model, seed: int) -> "RecordingModel":
        return cls(
            lambda request: model.complete(replace(request, temperature=1.0, seed=seed)),
            takes_grammar=model.takes_grammar,
        )

    @classmethod
    def replaying(cls, texts: Sequence[str]) -> "RecordingModel":
        """Gives these replies in turn, then empty ones."""
        replies = chain(texts, repeat(""))

        async def replay(request: Request) -> ModelResponse:
            return ModelResponse((Completion(next(replies)),))

        return cls(replay)

    async def complete(self, request: Request) -> ModelResponse:
        reply = await self._reply(request)
        self.calls.append((request, reply.completions[0]))
        return reply

    async def healthy(self) -> bool:
        return True

    async def close(self) -> None:
        pass
