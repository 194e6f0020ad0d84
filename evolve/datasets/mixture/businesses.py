"""Small made-up businesses, with questions in everyday words. They are model-labelled: no person has reviewed them."""

import json
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import yaml  # type: ignore[import-untyped]

from assistant.harness import Turn
from evolve.datasets.mixture.parts import Part, read_all_policy
from evolve.datasets.mixture.stand_ins import make_stand_in
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceDatabase, SourceQuestion, file_url

_FOLDER = Path(__file__).with_name("business")


def businesses(out: Path) -> Iterator[Part]:
    """A question with `follows` comes after the one before it. One without `sql` is unanswerable."""
    for path in sorted(_FOLDER.glob("*.yaml")):
        written = yaml.safe_load(path.read_text("utf-8"))
        entries: list[SourceQuestion] = []
        for index, asked in enumerate(written["questions"]):
            before = entries[-1] if asked.get("follows") else None
            entry = SourceQuestion(
                SourceRecord(path, index, 1, {}),
                path.stem,
                asked["question"],
                asked.get("sql", ""),
                now=datetime.fromisoformat(str(asked.get("date", "2025-06-18"))).replace(tzinfo=UTC),
                split="learn",
                attributes=written["attributes"],
                turns=(*before.turns, Turn(before.question, before.sql)) if before else (),
                expect=None if "sql" in asked else "unanswerable",
            )
            entries.append(entry)
        file = out / f"{path.stem}.{written['dialect']}"
        make_stand_in(file, written["schema"], (entry.sql for entry in entries), written["values"])
        policy = read_all_policy(written["own_rows"])
        yield Part(path.stem, SourceDatabase(file_url(file), file, policy, notes=json.dumps(written["notes"])), entries)
