"""What sandboxed skills add to a question: its latency alone, and the questions a second when many are asked at once.

    python benchmarks/skills.py [--questions N]

The model answers at once, so that only the harness, the guard, SQLite and the sandbox are timed.
"""

import argparse
import asyncio
import sqlite3
import statistics
import time
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from assistant.databases import open_database
from assistant.harness import Harness, Notes, Question, Toolbox, answer
from assistant.harness.skills.guide import EXAMPLE
from assistant.models.protocol import Completion, ModelResponse, Request
from policy import Guard, Policy

AT_ONCE = 16
TURNS = 10
SCHEMA = """
CREATE TABLE singer (id INTEGER PRIMARY KEY, name TEXT, country TEXT);
INSERT INTO singer VALUES (1, 'Ada', 'KR'), (2, 'Bo', 'KR'), (3, 'Cy', 'PT');
"""
POLICY = 'version: 1\nroles: {fan: {tables: {singer: "*"}}}'
QUESTION = Question("How many different countries do singers come from?", datetime.now(UTC))

PLAIN = Harness.load("default").with_stages({"draft": {"samples": 1, "reply_format": "bare"}})
IDLE = EXAMPLE.replace('"different" not', '"unlike" not')
LOOKING = EXAMPLE.replace("    tree = ", "    tools.tables(), tools.values('singer', 'country')\n    tree = ")


def with_skills(**sources: str) -> Harness:
    return Harness({**PLAIN.files, **{f"skills/{name}.py": source for name, source in sources.items()}})


ONE = with_skills(count_distinct=EXAMPLE)
HARNESSES = {
    "no skill": PLAIN,
    "one that leaves the draft alone": with_skills(idle=IDLE),
    "one that rewrites it with sqlglot": ONE,
    "and that calls two tools first": with_skills(looking=LOOKING),
    "ten, of which one rewrites it": with_skills(count_distinct=EXAMPLE, **{f"idle{n}": IDLE for n in range(9)}),
}


class InstantModel:
    identity = "instant"
    takes_grammar = False

    async def complete(self, request: Request) -> ModelResponse:
        return ModelResponse((Completion("SELECT COUNT(country) FROM singer"),))


async def ask(harness: Harness, tools: Toolbox) -> float:
    start = time.perf_counter()
    reply = await answer(harness, QUESTION, tools)
    taken = time.perf_counter() - start
    revises = bool(harness.skills.keys() - {"idle"})
    assert reply.verdict and ("DISTINCT" in reply.verdict.query) == revises, reply
    return taken * 1000


async def questions_a_second(harness: Harness, tools: Toolbox, questions: int) -> float:
    async def caller() -> None:
        for _ in range(per_caller):
            await ask(harness, tools)

    per_caller, start = max(questions // AT_ONCE, 1), time.perf_counter()
    await asyncio.gather(*(caller() for _ in range(AT_ONCE)))
    return per_caller * AT_ONCE / (time.perf_counter() - start)


def cpu_seconds() -> float:
    """Of this process, the fork server and the workers that have ended."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)[:2]]
    return sum(sum(process.cpu_times()[:4]) for process in family)


async def measure(tools: Toolbox, questions: int) -> None:
    start = time.perf_counter()
    ONE.require_sandbox()
    print(f"The sandbox starts once, in {time.perf_counter() - start:.2f} s.")
    latencies: dict[str, list[float]] = {name: [] for name in HARNESSES}
    spent = dict.fromkeys(HARNESSES, 0.0)
    for name, harness in [*HARNESSES.items()] * TURNS:  # in turns, so that a busy spell falls on all alike
        before = cpu_seconds()
        latencies[name] += [await ask(harness, tools) for _ in range(max(questions // TURNS, 1))]
        await asyncio.sleep(0.05)  # for the last worker to be reaped
        spent[name] += cpu_seconds() - before
    print(f"| skills | median | 95th percentile | added | CPU time | questions a second, {AT_ONCE} at once |")
    print("|---|---|---|---|---|---|")
    for name, harness in HARNESSES.items():
        median, tail = statistics.median(latencies[name]), statistics.quantiles(latencies[name], n=20)[-1]
        added, cpu = median - statistics.median(latencies["no skill"]), spent[name] / len(latencies[name]) * 1000
        rate = await questions_a_second(harness, tools, questions)
        print(f"| {name} | {median:.1f} ms | {tail:.1f} ms | {added:.1f} ms | {cpu:.1f} ms | {rate:.0f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--questions", type=int, default=300)
    questions = parser.parse_args().questions
    with TemporaryDirectory() as folder:
        with closing(sqlite3.connect(path := Path(folder, "music.sqlite"))) as connection:
            connection.executescript(SCHEMA)
        with open_database(f"sqlite:///{path}") as database:
            clearance = Guard(database.catalog(), Policy.from_yaml(POLICY)).clearance(["fan"], {})
            asyncio.run(measure(Toolbox(InstantModel(), clearance, database, Notes()), questions))


if __name__ == "__main__":
    main()
