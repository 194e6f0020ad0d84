"""Calling a harness's skills for one question."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict

from assistant.harness.drafts import Draft
from assistant.harness.inquiry import Inquiry
from assistant.harness.skills.hatch import MAX_SQL, Hatch, shown
from assistant.harness.skills.skill import Skill
from assistant.sandbox.worker import Fault, Worker, new_worker


class SkillFault(Fault):
    def __init__(self, skill: Skill, fault: Fault) -> None:
        super().__init__(f"{skill.name}: {fault}", fault.detail)


class Session:
    """One worker, which serves one caller's one question. Its methods raise SkillFault."""

    def __init__(self, inquiry: Inquiry, worker: Worker) -> None:
        self._worker = worker
        question = inquiry.question
        self._given = {
            "question": asdict(question) | {"now": question.now.isoformat()},
            "dialect": inquiry.tools.dialect,
        }

    async def revise(self, skill: Skill, draft: Draft) -> str | None:
        """The SQL that a stage proposes in the draft's place. Nothing has checked it yet."""
        seen = {"sql": draft.verdict.query or draft.sql, "error": draft.error, **shown(draft.result)}
        sql = await self._call(skill, "revise", draft=seen)
        return None if sql == seen["sql"] else sql

    async def use(self, skill: Skill, arguments: dict[str, str]) -> str | None:
        """What a tool has to tell the model."""
        return await self._call(skill, "tool", texts=[arguments[name] for name in skill.parameters])

    async def _call(self, skill: Skill, function: str, **arguments: object) -> str | None:
        try:
            text = await self._worker.call(skill.name, function, **self._given, **arguments)
            if text and len(text) > MAX_SQL:
                raise Fault(f"returned more than {MAX_SQL:,} characters")
        except Fault as fault:
            raise SkillFault(skill, fault) from None
        return text


@asynccontextmanager
async def session(inquiry: Inquiry) -> AsyncIterator[Session]:
    sources = {name: skill.source for name, skill in inquiry.harness.skills.items()}
    async with new_worker(sources, Hatch(inquiry).serve) as worker:
        yield Session(inquiry, worker)
