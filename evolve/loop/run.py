"""A run: round 0 if the archive is new, rounds until they or the patience run out, then the attribution."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import product, takewhile
from typing import Literal

from assistant.harness.release import configured_release
from assistant.models import ModelSettings
from evolve.archive import Archive, Pair
from evolve.archive.records import Attribution, GateDecision, Round, RoundStart, Run
from evolve.loop.budget import BudgetSpent
from evolve.loop.context import Plan, RunContext
from evolve.loop.gpu import restore_gpu
from evolve.loop.round import RoundRunner


@dataclass(frozen=True)
class RunResult:
    ended: Literal["rounds", "patience", "budget"]
    message: str
    promoted: bool
    """In this call."""
    breaches: int


async def evolve(plan: Plan, archive: Archive) -> RunResult:
    """Resumes the archive's unfinished run, or starts another. Raises Conflict if one is going on."""
    with archive.held(plan.subject):
        restore_gpu(plan.settings, archive.folder)
        site, runs, before = RunContext(plan, archive), archive.all(Run), len(archive.all(Round))
        if runs and not runs[-1].ended:
            run = runs[-1]
            plan.say(f"Resuming run {run.number} at round {before}.")
        else:
            run = archive.put(Run(round=max(1, before), number=len(runs) + 1, dataset=plan.dataset.manifest.id))
        if before and (plan.harness or plan.checkpoint):
            plan.say(f"warning: {archive.folder} has its round 0, so --harness and --checkpoint are not used.")
        ended: Literal["rounds", "patience", "budget"]
        try:
            ended = await _rounds(site, run)
            message = f"Run {run.number} is finished{': it ran out of patience' * (ended == 'patience')}."
        except BudgetSpent as spent:
            ended, message = "budget", f"{spent} The same command resumes run {run.number}."
        finally:
            await site.evaluator.unload()
        if ended != "budget":
            archive.put(run.model_copy(update={"ended": ended}))
        _file_report(site, run, message)
        promoted = any(one.verdict == "promoted" for one in _decisions(archive, before))
        return RunResult(ended, message, promoted, site.evaluator.breaches)


async def _rounds(site: RunContext, run: Run) -> Literal["rounds", "patience"]:
    archive, settings = site.archive, site.settings
    await site.step(0, "start", Round, partial(_round_zero, site))
    anchor = archive.all(RoundStart)[0].current
    while (number := len(rounds := archive.all(Round))) < run.round + settings.rounds:
        standing_still = list(takewhile(lambda one: one.best == rounds[-1].best, reversed(rounds[run.round - 1 :])))
        if len(standing_still) > settings.patience:
            break
        opening = archive.get(RoundStart, number) or RoundStart(
            round=number, mode=settings.mode, current=rounds[-1].best
        )
        await RoundRunner(site, archive.put(opening), anchor).play()
        decision = archive.all(GateDecision)[-1]
        site.say(f"Round {number}: {decision.verdict}. {' '.join(decision.reasons)}")
        _prune(archive, anchor, settings.keep_checkpoints)
    await site.step(number - 1, "attribute", Attribution, partial(_attribute, site, rounds[0].best, rounds[-1].best))
    return "patience" if number < run.round + settings.rounds else "rounds"


async def _round_zero(site: RunContext) -> Round:
    """Its opening holds the anchor: what a customer was serving, or else the pair that it ends with."""
    archive, plan, questions = site.archive, site.plan, site.settings.questions
    served = site.publisher.served()
    given = served or configured_release(plan.config.model if plan.config else ModelSettings())
    given = replace(given, harness=plan.harness or given.harness, checkpoint=plan.checkpoint or given.checkpoint)
    pair = archive.add_release(given, 0)
    if questions.warm_start:
        pair = await site.builder.trained(pair, site.lessons(0, questions.warm_start), on_gold=True)
    await site.evaluator.score("select", pair, site.sample("select", questions.select))
    archive.put(
        RoundStart(round=0, mode=site.settings.mode, current=archive.add_release(served, 0) if served else pair)
    )
    return Round(round=0, best=pair)


async def _attribute(site: RunContext, old: Pair, new: Pair) -> Attribution:
    """Nothing but reports reads these scores."""
    split = "test" if site.ledger.cases("test") else "select"
    for checkpoint, harness in product((old.checkpoint, new.checkpoint), (old.harness, new.harness)):
        if old != new:
            pair = Pair(harness=harness, checkpoint=checkpoint)
            await site.evaluator.score(split, pair, site.sample(split, site.settings.questions.test))
    return Attribution(round=site.budget_tracker.round, old=old, new=new, split=split)


def _prune(archive: Archive, anchor: Pair, newest: int) -> None:
    """A server reads a fully tuned release from the archive, so whatever was offered or promoted stays."""
    rounds, decisions = archive.all(Round), archive.all(GateDecision)
    needed = [anchor, rounds[0].best, rounds[-1].best, decisions[-1].incumbent]
    needed += [one.best for one in rounds if one.release]
    needed += [one.challenger for one in decisions if one.verdict == "promoted"]
    archive.prune({pair.checkpoint for pair in needed}, newest)


def _decisions(archive: Archive, since: int) -> list[GateDecision]:
    """Those of finished rounds."""
    return [one for one in archive.all(GateDecision) if one.round >= since and archive.get(Round, one.round)]


def _file_report(site: RunContext, run: Run, message: str) -> None:
    archive = site.archive
    verdicts = [f"Round {one.round}: {one.verdict}." for one in _decisions(archive, run.round)]
    offered = [one.release for one in archive.all(Round) if one.round >= run.round and one.release]
    name = f"{archive.subject}-{run.time:%Y%m%d-%H%M%S}-{run.number}"
    site.publisher.file_report(name, " ".join([message, *verdicts]), offered[-1] if offered else "")
