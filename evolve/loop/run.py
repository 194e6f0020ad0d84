"""`evolve run` from top to bottom: the run, its rounds, and the steps of one round. `steps.py` has each step's work."""

import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Literal, ParamSpec, TypeVar

from assistant.text import counted
from evolve.archive import Archive, Pair
from evolve.archive.records import (
    Adaptation,
    Attribution,
    Candidate,
    Cost,
    Curation,
    Evidence,
    GateDecision,
    Inheritance,
    Record,
    Round,
    RoundStart,
    Run,
    Screening,
    Selection,
    Strategy,
    ThresholdFit,
)
from evolve.loop import steps
from evolve.loop.budget import BudgetSpent, BudgetTracker
from evolve.loop.context import Plan, RunContext
from evolve.loop.gpu import restore_gpu
from evolve.loop.inheritance import inherit
from evolve.loop.publisher import Publisher
from evolve.loop.schedule import Phase, Schedule
from evolve.search.curator import Curator
from evolve.search.history import History
from evolve.search.strategy import INITIAL_STRATEGY

P = ParamSpec("P")
R = TypeVar("R", bound=Record)

Ending = Literal["rounds", "patience", "time"]
_WHY: dict[Ending, str] = {
    "rounds": "",
    "patience": ": it ran out of patience",
    "time": ": no more rounds fit its time",
}


@dataclass(frozen=True)
class RunResult:
    ended: Ending | Literal["budget"]
    message: str
    promoted: bool
    """In this call."""
    breaches: int
    release: str
    """The last that the run offered, if any."""


@dataclass(frozen=True)
class StepRunner:
    """Takes the steps of a round. Each ends in a record, and one whose record is archived is not taken again."""

    archive: Archive
    budget_tracker: BudgetTracker
    round: int

    async def __call__(
        self, name: str, kind: type[R], take: Callable[P, Awaitable[R]], *args: P.args, **kwargs: P.kwargs
    ) -> R:
        if found := self.archive.get(kind, self.round):
            return found
        with self.budget_tracker.step(self.round, name):
            return self.archive.put(await take(*args, **kwargs))


async def evolve(plan: Plan, archive: Archive) -> RunResult:
    """Resumes the archive's unfinished run, or starts another. Raises Conflict if one is going on."""
    with archive.held(plan.subject):
        restore_gpu(plan.settings, archive.folder)
        context, before = RunContext(plan, archive), len(archive.all(Round))
        run = _begin(plan, archive, before)
        ended: Ending | Literal["budget"]
        try:
            ended = await _run_rounds(context, run)
            message = f"Run {run.number} is finished{_WHY[ended]}."
            archive.put(run.model_copy(update={"ended": ended}))
        except BudgetSpent as spent:
            ended, message = "budget", f"{spent} The same command resumes run {run.number}."
        finally:
            await context.evaluator.unload()
        release = _file_report(archive, context.publisher, run, message)
        promoted = any(decision.verdict == "promoted" for decision in _decisions(archive, before))
        return RunResult(ended, message, promoted, context.evaluator.breaches, release)


async def _run_rounds(context: RunContext, run: Run) -> Ending:
    """Round 0 if the archive is new, rounds until they, the patience or the time run out, and then the attribution."""
    plan, archive, evaluator, sampler = context.plan, context.archive, context.evaluator, context.sampler
    settings = plan.settings
    step = StepRunner(archive, context.budget_tracker, 0)
    await step("start", Round, steps.start, plan, archive, sampler, evaluator, context.builder, context.publisher)
    anchor = archive.all(RoundStart)[0].current

    ended: Ending = "rounds"
    while (number := len(rounds := archive.all(Round))) < run.round + settings.rounds:
        unchanged = list(takewhile(lambda round: round.best == rounds[-1].best, reversed(rounds[run.round - 1 :])))
        has_stalled = len(unchanged) > settings.patience
        phase = _phase(plan, archive, run, number, has_stalled=has_stalled)
        if has_stalled and phase == "both":
            ended = "patience"
            break
        done = number - run.round
        if plan.schedule and not await _size_round(context, plan.schedule, rounds[-1], anchor, phase, done):
            ended = "time"
            break
        start = archive.get(RoundStart, number) or RoundStart(round=number, mode=settings.mode, current=rounds[-1].best)
        decision = await _run_round(context, archive.put(start), anchor)
        plan.say(f"Round {number}: {decision.verdict}. {' '.join(decision.reasons)}")
        if context.reviews:
            context.reviews.report(decision)
        _prune(archive, anchor, settings.keep_checkpoints)

    step = StepRunner(archive, context.budget_tracker, number - 1)
    await step("attribute", Attribution, steps.attribute, rounds[0], rounds[-1], context.sampler, evaluator)
    with suppress(BudgetSpent), context.budget_tracker.step(number - 1, "review"):
        await _fill_review_page(context)
    return ended


def _phase(plan: Plan, archive: Archive, run: Run, number: int, *, has_stalled: bool) -> Phase:
    """That of round `number`. A run with a schedule edits first, and then trains once, before any round does both."""
    mode = plan.settings.mode
    has_trained = any(archive.get(Adaptation, earlier) for earlier in range(run.round, number))
    if has_trained or not (plan.schedule and mode.trains):
        return "both"
    was_begun_to_train = archive.get(Cost, f"{number}-adapt")
    return "training" if was_begun_to_train or has_stalled or not mode.edits else "editing"


async def _fill_review_page(context: RunContext) -> None:
    if not (reviews := context.reviews):
        return
    reviews.offer_generated(context.sampler.select())
    if (decisions := context.archive.all(GateDecision)) and (last := decisions[-1]).needs:
        seconds = context.plan.schedule.left if context.plan.schedule else math.inf
        found = await reviews.find_disagreements(last.challenger, last.incumbent, seconds)
        first = f", beginning with {counted(found, 'question')} on which releases disagree" * bool(found)
        context.plan.say(f"For a verdict, judge answers on the console's Review page{first}.")


async def _size_round(
    context: RunContext, schedule: Schedule, last: Round, anchor: Pair, phase: Phase, done: int
) -> bool:
    """Whether the next round is to be taken. What it must beat is scored first, while there is surely time."""
    number = last.round + 1
    baselines = dict.fromkeys([last.best, anchor, context.publisher.incumbent(number, anchor)])

    async def score_baselines() -> None:
        with context.budget_tracker.step(0 if number == 1 else number, "size"):
            for pair in baselines:
                await context.evaluator.score("select", pair, context.sampler.select())

    if not context.size:  # which measures the speed
        await score_baselines()
    size = context.resize(schedule, number, phase, done)
    if not (size.fits or context.archive.get(RoundStart, number)):
        return False
    await score_baselines()
    parts = [f"{counted(size.hypotheses, 'edit')} of the harness"] * bool(size.hypotheses)
    parts += ["training"] * size.trains + [f"scores on {counted(len(context.sampler.select()), 'question')}"]
    context.plan.say(f"Round {number}, with {max(0, schedule.left) / 60:.0f} minutes left: {', '.join(parts)}.")
    return True


async def _run_round(context: RunContext, start: RoundStart, anchor: Pair) -> GateDecision:
    archive, evaluator, builder, publisher = context.archive, context.evaluator, context.builder, context.publisher
    settings, sampler, redactor = context.settings, context.sampler, context.redactor
    editor_model = context.editor_model
    number, mode, current = start.round, start.mode, start.current
    seed = abs(settings.seed) * 100_000 + number * 100
    earlier = [edit for edit in archive.all(Candidate) if mode.looks_back and edit.round < number and edit.is_edit]
    race, gate, proposer = context.race(start, anchor), context.gate(anchor), context.proposer(start, earlier, seed)
    step = StepRunner(archive, context.budget_tracker, number)

    # Find how the current pair fails on `learn`, choose changes to its harness, make them, and keep the best children.
    size = context.size
    harnesses: tuple[str, ...] = (current.harness,)
    if mode.edits and settings.hypotheses:
        evidence = await step("diagnose", Evidence, steps.diagnose, start, archive, sampler, evaluator, redactor)
        strategy = INITIAL_STRATEGY
        if settings.strategy:
            strategy = await step("reflect", Strategy, steps.reflect, start, earlier, archive, editor_model, seed)
        curator = Curator(History(archive, earlier, current, evidence), proposer.editors, editor_model, seed, strategy)
        curation = await step("curate", Curation, steps.curate, curator, settings.hypotheses)
        screening = await step("edit", Screening, steps.edit, curation, evidence, archive, proposer, race)
        harnesses = screening.best or harnesses

    # Give them the archived weights that suit them, race the pairs, and train the winner.
    inherited = archive.get(Inheritance, number) or Inheritance(round=number, pairs=())
    if not (size and size.phase == "training"):
        inherited = await step("inherit", Inheritance, inherit, start, harnesses, archive, builder, race)
    best = (await step("select", Selection, steps.select, start, inherited, anchor, archive, publisher, race)).pair
    has_time_to_train = not size or (size.trains and not archive.get(ThresholdFit, number))
    if mode.trains and (has_time_to_train or archive.get(Cost, f"{number}-adapt")):
        cases = sampler.learn(number, settings.questions.adapt)
        best = (await step("adapt", Adaptation, steps.adapt, number, best, cases, builder, race, size)).best

    # Write into its harness its threshold of confidence, test it, and offer it to the service if it passes.
    fit = partial(steps.fit_threshold, start, best, archive, race, gate, context.evaluator)
    best = (await step("fit", ThresholdFit, fit)).pair
    challenge = partial(steps.challenge, number, best, archive, publisher, race, gate, redactor)
    decision = await step("gate", GateDecision, challenge, keeps_questions=bool(size and size.phase == "editing"))
    await step("publish", Round, steps.publish, decision, anchor, publisher, race, redactor)
    return decision


def _begin(plan: Plan, archive: Archive, finished_rounds: int) -> Run:
    runs = archive.all(Run)
    if runs and not runs[-1].ended:
        run = runs[-1]
        plan.say(f"Resuming run {run.number} at round {finished_rounds}.")
    else:
        run = archive.put(Run(round=max(1, finished_rounds), number=len(runs) + 1, dataset=plan.dataset.manifest.id))
    if finished_rounds and (plan.harness or plan.checkpoint):
        plan.say(f"warning: {archive.folder} has its round 0, so --harness and --checkpoint are not used.")
    return run


def _prune(archive: Archive, anchor: Pair, newest: int) -> None:
    """A server reads a fully tuned release from the archive, so whatever was offered or promoted stays."""
    rounds, decisions = archive.all(Round), archive.all(GateDecision)
    needed = [anchor, rounds[0].best, rounds[-1].best, decisions[-1].incumbent]
    needed += [round.best for round in rounds if round.release]
    needed += [decision.challenger for decision in decisions if decision.verdict == "promoted"]
    archive.prune({pair.checkpoint for pair in needed}, newest)


def _decisions(archive: Archive, since: int) -> list[GateDecision]:
    """Those of finished rounds."""
    decisions = archive.all(GateDecision)
    return [decision for decision in decisions if decision.round >= since and archive.get(Round, decision.round)]


def _file_report(archive: Archive, publisher: Publisher, run: Run, message: str) -> str:
    """Returns the last release that the run offered."""
    verdicts = [f"Round {decision.round}: {decision.verdict}." for decision in _decisions(archive, run.round)]
    offered = [round.release for round in archive.all(Round) if round.round >= run.round and round.release]
    name = f"{archive.subject}-{run.time:%Y%m%d-%H%M%S}-{run.number}"
    publisher.file_report(name, " ".join([message, *verdicts]), release := offered[-1] if offered else "")
    return release
