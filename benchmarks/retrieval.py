"""What the first prompt holds, and what finding it costs.

python -m benchmarks.retrieval coverage QUESTIONS.jsonl 'postgresql://postgres@localhost/{database}'
python -m benchmarks.retrieval speed

A question has `database`, `question`, `tables` and `values`. Set ROLESQL_EMBEDDING_MODEL=none for words alone.
"""

import asyncio
import json
import multiprocessing
import random
import re
import resource
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from itertools import product
from pathlib import Path

import typer

from assistant.databases import Database, open_database
from assistant.harness import Harness, Notes, Question, Toolbox, answer
from assistant.harness.retrieval.prepare import embed_profile, open_policy
from assistant.profile import NO_PROFILE, Profile
from assistant.profile.collect import collect
from assistant.profile.plan import plan_profile
from policy import Guard
from tests.scripted import ScriptedModel

NOW = datetime(2026, 3, 14, tzinfo=UTC)
HARNESS = Harness.load("default").with_stages({"draft": {"samples": 1}})
TABLES, ROWS, QUESTIONS = 2000, 500, 200
CLOCKS = {"by the clock": time.perf_counter, "CPU": time.process_time, "CPU of the event loop": time.thread_time}

SUBJECTS = """customer supplier employee invoice shipment product warehouse contract payment ticket vehicle patient
course account campaign project device claim lease recipe flight hotel booking artist album loan branch permit sensor
parcel meter donor grant visit survey refund coupon route vendor asset"""
ASPECTS = """history status address detail note audit limit rate plan review event batch class region schedule score
budget target photo owner contact term fee tax unit group stage source channel risk alert quota price cost level
type rule log queue tag link version summary request offer item line period balance document"""
LABELS = """red blue green large small urgent normal open closed pending north south east west gold silver bronze retail
online annual monthly paid late new used steel cotton manual digital local foreign premium basic trial active retired"""
WORDINGS = [
    "How many {label} {subject}s have a {aspect} named {name}?",
    "Which {subject} had the highest {aspect} amount last year, among those that are {label}?",
    "Show the {aspect} of every {subject} for {name}, with its {other}",
]

app = typer.Typer(add_completion=False)


async def profiled(database: Database, path: Path) -> Profile:
    catalog = database.catalog()
    profile = await collect(database, plan_profile(catalog, open_policy(catalog)), path)
    embed_profile(profile, catalog, Notes())
    return profile


class FirstPrompts:
    def __init__(self, database: Database, profile: Profile) -> None:
        self._model = ScriptedModel(lambda _: "UNANSWERABLE")
        self._clearance = Guard(catalog := database.catalog(), open_policy(catalog)).clearance(["reader"], {})
        self._database, self._profile, self._notes = database, profile, Notes()

    async def of(self, question: str) -> str:
        tools = Toolbox(self._model, self._clearance, self._database, self._notes, stored_profile=self._profile)
        await answer(HARNESS, Question(question, NOW), tools)
        return "\n".join(message.content for message in self._model.requests.pop().messages)


@app.command()
def coverage(questions: Path, url: str, profile: bool = True, misses: bool = False) -> None:
    """The share of questions whose first prompt has every table that they need, and every value as it is stored."""
    cases = defaultdict(list)
    for case in map(json.loads, questions.read_text(encoding="utf-8").splitlines()):
        cases[case["database"]].append(case)
    has_tables, has_values, sizes = [], [], []

    async def measure(name: str, folder: Path) -> None:
        with open_database(url.format(database=name)) as database:
            prompts = FirstPrompts(database, await profiled(database, folder / "profile") if profile else NO_PROFILE)
            for case in cases[name]:
                prompt = await prompts.of(case["question"])
                told = prompt.removesuffix(case["question"])
                shown = {table.replace('"', "") for table in re.findall(r"(?m)^CREATE [A-Z ]+ (\S+) \(", told)}
                tables = [table for table in case["tables"] if table not in shown]
                values = [value for value in case["values"] if "'{}'".format(value.replace("'", "''")) not in told]
                has_tables.append(not tables)
                has_values.extend([not values] if case["values"] else [])
                sizes.append(len(prompt.encode()) // 3)
                if misses and (tables or values):
                    print(case["question"], "lacks", tables + values)

    for name in cases:
        with tempfile.TemporaryDirectory() as folder:
            asyncio.run(measure(name, Path(folder)))
    for what, found in (("table", has_tables), ("value", has_values)):
        print(f"every {what}: {sum(found)} of {len(found)} ({sum(found) / max(len(found), 1):.0%})")
    print(f"tokens at three bytes each: median {statistics.median(sizes):,.0f}, most {max(sizes):,}")


def invented_name(number: int) -> str:
    draw = random.Random(number)
    syllables = ["".join(draw.choice(letters) for letters in ("bdfgklmnprstvz", "aeiou")) for _ in range(6)]
    return f"{''.join(syllables[:3])} {''.join(syllables[3:])}".title()


def build(folder: Path) -> None:
    """Each table has a column of names, and a short list of its own: more lists than retrieval embeds."""
    draw, labels = random.Random(0), LABELS.split()
    names = ["_".join(pair) for pair in product(SUBJECTS.split(), ASPECTS.split())][:TABLES]
    with closing(sqlite3.connect(folder / "large.db")) as connection, connection:
        for number, name in enumerate(names):
            more = ", ".join(f"{draw.choice(labels)}_{aspect} REAL" for aspect in draw.sample(ASPECTS.split(), 10))
            key = f"parent_id INT REFERENCES {names[number // 2]} (id)"
            connection.execute(f"CREATE TABLE {name} (id INTEGER PRIMARY KEY, {key}, name TEXT, kind TEXT, {more})")
            kinds = [" ".join(draw.sample(labels, 3)) for _ in range(8)]
            rows = ((row, invented_name(number * ROWS + row), draw.choice(kinds)) for row in range(ROWS))
            connection.executemany(f"INSERT INTO {name} (parent_id, name, kind) VALUES (?, ?, ?)", rows)
    with open_database(f"sqlite:///{folder}/large.db") as database:
        asyncio.run(profiled(database, folder / "profile"))


async def time_questions(folder: Path) -> None:
    draw, laps, found = random.Random(1), [], 0
    with open_database(f"sqlite:///{folder}/large.db") as database:
        prompts, start = FirstPrompts(database, Profile.load(folder / "profile")), time.process_time()
        await prompts.of("What is there?")
        print(f"first question: {time.process_time() - start:.1f} s of CPU")
        for _ in range(QUESTIONS):
            subject, other = draw.sample(SUBJECTS.split(), 2)
            name = invented_name(draw.randrange(TABLES * ROWS))
            label, aspect = draw.choice(LABELS.split()), draw.choice(ASPECTS.split())
            question = draw.choice(WORDINGS).format(subject=subject, other=other, name=name, label=label, aspect=aspect)
            starts = [clock() for clock in CLOCKS.values()]
            prompt = await prompts.of(question)
            laps.append([clock() - start for clock, start in zip(CLOCKS.values(), starts, strict=True)])
            found += name not in question or f"'{name}'" in prompt
    for kind, times in zip(CLOCKS, zip(*laps, strict=True), strict=True):
        median, slow = (1000 * statistics.quantiles(times, n=20)[at] for at in (9, 18))
        print(f"a question, {kind}: median {median:.1f} ms, 95th percentile {slow:.1f} ms")
    print(f"prompts with the name that was asked for, if any: {found} of {QUESTIONS}")
    print(f"the whole process at its peak: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


@app.command()
def speed(folder: Path | None = None) -> None:
    """From a question to its first prompt, at 2,000 tables and a million values. `folder` keeps them for a next run."""
    with tempfile.TemporaryDirectory() as temporary:
        folder = folder or Path(temporary)
        if not (folder / "profile").exists():
            builder = multiprocessing.Process(target=build, args=[folder])  # so that its memory is not counted
            builder.start()
            builder.join()
        asyncio.run(time_questions(folder))


if __name__ == "__main__":
    app()
