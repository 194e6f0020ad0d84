"""A shop whose questions are sums, and a model and a trainer for them that a test can see through.

A third of the questions are always right, a third need an accent repaired by `verify`, and a third need training.
"""

import json
import re
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.config import load_config
from assistant.harness import Harness
from evolve.archive import Archive, files
from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.loop import Plan, evolve, memory
from evolve.loop.weights import CheckpointBuilder
from tests.evolve.shop import make_config, write_lines
from tests.scripted import ScriptedModel

BARE = Harness.load("default").with_stages(
    {"draft": {"samples": 1, "today": False}, "evidence": None, "verify": None, "vote": None, "confidence": None}
)
SIZES = {"learn": 6, "select": 9, "gate": 21, "test": 3}


def pair(number: int, name: str = "id") -> dict:
    return {"question": f"Add {number} to each {name}.", "sql": f"SELECT {name} + {number} FROM staff"}


class Sums:
    def __init__(self, folder: Path, monkeypatch):
        self.folder = folder
        self.models: list[ScriptedModel] = []
        self.trainings = []
        self.editor = lambda request: "I would rather not."
        # A third of a small round's time would go on freeing a scripted model's memory, and on flushing to disk.
        monkeypatch.setattr(memory, "gc", SimpleNamespace(collect=lambda: 0))
        monkeypatch.setattr(files, "_flush", lambda path: None)
        monkeypatch.setattr(
            CheckpointBuilder, "_train", lambda _, data, start, out, recipe: self._train(data, start, out)
        )
        monkeypatch.setattr(
            CheckpointBuilder, "_merge", lambda _, parents, out: _adapter(out, [parent.id for parent in parents])
        )

    def configure(self, **settings) -> Path:
        BARE.save(self.folder / "bare")
        model = {"name": "scripted", "harness": str(self.folder / "bare")}
        sections = {"model": model, "evolve": {"hypotheses": 2, "training": {"samples": 1}} | settings}
        more = "\n".join(f"{name}: {json.dumps(content)}" for name, content in sections.items())
        if (self.folder / "shop.sqlite").exists():
            return make_config(self.folder, "sqlite:///shop.sqlite", more)
        return make_config(self.folder, more=more)

    async def build(self, sizes=SIZES, **settings) -> None:
        splits = [split for split, size in sizes.items() for _ in range(size)]
        # `local` may not read salaries, so it should be refused those.
        callers = [{"roles": ["boss"]}, {"roles": ["local"]}]
        lines = [
            pair(number, "salary" if number % 6 == 0 else "id") | {"split": split} | caller
            for number, split in enumerate(splits)
            for caller in callers[: 1 + (number % 6 == 0)]
        ]
        source = read_own(
            write_lines(self.folder / "sums.jsonl", lines), self.configure(**settings), None, {"country": "KR"}
        )
        await build_dataset(source, self.folder / "set")

    @property
    def config(self):
        return load_config(self.folder / "rolesql.yaml")

    @property
    def archive(self) -> Archive:
        return Archive(self.config.evolve.folder / "shop")

    @property
    def requests(self):
        return [request for model in self.models for request in model.requests]

    def plan(self, **settings) -> Plan:
        plan = Plan(Dataset.load(self.folder / "set"), self.config.evolve, self.config, open_model=self.open_model)
        return replace(plan, settings=plan.settings.model_copy(update=settings))

    async def run(self, **settings):
        return await evolve(self.plan(**settings), self.archive)

    async def open_model(self, settings, checkpoint: Checkpoint) -> ScriptedModel:
        script = self.editor if checkpoint.base == "editor" else lambda request: self.draft(request, checkpoint)
        self.models.append(ScriptedModel(script, identity=checkpoint.id))
        return self.models[-1]

    def draft(self, request, checkpoint: Checkpoint) -> str:
        asked = next(message.content for message in request.messages if message.role == "user")
        if not (found := re.search(r"Add (\d+) to each (\w+)\.$", asked)):
            return "UNANSWERABLE"
        number, name = int(found[1]), found[2]
        slip = number % 3 == 2 and not checkpoint.adapter
        sql = f"SELECT {name} + {number + slip} FROM {'stáff' if number % 3 == 1 else 'staff'}"
        return sql if request.prefill else f"```sql\n{sql}\n```"

    def _train(self, data, start: Checkpoint, out: Path) -> Checkpoint:
        self.trainings.append(data)
        return _adapter(out, [start.id, [row.case for row in data.rows]])


def _adapter(out: Path, content) -> Checkpoint:
    staged = out.with_suffix(".partial")
    staged.mkdir(exist_ok=True)
    (staged / ADAPTER_CONFIG).write_text(json.dumps({"base_model_name_or_path": "scripted"}))
    (staged / ADAPTER_WEIGHTS).write_text(json.dumps(content))
    return Checkpoint("scripted", adapter=staged.rename(out))
