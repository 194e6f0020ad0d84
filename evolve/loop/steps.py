"""The work of each step, in the order that `run.py` takes them. Each returns the record that ends its step."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from assistant.errors import RolesqlError, Unavailable
from assistant.harness.release import configured_release
from assistant.harness.settings import ConfidenceSettings
from assistant.models import ModelSettings
from evolve.archive import Archive, Pair
from evolve.archive.records import (
    Adaptation,
    Attribution,
    Candidate,
    Curation,
    Evidence,
    GateDecision,
    Inheritance,
    Round,
    RoundStart,
    Screening,
    Selection,
    Strategy,
    ThresholdFit,
)
from evolve.datasets import Case
from evolve.editors.base import EditorModelFactory, logging_to
from evolve.editors.memory import with_entries
from evolve.gate import EvalSet, Gate
from evolve.loop.cases import CaseSampler
from evolve.loop.context import Plan
from evolve.loop.evaluator import Evaluator
from evolve.loop.proposer import Proposer
from evolve.loop.publisher import Publisher
from evolve.loop.schedule import RoundSize
from evolve.loop.weights import CheckpointBuilder
from evolve.privacy.redactor import Redactor
from evolve.report.comparison import compare
from evolve.scoring.confidence import fit_confidence
from evolve.search import diagnosis
from evolve.search.curator import Curator
from evolve.search.race import Race, with_threshold, without_threshold
from evolve.search.strategy import INITIAL_STRATEGY, revised

_BEST_CHILDREN = 2
_FAILING_SHOWN = 30
_UNFITTED = ConfidenceSettings().unsure_below  # training makes a model surer of its wrong answers too
_NOT_REFITTED = (
    "Its confidence was fitted to earlier weights, and synthetic questions cannot fit it again. "
    "Run `rolesql calibrate` once there are real ones."
)


async def start(
    plan: Plan,
    archive: Archive,
    sampler: CaseSampler,
    evaluator: Evaluator,
    builder: CheckpointBuilder,
    publisher: Publisher,
) -> Round:
    """Round 0. Its RoundStart holds the anchor: what a customer was serving, or else the pair that it ends with."""
    served = publisher.served()
    given = served or configured_release(plan.config.model if plan.config else ModelSettings())
    given = replace(given, harness=plan.harness or given.harness, checkpoint=plan.checkpoint or given.checkpoint)
    pair = archive.add_release(given, 0)
    if count := plan.settings.questions.warm_start:
        pair = await builder.trained(pair, sampler.learn(0, count), on_gold=True)
    await evaluator.score("select", pair, sampler.select())
    anchor = archive.add_release(served, 0) if served else pair
    archive.put(RoundStart(round=0, mode=plan.settings.mode, current=anchor))
    return Round(round=0, best=pair)


async def diagnose(
    start: RoundStart, archive: Archive, sampler: CaseSampler, evaluator: Evaluator, redactor: Redactor
) -> Evidence:
    harness, cases = archive.harness(start.current.harness), sampler.diagnose(start.round)
    outcomes = await evaluator.score("learn", start.current, cases)
    bare = Pair(harness=archive.add_harness(with_entries(harness, [])), checkpoint=start.current.checkpoint)
    without_playbook = await evaluator.score("learn", bare, cases) if start.mode.edits else outcomes
    earlier = archive.get(Evidence, start.round - 1) if start.mode.looks_back else None
    blank = Evidence(
        round=start.round,
        credits=earlier.credits if earlier else {},
        public=evaluator.is_public,
        same_databases=bool({case.database for case in cases} & {case.database for case in sampler.select()}),
    )
    return diagnosis.diagnose(blank, harness, cases, outcomes, without_playbook, redactor)


async def reflect(
    start: RoundStart, edits: Sequence[Candidate], archive: Archive, editor_model: EditorModelFactory | None, seed: int
) -> Strategy:
    earlier = archive.all(Strategy) if start.mode.looks_back else []
    with logging_to(archive.log(start.round, "strategy")):
        return await revised(earlier[-1] if earlier else INITIAL_STRATEGY, edits, start.round, editor_model, seed)


async def curate(curator: Curator, count: int) -> Curation:
    with logging_to(curator.history.archive.log(curator.history.evidence.round, "curator")):
        return await curator.curate(count)


async def edit(curation: Curation, evidence: Evidence, archive: Archive, proposer: Proposer, race: Race) -> Screening:
    """Makes the children, races them under the current weights, and records what each gained."""
    candidates = await proposer.children(curation.hypotheses, curation.for_editors(evidence))
    entrants = [
        (candidate, Pair(harness=candidate.child, checkpoint=candidate.checkpoint))
        for candidate in candidates
        if candidate.child and not candidate.error
    ]
    best, lasted = await race.screen(dict.fromkeys(child for _, child in entrants), _BEST_CHILDREN)
    for candidate, child in entrants:
        if proposer.fail_on_skill_error(candidate, await race.outcomes(child, lasted[child])):
            best = [pair for pair in best if pair != child]
            continue
        base = Pair(harness=candidate.hypothesis.base, checkpoint=candidate.checkpoint)
        new, old = [await race.score(pair, lasted[child]) for pair in (child, base)]
        first = await race.score(child, race.lengths[0])
        result = {"gain": new.fitness - old.fitness, "merit": first.fitness, "solved": first.solved}
        archive.put(candidate.model_copy(update=result | {"questions": lasted[child]}))
    return Screening(round=curation.round, best=tuple(pair.harness for pair in best))


async def select(
    start: RoundStart, inherited: Inheritance, anchor: Pair, archive: Archive, publisher: Publisher, race: Race
) -> Selection:
    """A release that an admin has put in service joins the race, once.

    Synthetic questions do not show what most checks are worth, so on them a win that may be chance changes nothing.
    """
    seen = {anchor, *(round.best for round in archive.all(Round))}
    seen |= {decision.incumbent for decision in archive.all(GateDecision)}
    newcomers = {publisher.incumbent(start.round, anchor)} - seen
    clearly = any(case.synthetic for case in race.cases)
    winner = await race.winner(start.current, [*inherited.pairs, *newcomers], clearly=clearly)
    return Selection(round=start.round, pair=winner)


async def adapt(
    round: int, selected: Pair, cases: list[Case], builder: CheckpointBuilder, race: Race, size: RoundSize | None
) -> Adaptation:
    """In a round that only trains, an error stops the run. Its rows and saves then stay for the next run."""
    try:
        adapted = await builder.trained(selected, cases, on_gold=bool(size and size.on_gold))
        return Adaptation(round=round, pair=adapted, best=await race.winner(selected, [adapted]))
    except Unavailable:
        raise
    except RolesqlError as error:
        if size and size.phase == "training":
            raise
        builder.say(f"warning: round {round} could not adapt the weights. {error}")
        return Adaptation(round=round, error=str(error), best=selected)


async def fit_threshold(
    start: RoundStart, winner: Pair, archive: Archive, race: Race, gate: Gate, evaluator: Evaluator
) -> ThresholdFit:
    """Fits a new winner's `confidence` to the budget that it has, or else gives it the threshold at which it won."""
    round, harness = start.round, archive.harness(winner.harness)
    fit = partial(ThresholdFit, round=round, winner=winner)
    # Archives from before this step can lie stopped inside the gate's. Another challenger would get a second test.
    for candidate in archive.all(Candidate):
        if candidate.round == round and candidate.child and not candidate.is_edit:
            return fit(pair=Pair(harness=candidate.child, checkpoint=candidate.checkpoint))
    score = await race.score(winner, race.lengths[-1])
    if gate.has_tested_in(round):
        return fit(pair=winner)
    settings, unsure_below = harness.stages.confidence, score.unsure_below
    if settings and settings.wrong_budget and winner != start.current:
        real = {case.id for case in race.cases if not case.synthetic}
        rows = [row for row in await race.outcomes(winner, len(race.cases)) if row.question_id in real]
        if (fitted := fit_confidence(rows, settings.wrong_budget)).chosen:
            model = await evaluator.model(archive.release(winner).checkpoint)
            harness, unsure_below = fitted.applied_to(harness, model.identity), fitted.chosen.unsure_below
        else:  # its weights stay, and its replies no longer claim to be calibrated
            harness = harness.with_stages({"confidence": {"fitted_for": None}}).with_stages({})
    elif unsure_below is not None:
        harness = with_threshold(harness, unsure_below)
    was_fitted = settings and (settings.fitted_for or settings.wrong_budget) and settings.unsure_below < _UNFITTED
    has_new_weights = winner.checkpoint != start.current.checkpoint
    if was_fitted and has_new_weights and unsure_below is None and any(case.synthetic for case in race.cases):
        harness = with_threshold(harness, _UNFITTED)
    pair = Pair(harness=archive.add_harness(harness), checkpoint=winner.checkpoint)
    return fit(pair=pair, unsure_below=unsure_below, gain=score.gain_by_threshold)


async def challenge(
    round: int,
    best: Pair,
    archive: Archive,
    publisher: Publisher,
    race: Race,
    gate: Gate,
    redactor: Redactor,
    *,
    keeps_questions: bool,
) -> GateDecision:
    def identity(pair: Pair) -> tuple[str, str]:
        """A new threshold makes no new pair."""
        return without_threshold(archive.harness(pair.harness)).id, pair.checkpoint

    await race.score(best, race.lengths[-1])  # for the record, whatever follows
    incumbent = publisher.incumbent(round, gate.anchor)
    no_challenge = partial(GateDecision, round=round, challenger=best, incumbent=incumbent, verdict="no challenge")
    if keeps_questions and not gate.has_tested_in(round):
        return no_challenge(reasons=("The gate's questions are kept for the weights that are trained next.",))
    # A pair has one test. Otherwise it could try until luck passed it, or come back after a rollback.
    tested = [past for past in archive.all(GateDecision) if past.shard and identity(past.challenger) == identity(best)]
    if best == incumbent or tested:
        reason = "is the incumbent" if best == incumbent else f"had its test in round {tested[0].round}"
        return no_challenge(reasons=(f"The best pair {reason}.",))

    decision = await gate.decide(round, best, incumbent, EvalSet(race.cases, "select"))
    if gate.time_for is not None and publisher.is_waiting_promotion(incumbent):
        decision = decision.model_copy(update={"approvable": False})  # an admin should approve the one that was tested
    is_refitted = (fit := archive.get(ThresholdFit, round)) is not None and fit.unsure_below is not None
    if best.checkpoint != incumbent.checkpoint and not is_refitted and any(case.synthetic for case in race.cases):
        decision = decision.model_copy(update={"reasons": (*decision.reasons, _NOT_REFITTED)})
    failing = set(decision.newly_failing[:_FAILING_SHOWN])
    shared = {case.id: redactor.shareable(case) for case in gate.ledger.all_cases if case.id in failing}
    return decision.model_copy(update={"shown": {name: texts[0] for name, texts in shared.items() if texts}})


async def publish(decision: GateDecision, anchor: Pair, publisher: Publisher, race: Race, redactor: Redactor) -> Round:
    """The offer's scores are those on `select`, since the gate's questions stay unseen."""
    if release := publisher.publish(decision, anchor):
        old, new = [await race.outcomes(pair, len(race.cases)) for pair in (decision.incumbent, decision.challenger)]
        against = publisher.archive.release(decision.incumbent).id
        publisher.attach(release, compare(against, "select", race.cases, old, new, redactor))
    return Round(round=decision.round, best=decision.challenger, release=release)


async def attribute(first: Round, last: Round, sampler: CaseSampler, evaluator: Evaluator) -> Attribution:
    """Scores the old and new harness with the old and new weights. Nothing but reports reads these scores."""
    split, cases = sampler.test()
    attribution = Attribution(round=last.round, old=first.best, new=last.best, split=split)
    for pair in attribution.pairs:
        await evaluator.score(split, pair, cases)
    return attribution
