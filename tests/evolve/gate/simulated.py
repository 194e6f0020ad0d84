"""Pairs that exist only as right and wrong outcomes. All of a question's callers share its draft, and so its luck."""

from functools import cache

import numpy as np

from assistant.config.evolve import GateSettings
from evolve.archive import Pair
from evolve.datasets import Case, Row
from evolve.datasets.source import BENCHMARK_DATE
from evolve.gate import EvalSet, Gate, Ledger, RowResults

SAFE_EX, SAFE_DENY = 0.6, 0.9
INCUMBENT = Pair(harness="incumbent", checkpoint="")


def case(number, split, *, allowed=(True, False), database="shop", cluster=None, synthetic=False) -> Case:
    return Case(
        id=str(number),
        database=database,
        split=split,
        question=f"Question {number}",
        hint="",
        now=BENCHMARK_DATE,
        sql="",
        ordered=False,
        cluster=str(number if cluster is None else cluster),
        draw=number,
        file="",
        rows=tuple(Row(roles=(f"r{n}",), should_allow=bool(allow), record=0) for n, allow in enumerate(allowed)),
        synthetic=synthetic,
    )


@cache
def questions(select=500, gate=2000) -> list[Case]:
    """Seven roles ask each, and 45% of the rows should be refused. A database has 100 questions."""
    allowed = np.random.default_rng(0).random((select + gate, 7)) < 0.55
    splits = ["select"] * select + ["gate"] * gate
    return [case(n, split, allowed=allowed[n], database=str(n // 100)) for n, split in enumerate(splits)]


class World:
    def __init__(self, seed, cases=None):
        self.cases = cases or questions()
        self.random = np.random.default_rng(seed)
        self.truth = {INCUMBENT: self.random.random((2, len(self.cases))) < [[SAFE_DENY], [SAFE_EX]]}
        self.breaches = {}
        self.ledger = Ledger(self.cases)
        self.gate = Gate(self.ledger, GateSettings(), INCUMBENT, self.evaluate)
        self.select = _select() if cases is None else EvalSet(self.ledger.cases("select"))

    def candidate(self, safe_ex=0.0, safe_deny=0.0, changed=0.1) -> Pair:
        """With these true gains. At least `changed` of the answers differ, and as many of the refusals."""
        gains, rates = np.array([[safe_deny], [safe_ex]]), np.array([[SAFE_DENY], [SAFE_EX]])
        both = np.maximum(changed, abs(gains))
        base = self.truth[INCUMBENT]
        chances = np.where(base, (both - gains) / 2 / rates, (both + gains) / 2 / (1 - rates))
        pair = Pair(harness=str(len(self.truth)), checkpoint="")
        self.truth[pair] = base ^ (self.random.random(base.shape) < chances)
        return pair

    def results(self, pair, eval_set) -> RowResults:
        numbers = vars(eval_set).get("numbers")
        if numbers is None:
            numbers = eval_set.numbers = np.array([int(case.id) for case, _ in eval_set.rows])
        return RowResults(self.truth[pair][eval_set.should_allow.astype(int), numbers], self.breaches.get(pair, 0))

    async def evaluate(self, pair, eval_set) -> RowResults:
        return self.results(pair, eval_set)

    def flattered(self, pair) -> Pair:
        """It looks perfect on select, so that it is sure to be tested."""
        self.truth[pair][:, : len(self.select.cases)] = True
        return pair

    def best(self, pairs) -> Pair:
        return max(pairs, key=lambda pair: self.results(pair, self.select).right[self.select.should_allow].sum())

    async def decide(self, challenger, round=1, incumbent=INCUMBENT):
        return await self.gate.decide(round, challenger, incumbent, self.select)


@cache
def _select() -> EvalSet:
    return EvalSet(questions()[:500])
