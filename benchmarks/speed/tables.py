"""A question's whole path through a serving replica, on 200 and on 2,000 tables, with a model that takes no time."""

import json
import sqlite3
import tempfile
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from statistics import median

from assistant.config import load_config
from assistant.identity import Caller
from assistant.messages import Ask
from assistant.models import Model
from assistant.service.replica import running_replica
from assistant.service.service import Service
from benchmarks.speed.results import Result
from tests.scripted import ScriptedModel

SIZES, ROUNDS = (200, 2000), 40
SUBJECTS = "order customer invoice product shipment employee account ticket contract payment".split()  # noqa: SIM905
COLUMNS = "name status amount salary country city email phone note kind code price secret".split()  # noqa: SIM905
# Every table has these columns, so each question's words are found in all of them.
QUESTIONS = {
    "What is the amount of {table} by country?": ("SELECT country, SUM(amount) FROM {table} GROUP BY 1", "answered"),
    "Name each {table} whose status is open": ("SELECT name FROM {table} WHERE status = 'Open'", "answered"),
    "List the prices in {table}": ("SELECT príce FROM {table}", "answered"),
    "Give the city of each {table} and {parent}": (
        "SELECT {table}.city, {parent}.city FROM {table} AS t JOIN {parent} AS p ON p.id = t.parent_id",
        "answered",
    ),
    "What is the top salary in {table}?": ("SELECT MAX(salary) FROM {table}", "denied"),
}


async def measure(_: object) -> list[Result]:
    seconds: dict[int, list[float]] = {size: [] for size in SIZES}
    model = ScriptedModel(lambda _: "")

    async def opener(*_: object) -> Model:
        return model

    async with AsyncExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        configs = {size: load_config(_write_site(folder / str(size), size)) for size in SIZES}
        replicas = {size: await stack.enter_async_context(running_replica(configs[size], opener)) for size in SIZES}
        for number in range(1, ROUNDS + 2):  # the sizes take turns, and no question is asked twice
            for size, replica in replicas.items():
                seconds[size].append(await _seconds_a_question(replica.service, model, number))

    def result(work: str, small: float, large: float) -> Result:
        beside = f"on {SIZES[0]}: {1000 * small:.0f} ms"
        return Result(work, f"{1000 * large:.0f} ms", beside, f"{large / small:.2f}× the time")

    small, large = (median(seconds[size][1:]) for size in SIZES)
    usual = result(f"a question on {SIZES[1]:,} tables, less the model", small, large)
    return [
        usual._replace(target="under 3×", met=large < 3 * small),
        result("the first five, which build the indexes, each", *(seconds[size][0] for size in SIZES)),
    ]


async def _seconds_a_question(service: Service, model: ScriptedModel, number: int) -> float:
    names = {"table": _table(number), "parent": _table(number // 2)}
    started = time.process_time()
    for question, (sql, outcome) in QUESTIONS.items():
        model.script = lambda _, sql=sql: sql.format(**names)
        reply = await service.ask(Caller.operator(), Ask(question.format(**names), roles=["staff"]))
        assert reply.outcome == outcome, (question, reply)
    return (time.process_time() - started) / len(QUESTIONS)


def _table(number: int) -> str:
    return f"{SUBJECTS[number % len(SUBJECTS)]}_{number}"


def _write_site(folder: Path, size: int) -> Path:
    folder.mkdir()
    columns = ", ".join(f"{name} {'REAL' if name in ('amount', 'salary', 'price') else 'TEXT'}" for name in COLUMNS)
    with closing(sqlite3.connect(folder / "wide.sqlite")) as database, database:
        database.execute("BEGIN")
        for number in range(size):
            parent = f"parent_id INTEGER REFERENCES {_table(number // 2)} (id)"
            database.execute(f"CREATE TABLE {_table(number)} (id INTEGER PRIMARY KEY, {parent}, {columns})")
            database.execute(f"INSERT INTO {_table(number)} (id, parent_id, status) VALUES (1, 1, 'open')")
    grants = {_table(number): {"except": ["salary", "secret"]} for number in range(size)}
    policy = {"version": 1, "hidden": ["*.secret"], "roles": {"staff": {"tables": grants}}}
    (folder / "policy.yaml").write_text(json.dumps(policy))
    (folder / "rolesql.yaml").write_text("databases: {wide: {url: 'sqlite:///wide.sqlite', policy: policy.yaml}}")
    return folder / "rolesql.yaml"
