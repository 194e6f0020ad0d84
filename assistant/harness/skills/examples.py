"""Trying a skill's own examples: in the sandbox, behind the real guard, on a database of its invented rows."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from sqlglot import exp

from assistant.databases import Database, QueryError, open_database
from assistant.harness.context import Draft, QuestionState, authorize
from assistant.harness.definition import Harness
from assistant.harness.notes import Notes
from assistant.harness.skills.rpc import skill_session
from assistant.harness.skills.skill import Skill, SkillExample, SkillTests, TableCell
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import Question
from assistant.models.protocol import Completion, ModelResponse, Request
from assistant.sandbox.worker import WorkerError
from policy import Guard, Policy

NOW = datetime(2026, 3, 14, 12, tzinfo=UTC)
"""The time at which every example is asked."""

_POLICY = 'version: 1\nroles: {reader: {tables: {"main.*": "*"}}}'
_TYPES = {bool: "BOOLEAN", int: "INTEGER", float: "REAL", str: "TEXT"}


@dataclass(frozen=True)
class ExampleResult:
    skill: str
    question: str
    problem: str = ""
    """What went wrong, for the skill's author. The skill wrote some of it."""

    @property
    def passed(self) -> bool:
        return not self.problem


async def try_examples(harness: Harness, names: Iterable[str] | None = None) -> list[ExampleResult]:
    """One result for each example, of these skills or of all. Raises SetupError where there is no sandbox."""
    results = []
    for skill in harness.skills.values() if names is None else map(harness.skill, names):
        try:
            with _database(skill.tests) as database:
                clearance = Guard(database.catalog(), Policy.from_yaml(_POLICY)).clearance(["reader"], {})
                for example in skill.examples:
                    tools = Toolbox(_ReplayModel(example.replies), clearance, database, Notes())
                    state = QuestionState(harness, Question(example.question, NOW), tools)
                    results.append(ExampleResult(skill.name, example.question, await _problem(state, skill, example)))
        except _BadTables as error:
            results += [ExampleResult(skill.name, example.question, str(error)) for example in skill.examples]
    return results


async def _problem(state: QuestionState, skill: Skill, example: SkillExample) -> str:
    try:
        async with skill_session(state) as skills:
            if example.draft is None:
                said = await skills.use(skill, example.arguments)
                return "" if said == example.expect else f"it returned {said!r}, not {example.expect!r}"
            draft = await _run(state, example.draft)
            sql = await skills.revise(skill, draft)
    except WorkerError as error:
        return "\n".join(filter(None, [f"it {str(error).removeprefix(f'{skill.name}: ')}", error.detail]))
    got = draft if sql is None else await _run(state, sql)
    expected = draft if example.expect is None else await _run(state, example.expect)
    if got is not draft and got.error:
        return f"it returned {sql!r}, which fails: {got.error}"
    if expected is not draft and expected.error:
        return f"`expect` itself fails: {expected.error}"
    same = (got.verdict.query or got.sql) == (expected.verdict.query or expected.sql)
    return "" if same else f"it returned {sql!r}, not {example.expect!r}"


async def _run(state: QuestionState, sql: str) -> Draft:
    draft = await authorize(state, sql)
    try:
        return replace(draft, result=await state.tools.probe(draft.verdict))
    except QueryError as error:
        return replace(draft, error=str(error))


class _BadTables(Exception):
    pass


@contextmanager
def _database(tests: SkillTests) -> Iterator[Database]:
    """The skill gives names and values only. Every statement here is our own."""
    columns = {table: list(dict.fromkeys(name for row in rows for name in row)) for table, rows in tests.tables.items()}
    labels = {f"{table}.{column}": (table, column) for table in columns for column in columns[table]}
    if unknown := [label for pair in tests.keys.items() for label in pair if label not in labels]:
        raise _BadTables(f"KEYS names {unknown[0]!r}, which is no table.column of TABLES")
    keys = {labels[near]: labels[far] for near, far in tests.keys.items()}
    with TemporaryDirectory() as folder:
        path = Path(folder, "examples.sqlite")
        try:
            with closing(sqlite3.connect(path)) as connection, connection:
                connection.execute("PRAGMA synchronous = OFF")
                for table, rows in tests.tables.items():
                    connection.execute(_definition(table, columns[table], rows, keys))
                    insert = f"INSERT INTO {_quoted(table)} VALUES ({', '.join('?' * len(columns[table]))})"
                    connection.executemany(insert, ([row.get(name) for name in columns[table]] for row in rows))
        except (sqlite3.Error, ValueError) as error:
            raise _BadTables(f"TABLES makes no database: {error}") from None
        with open_database(f"sqlite:///{path}") as database:
            yield database


def _definition(
    table: str, columns: list[str], rows: list[dict[str, TableCell]], keys: dict[tuple[str, str], tuple[str, str]]
) -> str:
    parts = []
    for column in columns:
        kind = next((_TYPES[type(row[column])] for row in rows if row.get(column) is not None), "TEXT")
        far = keys.get((table, column))
        parts.append(
            f"{_quoted(column)} {kind}" + (f" REFERENCES {_quoted(far[0])} ({_quoted(far[1])})" if far else "")
        )
    if primary := [_quoted(column) for column in columns if (table, column) in keys.values()]:
        parts.append(f"PRIMARY KEY ({', '.join(primary)})")
    return f"CREATE TABLE {_quoted(table)} ({', '.join(parts)})"


def _quoted(name: str) -> str:
    return exp.to_identifier(name, quoted=True).sql("sqlite")


class _ReplayModel:
    """A model that gives an example's replies in turn."""

    identity = "examples"
    takes_grammar = False

    def __init__(self, replies: list[str]) -> None:
        self._replies = iter(replies)

    async def complete(self, request: Request) -> ModelResponse:
        if (text := next(self._replies, None)) is None:
            raise WorkerError("called the model, and the example has no more `replies` for it")
        return ModelResponse((Completion(text),))

    async def healthy(self) -> bool:
        return True

    async def close(self) -> None:
        pass
