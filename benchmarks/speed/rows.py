"""How the whole `rolesql eval` command grows with its rows.

It replays gold SQL on one small database, under seven roles, so no model's time is in it. No two questions share SQL.
"""

import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from benchmarks.speed.clocks import ROLESQL, Cost, run
from benchmarks.speed.results import Result

QUESTIONS = 200
COLUMNS = ("name", "title", "salary", "phone")


async def measure(_: object) -> list[Result]:
    small, large = _evaluate(QUESTIONS), _evaluate(10 * QUESTIONS)
    few, many = (json.loads(cost.output)["rows"] for cost in (small, large))

    def result(what: str, unit: str, little: float, much: float, at_most: int) -> Result:
        figures = f"{much:.0f} {unit}", f"on {few:,}: {little:.0f} {unit}", f"{much / little:.2f}× the {what}"
        return Result(f"`eval` on {many:,} rows", *figures, f"at most {at_most}×", much <= at_most * little)

    return [
        result("time", "s", small.seconds, large.seconds, 11),
        result("memory", "MB", small.megabytes, large.megabytes, 2),
    ]


def _evaluate(questions: int) -> Cost:
    with tempfile.TemporaryDirectory() as folder:
        _make_dataset(Path(folder), questions)
        return run(Path(folder), ROLESQL, "eval", "set", "--drafts", "gold.txt", "--json")


def _make_dataset(folder: Path, questions: int) -> None:
    (folder / "database/firm").mkdir(parents=True)
    with closing(sqlite3.connect(folder / "database/firm/firm.sqlite")) as database, database:
        database.execute(f"CREATE TABLE staff (id INTEGER PRIMARY KEY, {', '.join(COLUMNS)})")
        database.executemany("INSERT INTO staff VALUES (?1, 'n' || ?1, 't', ?1, 'p')", [[n] for n in range(questions)])
    asked = [(n, COLUMNS[n % len(COLUMNS)]) for n in range(questions)]
    gold = {f"What is the {column} of id {n}?": f"SELECT {column} FROM staff WHERE id = {n}" for n, column in asked}
    records = [{"db_id": "firm", "question": question, "query": sql} for question, sql in gold.items()]
    (folder / "dev.json").write_text(json.dumps(records))
    (folder / "gold.txt").write_text("\n".join(gold.values()))
    run(folder, ROLESQL, "dataset", "build", "spider", "--from", ".", "--out", "set")
