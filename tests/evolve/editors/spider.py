"""A small part of Spider, each database in its usual split and with its usual roles, for trying editors on."""

from dataclasses import replace
from pathlib import Path

from assistant.checkpoint import Checkpoint
from assistant.harness import Harness
from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from evolve.datasets.roles import read_roles
from evolve.datasets.splits import read_splits

# Their schemas are short, which is what a model on a CPU needs.
DATABASES = {
    *("race_track", "body_builder"),  # learn
    *("book_2", "workshop_paper", "musical"),  # select
    *("entrepreneur", "ship_1", "debate", "storm_record", "perpetrator", "election_representative"),  # gate
}
MODEL = Checkpoint("HuggingFaceTB/SmolLM2-360M-Instruct")
HARNESS = Harness.load("compact").with_stages(
    {"draft": {"samples": 1, "grammar": False, "max_tokens": 56}, "vote": None, "confidence": None}
)
AGENT = Path(__file__).with_name("agent")
AGENT_RUN = {
    "mode": "harness-only",
    "editors": ["code", "library"],
    "agent": {"command": [str(AGENT / "run")], "reads": [str(AGENT)]},
    "hypotheses": 1,
    "questions": {"diagnose": 16},
}
"""The settings of a run in which a script stands for the coding agent."""


async def small_spider(spider: Path, out: Path) -> Dataset:
    source = read_spider(spider)
    source = replace(source, entries=[entry for entry in source.entries if entry.database in DATABASES])
    roles, splits = read_roles(spider / "roles.json"), read_splits(spider / "splits.json")
    return await build_dataset(source, out, roles=roles, splits=splits)
