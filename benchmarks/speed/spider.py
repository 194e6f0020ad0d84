"""Spider's `select` questions, asked the way that `rolesql eval` asks them."""

import tempfile
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from assistant import starter
from assistant.cli.progress import progress
from assistant.harness import Harness
from assistant.models import Model, ModelSettings, Request, open_model
from evolve.datasets import Case, Dataset
from evolve.scoring import Outcome, Scorer
from tests.scripted import ScriptedModel

T = TypeVar("T")

ONE_DRAFT = Harness.load(starter.HARNESS).with_stages({"draft": {"samples": 1}})


@dataclass(frozen=True)
class Spider:
    folder: Path
    questions: int
    sample: int

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.load(self.folder)

    def asked_once(self, count: int) -> list[Case]:
        """A seeded sample, each question with one role: one that may have the answer, if there is one."""
        cases = self.dataset.cases("select", count)
        return [replace(case, rows=(max(case.rows, key=lambda row: row.should_allow),)) for case in cases]

    async def ask(self, cases: list[Case], model: Model, harness: Harness = ONE_DRAFT) -> list[Outcome]:
        """No reply is kept from one call to the next."""
        shown = progress("Questions", len(cases)) if len(cases) > 1 else nullcontext(lambda: None)
        with tempfile.TemporaryDirectory() as runs, shown as advance:
            run = await Scorer(self.dataset, Path(runs)).score(harness, model, cases, advance=advance)
            outcomes = list(run.outcomes())
        if failed := next((outcome for outcome in outcomes if outcome.failure in ("crash", "timeout")), None):
            raise RuntimeError(f"{failed.question_id}: {failed.message}")
        return outcomes

    async def request(self, case: Case, harness: Harness = ONE_DRAFT) -> Request:
        """What the harness sends to the model."""
        await self.ask([case], listener := ScriptedModel(lambda _: "SELECT 1"), harness)
        return listener.requests[0]


@asynccontextmanager
async def opened(settings: ModelSettings | None = None) -> AsyncIterator[Model]:
    """By default the starter release, on the CPU."""
    model = await open_model(settings or ModelSettings(device="cpu"))
    try:
        yield model
    finally:
        await model.close()


def tracked(questions: list[T]) -> Iterator[T]:
    with progress("Questions", len(questions)) as advance:
        for question in questions:
            yield question
            advance()
