"""Counts time and model calls, records them for the step that spent them, and stops the work at the budget."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from assistant.config.evolve import EvolveSettings
from assistant.models import Model, ModelResponse, Request
from assistant.models.protocol import ModelWrapper
from evolve.archive import Archive
from evolve.archive.records import Cost

Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]
"""Given what is being done and in how many steps, it gives the function to call after each."""

_RECORDING_SECONDS = 20


class BudgetSpent(Exception):
    """The work so far is on disk, and the next run takes it up."""


class BudgetTracker:
    def __init__(self, archive: Archive, settings: EvolveSettings, progress: Progress) -> None:
        self._archive, self._settings, self._progress = archive, settings, progress
        self._start = self._recorded_at = time.monotonic()
        self._recorded_calls = self.calls = 0
        self._cost = Cost(round=0, step="")

    @property
    def round(self) -> int:
        return self._cost.round

    @contextmanager
    def step(self, round: int, name: str) -> Iterator[None]:
        fresh = Cost(round=round, step=name)
        self._cost, self._recorded_at = self._archive.get(Cost, fresh.key) or fresh, time.monotonic()
        try:
            yield
        finally:
            self._record_cost()

    @contextmanager
    def working(self, what: str, total: int) -> Iterator[Callable[[], None]]:
        """Progress that raises BudgetSpent."""
        self.check()
        with self._progress(f"Round {self.round}, {self._cost.step}: {what}", total) as shown:

            def advance() -> None:
                shown()
                self.check()

            yield advance

    def check(self) -> None:
        now, minutes, calls = time.monotonic(), self._settings.minutes, self._settings.model_calls
        if now > self._recorded_at + _RECORDING_SECONDS:  # so that a kill loses little of the account
            self._record_cost()
        if minutes and now - self._start >= 60 * minutes:
            raise BudgetSpent(f"The budget of {minutes:g} minutes is spent.")
        if calls and self.calls >= calls:
            raise BudgetSpent(f"The budget of {calls:,} model calls is spent.")

    def _record_cost(self) -> None:
        now = time.monotonic()
        seconds = self._cost.seconds + now - self._recorded_at
        calls = self._cost.model_calls + self.calls - self._recorded_calls
        self._cost = self._archive.put(self._cost.model_copy(update={"seconds": seconds, "model_calls": calls}))
        self._recorded_at, self._recorded_calls = now, self.calls


class CountingModel(ModelWrapper):
    """A Model whose replies are counted."""

    def __init__(self, model: Model, budget_tracker: BudgetTracker) -> None:
        super().__init__(model)
        self._budget_tracker = budget_tracker

    async def complete(self, request: Request) -> ModelResponse:
        response = await self._model.complete(request)
        self._budget_tracker.calls += 1
        return response
