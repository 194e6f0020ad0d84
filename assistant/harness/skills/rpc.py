"""The calls between the host and a sandboxed skill. A skill is given only what the caller may know."""

import json
import time
from asyncio import to_thread
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from assistant.databases import QueryError, Rows, json_cell
from assistant.databases.rows import cut
from assistant.harness.context import Draft, QuestionState
from assistant.harness.schema import Name
from assistant.harness.skills.skill import Skill
from assistant.models.protocol import ContextOverflow, Message, Request
from assistant.sandbox.worker import SandboxWorker, WorkerError, new_worker
from policy import Table, Verdict

MAX_SQL = 10_000
MAX_COMPLETIONS = 4
MAX_SECONDS = 20
"""For all the calls but the model's. The one that passes it is finished, and the next fails."""
_ROW_BYTES = 1 << 20

_Text = Annotated[str, Field(max_length=MAX_SQL)]


class _Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _SqlArguments(_Arguments):
    sql: _Text


class _ValuesArguments(_Arguments):
    table: _Text
    column: _Text
    like: _Text | None


class _CompleteArguments(_Arguments):
    prompt: str = Field(min_length=1)
    max_tokens: int = Field(ge=1, le=1024)


_CALLS: dict[str, TypeAdapter[Any]] = {
    "tables": TypeAdapter(_Arguments),
    "check": TypeAdapter(_SqlArguments),
    "probe": TypeAdapter(_SqlArguments),
    "values": TypeAdapter(_ValuesArguments),
    "complete": TypeAdapter(_CompleteArguments),
}


class ToolRpc:
    """Answers a skill's `tools.*` calls from the caller's toolbox, within limits."""

    def __init__(self, state: QuestionState) -> None:
        self._state, self._tools = state, state.tools
        self._completions, self._seconds = 0, 0.0

    async def serve(self, tool: str, arguments: dict[str, Any]) -> object:
        if tool not in _CALLS:
            raise WorkerError("called a tool that does not exist")
        try:
            call = _CALLS[tool].validate_python(arguments)
        except ValidationError as error:
            first = error.errors()[0]
            raise WorkerError(f"gave tools.{tool} a bad argument", f"{first['loc'][0]}: {first['msg']}") from None
        if self._seconds > MAX_SECONDS:
            raise WorkerError(f"kept the guard and the database busy for more than {MAX_SECONDS} s")
        start = time.monotonic()
        result = await getattr(self, f"_{tool}")(**vars(call))
        if tool != "complete":
            self._seconds += time.monotonic() - start
        return result

    async def _verdict(self, sql: str) -> Verdict:
        """In a thread, since a skill can send many statements that each take the guard a good part of a second."""
        return await to_thread(self._tools.check, sql)

    async def _tables(self) -> object:
        return [self._table(table) for table in self._tools.schema.catalog.tables]

    async def _check(self, sql: str) -> object:
        """Not the verdict's `sql` or `rules`, which show the policy's filters and masks."""
        verdict = await self._verdict(sql)
        return {name: getattr(verdict, name) for name in ("allowed", "reason", "message", "reads", "withheld")}

    async def _probe(self, sql: str) -> object:
        try:
            return _skill_view(await self._tools.probe(await self._verdict(sql))) | {"error": ""}
        except QueryError as error:
            return _skill_view(None) | {"error": str(error)}

    async def _values(self, table: str, column: str, like: str | None) -> object:
        name = self._tools.schema.named(f"{table}.{column}")
        if name is None or name.column is None or (values := await self._tools.values(name, like)) is None:
            return None
        return [value for (value,) in _bounded(Rows([column], [(value,) for value in values])).rows]

    async def _complete(self, prompt: str, max_tokens: int) -> object:
        self._completions += 1
        if self._completions > MAX_COMPLETIONS:
            raise WorkerError(f"called the model more than {MAX_COMPLETIONS} times")
        # Without the salt, a skill could leave a caller's values in the model's cache, and time it for the next.
        salt = self._tools.clearance.fingerprint
        request = Request((Message("user", prompt),), max_tokens=max_tokens, cache_salt=salt)
        try:
            return (await self._state.complete(request))[0].text
        except ContextOverflow:
            raise WorkerError("wrote a prompt that is too long for the model") from None

    def _table(self, table: Table) -> object:
        schema = self._tools.schema
        keys = [(key.far, list(zip(*key.pairs, strict=True))) for key in schema.foreign_keys(table)]
        return {
            "name": schema.label(Name(table)),
            "columns": [{"name": column.name, "type": column.type} for column in table.columns],
            "primary_key": table.primary_key,
            "keys": [
                {"columns": columns, "table": schema.label(Name(far)), "references": references}
                for far, (columns, references) in keys
            ],
        }


def _skill_view(result: Rows | None) -> dict[str, object]:
    """A result as a skill sees it."""
    if result is None:
        return {"columns": None, "rows": None, "truncated": False}
    kept = _bounded(result)
    rows = [
        [json.dumps(cell) if isinstance(cell, list | dict) else cell for cell in json_cell(row)] for row in kept.rows
    ]
    return {"columns": kept.columns, "rows": rows, "truncated": kept.truncated or result.truncated}


def _bounded(result: Rows) -> Rows:
    return cut(result.columns, result.rows, len(result.rows), _ROW_BYTES, lambda _: None)


class SkillError(WorkerError):
    def __init__(self, skill: Skill, error: WorkerError) -> None:
        super().__init__(f"{skill.name}: {error}", error.detail)


class SkillSession:
    """One worker, which serves one caller's one question. Its methods raise SkillError."""

    def __init__(self, state: QuestionState, worker: SandboxWorker) -> None:
        self._worker = worker
        question = state.question
        self._given = {
            "question": asdict(question) | {"now": question.now.isoformat()},
            "dialect": state.tools.dialect,
        }

    async def revise(self, skill: Skill, draft: Draft) -> str | None:
        """The SQL that a stage proposes in the draft's place. Nothing has checked it yet."""
        seen = {"sql": draft.verdict.query or draft.sql, "error": draft.error, **_skill_view(draft.result)}
        sql = await self._call(skill, "revise", draft=seen)
        return None if sql == seen["sql"] else sql

    async def use(self, skill: Skill, arguments: dict[str, str]) -> str | None:
        """What a tool has to tell the model."""
        return await self._call(skill, "tool", texts=[arguments[name] for name in skill.parameters])

    async def _call(self, skill: Skill, function: str, **arguments: object) -> str | None:
        try:
            text = await self._worker.call(skill.name, function, **self._given, **arguments)
            if text and len(text) > MAX_SQL:
                raise WorkerError(f"returned more than {MAX_SQL:,} characters")
        except WorkerError as error:
            raise SkillError(skill, error) from None
        return text


@asynccontextmanager
async def skill_session(state: QuestionState) -> AsyncIterator[SkillSession]:
    sources = {name: skill.source for name, skill in state.harness.skills.items()}
    async with new_worker(sources, ToolRpc(state).serve) as worker:
        yield SkillSession(state, worker)
