"""Training rows, exactly as the harness prompts when it serves: there is no second prompt builder."""

from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack

from assistant.harness import Harness
from assistant.models.protocol import Model
from evolve.datasets import Case
from evolve.scoring import Scorer
from evolve.scoring.flight import Flight
from evolve.training.rows.row import TrainingRow, TrainingSet
from evolve.training.rows.tutor import Classroom, LeftOut, Tutor

__all__ = ["TrainingRow", "TrainingSet", "make_rows"]

_IN_FLIGHT = 240  # more than in scoring, since a try is one sample


async def make_rows(
    scorer: Scorer,
    harness: Harness,
    cases: Iterable[Case],
    model: Model | None = None,
    *,
    samples: int = 3,
    gold: bool = True,
    seed: int = 0,
    advance: Callable[[], None] = lambda: None,
) -> TrainingSet:
    """For each case, the first of the model's tries that is right; failing that, with `gold`, its gold SQL.

    Cases should come one database after another. `advance` is called once for each. Replies are cached beside the
    scorer's, so the same call again costs no model call.
    """
    manifest, cases = scorer.dataset.manifest, list(cases)
    flight = Flight(scorer.model_settings, advance, embedded=_IN_FLIGHT)
    found: dict[int, list[TrainingRow]] = {}  # by identity, since one question may come with different callers
    left_out: Counter[str] = Counter()

    def classroom(name: str) -> Classroom:
        return Classroom(*scorer.open(name), harness, public=manifest.public)

    async def rows_of(tutor: Tutor) -> list[TrainingRow]:
        for attempt in range(samples):
            if model and (rows := await tutor.sampled(model, seed * samples + attempt)):
                return rows
        if gold:
            return [await tutor.gold()]
        raise LeftOut("unsolved")

    async def teach(room: Classroom, case: Case) -> None:
        try:
            found[id(case)] = await rows_of(Tutor(room, case))
        except LeftOut as reason:
            left_out[str(reason)] += 1

    with ExitStack() as stack:
        if model:
            model = flight.aboard(stack.enter_context(scorer.cached(model)))
        await flight.fly(cases, classroom, teach)
    rows = tuple(row for case in cases for row in found.get(id(case), ()))  # in order, whichever ended first
    return TrainingSet(rows, manifest.id, harness.id, manifest.public, dict(sorted(left_out.items())))
