"""More questions for a database, from the composer of analyst queries: periods, shares, windows and long joins."""

import tempfile
from dataclasses import replace
from pathlib import Path

from assistant.databases import open_database
from assistant.harness import Notes
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from evolve.datasets.mixture.parts import READER, Part
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceQuestion
from evolve.datasets.synthetic import synthesize
from policy import Guard

_COMPOSED, _KEPT = 30, 22
_LONGEST_QUERY = 420


async def with_composed(part: Part, seed: int) -> Part:
    policy = part.origin.policy
    assert policy is not None
    with open_database(part.origin.url) as database, tempfile.TemporaryDirectory() as folder:
        guard = Guard(database.catalog(), policy)
        profile = await collect(database, plan_profile(database.catalog(), policy), Path(folder) / "profile.sqlite")
        composed = await synthesize(guard, guard.clearance([READER], {}), database, Notes(), profile, _COMPOSED, seed)
    short = [asked for asked in composed if len(asked.sql) <= _LONGEST_QUERY]
    entries = [
        SourceQuestion(
            SourceRecord(Path(f"composed_{part.name}"), index, 1, {}),
            part.name,
            asked.question,
            asked.sql,
            now=asked.now,
            split="learn",
            turns=asked.turns,
            expect=None if asked.sql else "unanswerable",
        )
        for index, asked in enumerate(short[-_KEPT:])
    ]
    return replace(part, entries=[*part.entries, *entries])
