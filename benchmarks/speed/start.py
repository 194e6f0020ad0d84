"""Two commands, each in a new process, on the demo company. `check` writes its audit record too."""

import sys
import tempfile
from pathlib import Path
from statistics import median

from assistant.cli.demo.files import write_company
from benchmarks.speed.clocks import ROLESQL, run
from benchmarks.speed.results import Result

RUNS = 9
# Each command's arguments, and what it takes from the libraries that it cannot do without.
COMMANDS = {
    "--help": ([], "typer.rich_utils"),
    "check": (
        ["SELECT name FROM employees", "--role", "staff"],
        "asyncio, duckdb, pydantic.fields, sqlalchemy.dialects.sqlite, sqlglot.dialects.duckdb, typer, yaml",
    ),
}


async def measure(_: object) -> list[Result]:
    with tempfile.TemporaryDirectory() as folder:
        write_company(Path(folder))
        return [_result(Path(folder), name, *command) for name, command in COMMANDS.items()]


def _result(folder: Path, name: str, arguments: list[str], libraries: str) -> Result:
    commands = [ROLESQL, name, *arguments], [sys.executable, "-c", f"import os, {libraries}; os._exit(0)"]
    # The first run makes the state store and the bytecode.
    _, *runs = ([run(folder, *command).seconds for command in commands] for _ in range(RUNS + 1))
    ours, floor = map(median, zip(*runs, strict=True))
    beside = f"importing its libraries: {floor:.2f} s"
    return Result(f"`rolesql {name}` from cold", f"{ours:.2f} s", beside, f"{ours:.2f} s", "under 1 s", ours < 1)
