"""Measures the composed queries of a database: python -m benchmarks.synthetic URL [--count 400] [--sample 50]

Without --policy, one role reads everything. --sample prints so many at random, to be read and judged.
"""

import asyncio
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from random import Random

import sqlglot
import typer
from sqlglot import exp

from assistant.databases import open_database
from assistant.harness import Notes
from assistant.harness.literals import DATE
from assistant.harness.retrieval.prepare import open_policy
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from evolve.datasets.readers.collected import is_learnable
from evolve.datasets.synthetic import SyntheticQuestion, synthesize
from evolve.privacy.shared import SharedVisibility
from policy import Guard, Policy

BUCKETS = (exp.DateTrunc, exp.TimestampTrunc, exp.Extract, exp.TimeToStr, exp.Year)


def features(question: SyntheticQuestion, dialect: str) -> dict[str, bool]:
    tree = sqlglot.parse_one(question.sql or "SELECT 1", dialect)
    return {
        "a join": bool(tree.find(exp.Join)),
        "two or more joins": len(list(tree.find_all(exp.Join))) >= 2,
        "dates": bool(DATE.search(question.sql) or tree.find(*BUCKETS)),
        "a window, CTE, HAVING or CASE": bool(tree.find(exp.Window, exp.CTE, exp.Having, exp.Case)),
        "an earlier turn": bool(question.turns),
        "no answer": not question.sql,
    }


async def measure(
    url: str, count: int, sample: int, seed: int, policy_file: Path | None, role: str, notes: Notes
) -> None:
    with open_database(url) as database, tempfile.TemporaryDirectory() as folder:
        catalog = database.catalog()
        policy = Policy.from_yaml(policy_file.read_text()) if policy_file else open_policy(catalog)
        profile = await collect(database, plan_profile(catalog, policy), Path(folder) / "profile.sqlite")
        guard, learnable = Guard(catalog, policy), partial(is_learnable, SharedVisibility(catalog, policy, notes))
        started, reader = time.perf_counter(), guard.clearance([role], {})
        composed = await synthesize(guard, reader, database, notes, profile, count, seed, is_learnable=learnable)
        print(f"{len(composed)} questions in {time.perf_counter() - started:.0f} s")
    counts = Counter[str]()
    for question in composed:
        counts.update(features(question, catalog.dialect))
    for feature, number in counts.items():
        print(f"{number / len(composed):6.1%} have {feature}")
    print(dict(Counter(question.shape for question in composed)))
    for number, question in enumerate(Random(seed).sample(composed, min(sample, len(composed))), 1):
        asked = " >> ".join([*(turn.question for turn in question.turns), question.question])
        print(f"{number}. {asked}  ({question.now:%Y-%m-%d})\n   {question.sql or 'unanswerable'}")


def main(
    url: str,
    count: int = 400,
    sample: int = 0,
    seed: int = 0,
    policy: Path | None = None,
    role: str = "reader",
    notes: Path | None = None,
) -> None:
    asyncio.run(measure(url, count, sample, seed, policy, role, Notes.load(notes)))


if __name__ == "__main__":
    typer.run(main)
