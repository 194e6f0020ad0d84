"""Editors of code, with real models: `python benchmarks/editors.py agent|model OUT --spider DIR`, Spider's own folder.

Stock SmolLM2-360M answers a small part of Spider. In `agent` a script stands for the coding agent. In `model`,
SmolLM2-1.7B is the editing model. Every reply is kept in OUT, so the same command resumes a run.
"""

import argparse
import asyncio
import math
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from assistant.checkpoint import Checkpoint
from assistant.cli.progress import progress
from assistant.config.evolve import EvolveSettings
from assistant.models import Model, ModelResponse, ModelSettings, Request, open_model
from evolve.archive import Archive
from evolve.archive.records import Candidate, Curation, GateDecision, Run, Strategy
from evolve.cli.tables import show_status
from evolve.datasets import Dataset
from evolve.loop import Plan, evolve
from evolve.loop.budget import BudgetSpent
from evolve.report.status import Status
from evolve.scoring.cache import CachedModel, ReplyStore
from tests.evolve.editors.spider import AGENT_RUN, HARNESS, MODEL, small_spider

MODEL_RUN = {
    "mode": "harness-only",
    "editors": ["prompt", "code"],
    "editor": {"name": "HuggingFaceTB/SmolLM2-1.7B-Instruct"},
    "hypotheses": 3,
    "side_by_side": 2,
    "questions": {"diagnose": 33, "select": 48},
}
LONGEST_REPLY = 350


class LazyModel:
    """A model that is loaded only when a reply is not at hand, writes little, and starts nothing after `end`."""

    takes_grammar = True

    def __init__(self, settings: ModelSettings, checkpoint: Checkpoint, end: float) -> None:
        self.identity, self._open, self._end = checkpoint.id, partial(open_model, settings, checkpoint), end
        self._model: Model | None = None
        self._loading = asyncio.Lock()

    async def complete(self, request: Request) -> ModelResponse:
        if request.thinking and time.monotonic() > self._end:
            raise BudgetSpent("The minutes are spent.")
        async with self._loading:
            self._model = self._model or await self._open()
        return await self._model.complete(replace(request, max_tokens=min(request.max_tokens, LONGEST_REPLY)))

    async def close(self) -> None:
        if self._model:
            await self._model.close()


async def main(options: argparse.Namespace) -> None:
    out, end = options.out, time.monotonic() + 60 * (options.minutes or math.inf)
    dataset = Dataset.load(out / "set") if (out / "set").exists() else await small_spider(options.spider, out / "set")
    replies, archive = ReplyStore(out / "replies.sqlite"), Archive(out / options.experiment)

    async def opened(settings: ModelSettings, checkpoint: Checkpoint) -> Model:
        return CachedModel(LazyModel(settings, checkpoint, end), replies)

    given = {"agent": AGENT_RUN, "model": MODEL_RUN}[options.experiment]
    settings = EvolveSettings(**given, rounds=options.rounds, minutes=options.minutes)
    if not any(run.ended for run in archive.all(Run)):
        plan = Plan(dataset, settings, harness=HARNESS, checkpoint=MODEL, open_model=opened, progress=progress)
        print((await evolve(plan, archive)).message)
    show_status(Status.of(archive))
    for candidate in archive.all(Candidate):
        print(f"Candidate {candidate.key}, {candidate.hypothesis}. {candidate.result}")
    for step in (*archive.all(Strategy), *archive.all(Curation)):
        print(f"Round {step.round}, {step.table}: {step.error or 'no error'}")
    for decision in archive.all(GateDecision):
        print(f"Round {decision.round}, {decision.verdict}: {' '.join(decision.reasons)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=["agent", "model"])
    parser.add_argument("out", type=Path)
    parser.add_argument("--spider", type=Path, required=True, help="with train_spider.json, roles.json and splits.json")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--minutes", type=float, help="start no new work after this long")
    asyncio.run(main(parser.parse_args()))
