"""One round. Each step's record is archived as it ends, and a step that has one is not taken again."""

from functools import partial

from assistant.errors import RolesqlError, Unavailable
from evolve.archive import Pair
from evolve.archive.records import (
    RACE,
    Adaptation,
    Candidate,
    Curation,
    Evidence,
    GateDecision,
    Hypothesis,
    Idea,
    Inheritance,
    Round,
    RoundStart,
    Screening,
    Selection,
    Strategy,
)
from evolve.editors.base import logging_to
from evolve.editors.memory import with_entries
from evolve.gate import EvalSet, Gate, RowResults
from evolve.loop.context import RunContext
from evolve.loop.inheritance import inherit
from evolve.loop.proposer import Proposer
from evolve.search.curator import Curator
from evolve.search.diagnosis import diagnose
from evolve.search.history import History
from evolve.search.race import with_threshold, without_threshold
from evolve.search.strategy import INITIAL_STRATEGY, revised

_BEST_CHILDREN = 2
_FAILING_SHOWN = 30


class RoundRunner:
    def __init__(self, site: RunContext, opening: RoundStart, anchor: Pair) -> None:
        self._site, self._archive, self._anchor = site, site.archive, anchor
        self._number, self._mode, self._current = opening.round, opening.mode, opening.current
        self._seed = abs(site.settings.seed) * 100_000 + self._number * 100
        self._select = EvalSet(site.sample("select", site.settings.questions.select))
        self._race = site.race(opening, anchor)
        earlier = self._archive.all(Candidate) if self._mode.looks_back else []
        self._earlier = [one for one in earlier if one.round < self._number and one.is_edit]
        self._proposer = Proposer(site, opening, self._earlier, self._seed)

    async def play(self) -> Round:
        step = partial(self._site.step, self._number)
        evidence = await step("diagnose", Evidence, self._diagnose)
        harnesses: tuple[str, ...] = (self._current.harness,)
        if self._mode.edits:
            revising = self._site.settings.strategy
            strategy = await step("reflect", Strategy, self._reflect) if revising else INITIAL_STRATEGY
            curation = await step("curate", Curation, partial(self._curate, evidence, strategy))
            harnesses = (await step("edit", Screening, partial(self._edit, curation, evidence))).best or harnesses
        inherited = await step("inherit", Inheritance, partial(self._inherit, harnesses))
        best = (await step("select", Selection, partial(self._choose, inherited))).pair
        if self._mode.trains:
            best = (await step("adapt", Adaptation, partial(self._adapt, best))).best
        decision = await step("gate", GateDecision, partial(self._challenge, best))
        return await step("publish", Round, partial(self._publish, decision))

    async def _diagnose(self) -> Evidence:
        site, harness = self._site, self._archive.harness(self._current.harness)
        cases = site.lessons(self._number, site.settings.questions.diagnose)
        outcomes = await site.evaluator.score("learn", self._current, cases)
        bare = Pair(harness=self._archive.add_harness(with_entries(harness, [])), checkpoint=self._current.checkpoint)
        without_playbook = await site.evaluator.score("learn", bare, cases) if self._mode.edits else outcomes
        earlier = self._archive.get(Evidence, self._number - 1) if self._mode.looks_back else None
        blank = Evidence(
            round=self._number,
            credits=earlier.credits if earlier else {},
            public=site.plan.dataset.manifest.public,
            same_databases=not {one.database for one in cases}.isdisjoint(one.database for one in self._select.cases),
        )
        return diagnose(blank, harness, cases, outcomes, without_playbook, site.redactor)

    async def _reflect(self) -> Strategy:
        earlier = self._archive.all(Strategy) if self._mode.looks_back else []
        last = earlier[-1] if earlier else INITIAL_STRATEGY
        with logging_to(self._archive.log(self._number, "strategy")):
            return await revised(last, self._earlier, self._number, self._site.editor_model, self._seed)

    async def _curate(self, evidence: Evidence, strategy: Strategy) -> Curation:
        site, history = self._site, History(self._archive, self._earlier, self._current, evidence)
        curator = Curator(history, self._proposer.editors, site.editor_model, self._seed, strategy)
        with logging_to(self._archive.log(self._number, "curator")):
            return await curator.curate(site.settings.hypotheses)

    async def _edit(self, curation: Curation, evidence: Evidence) -> Screening:
        """Makes the children, and races them under the current weights."""
        candidates = await self._proposer.children(curation.hypotheses, curation.for_editors(evidence))
        entrants = [(one, self._paired(one.child)) for one in candidates if one.child and not one.error]
        best, lasted = await self._race.screen(dict.fromkeys(child for _, child in entrants), _BEST_CHILDREN)
        for candidate, child in entrants:
            outcomes = await self._site.evaluator.score("select", child, self._select.cases[: lasted[child]])
            if self._proposer.faulted(candidate, outcomes):
                best = [pair for pair in best if pair != child]
                continue
            base = self._paired(candidate.hypothesis.base)
            new, old = [await self._race.score(pair, lasted[child]) for pair in (child, base)]
            first = await self._race.score(child, self._race.lengths[0])
            result = {"gain": new.fitness - old.fitness, "merit": first.fitness, "solved": first.solved}
            self._archive.put(candidate.model_copy(update=result | {"questions": lasted[child]}))
        return Screening(round=self._number, best=tuple(pair.harness for pair in best))

    async def _inherit(self, harnesses: tuple[str, ...]) -> Inheritance:
        pairs = tuple(map(self._paired, harnesses))
        if self._mode.trains and self._mode.looks_back:
            return await inherit(self._site.builder, self._race, pairs)
        return Inheritance(round=self._number, pairs=pairs)

    async def _choose(self, inherited: Inheritance) -> Selection:
        """A release that an admin has put in service joins the race, once."""
        seen = {one.best for one in self._archive.all(Round)} | {
            one.incumbent for one in self._archive.all(GateDecision)
        }
        newcomers = {self._site.publisher.incumbent(self._number, self._anchor)} - seen - {self._anchor}
        return Selection(
            round=self._number, pair=await self._race.winner(self._current, [*inherited.pairs, *newcomers])
        )

    async def _adapt(self, selected: Pair) -> Adaptation:
        cases = self._site.lessons(self._number, self._site.settings.questions.adapt)
        try:
            adapted = await self._site.builder.trained(selected, cases, on_gold=False)
            return Adaptation(round=self._number, pair=adapted, best=await self._race.winner(selected, [adapted]))
        except Unavailable:
            raise
        except RolesqlError as error:
            self._site.say(f"warning: round {self._number} could not adapt the weights. {error}")
            return Adaptation(round=self._number, error=str(error), best=selected)

    async def _fitted(self, winner: Pair, gate: Gate) -> Pair:
        """With the threshold at which it won its races, as one more child. A resumed round keeps its challenger."""
        curation = self._archive.get(Curation, self._number)
        slot, length = len(curation.hypotheses) if curation else 0, self._race.lengths[-1]
        if (earlier := self._archive.get(Candidate, f"{self._number}-{slot}")) and earlier.child:
            return Pair(harness=earlier.child, checkpoint=earlier.checkpoint)
        score = await self._race.score(winner, length)
        if score.unsure_below is None or gate.has_tested_in(self._number):
            return winner
        child = self._archive.add_harness(with_threshold(self._archive.harness(winner.harness), score.unsure_below))
        idea = Idea(editor=RACE, part="vote.unsure_below", change=f"{score.unsure_below:g}", targets=())
        why = Hypothesis(base=winner.harness, ideas=(idea,), directive="exploit", reason="It suits these weights best.")
        record = partial(Candidate, round=self._number, slot=slot, hypothesis=why, checkpoint=winner.checkpoint)
        self._archive.put(record(child=child, gain=score.gain_by_threshold, questions=length))
        return Pair(harness=child, checkpoint=winner.checkpoint)

    async def _challenge(self, winner: Pair) -> GateDecision:
        site = self._site
        gate = Gate(site.ledger, site.settings.gate, self._anchor, self._mark)
        best = await self._fitted(winner, gate)
        await self._race.score(best, self._race.lengths[-1])  # for the record, whatever follows
        incumbent = site.publisher.incumbent(self._number, self._anchor)
        # A pair has one test. Otherwise it could try until luck passed it, or come back after a rollback.
        tested = [one for one in self._archive.all(GateDecision) if one.shard and self._is_same(one.challenger, best)]
        if best == incumbent or tested:
            reason = "is the incumbent" if best == incumbent else f"had its test in round {tested[0].round}"
            unchallenged = partial(GateDecision, round=self._number, challenger=best, incumbent=incumbent)
            return unchallenged(verdict="no challenge", reasons=(f"The best pair {reason}.",))
        decision = await gate.decide(self._number, best, incumbent, self._select)
        failing = set(decision.newly_failing[:_FAILING_SHOWN])
        shared = {case.id: site.redactor.shareable(case) for case in site.cases if case.id in failing}
        return decision.model_copy(update={"shown": {name: one[0] for name, one in shared.items() if one}})

    async def _mark(self, pair: Pair, eval_set: EvalSet) -> RowResults:
        return eval_set.results(
            await self._site.evaluator.score("select" if eval_set is self._select else "gate", pair, eval_set.cases)
        )

    async def _publish(self, decision: GateDecision) -> Round:
        release = self._site.publisher.publish(decision, self._anchor)
        return Round(round=self._number, best=decision.challenger, release=release)

    def _is_same(self, one: Pair, other: Pair) -> bool:
        """A new threshold makes no new pair."""
        return (
            len({(without_threshold(self._archive.harness(pair.harness)).id, pair.checkpoint) for pair in (one, other)})
            == 1
        )

    def _paired(self, harness: str) -> Pair:
        return Pair(harness=harness, checkpoint=self._current.checkpoint)
