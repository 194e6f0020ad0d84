"""The tool loop: the model sees its permissions, tries queries, and judges for itself whether to refuse."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace

from assistant.databases import QueryError
from assistant.harness.context import Draft, PromptContext, QuestionState, authorize, refusal_of
from assistant.harness.prompting.conversation import conversation
from assistant.harness.prompting.replies import ToolCall, read_tool_call
from assistant.harness.schema import Name
from assistant.harness.settings import ActSettings
from assistant.harness.skills import Skill
from assistant.harness.skills.rpc import skill_session
from assistant.harness.stages.verify import check_sqlite_strictly
from assistant.models.protocol import ContextOverflow, Message, Request
from policy import Verdict

_SHOWN_ROWS = 3
_SHOWN_CHARACTERS = 400
_SKILL_CHARACTERS = 2000


@dataclass
class _ToolLoopState:
    skills: Mapping[str, Skill]
    """The tools beside the built-in two."""
    used_skill: bool = False
    """Whether one of them has spoken to the model."""
    refusal: Verdict | None = None
    """Of the first query that was tried and needs something withheld."""


async def act(state: QuestionState, context: PromptContext, settings: ActSettings) -> Draft | None:
    """The model's final answer or refusal; None if it gives neither in time."""
    loop = _ToolLoopState(_skills(state))
    system, *messages = conversation(state, context, "tool", "act", permissions=_permissions(state, context))
    system = replace(system, content="\n".join([system.content, *map(_tool_description, loop.skills.values())]))
    request = Request(
        (system, *messages),
        max_tokens=state.harness.stages.draft.max_tokens,
        stop=("</tool_call>",),
        cache_salt=state.tools.clearance.fingerprint,
    )
    for turn in range(settings.turns):
        try:
            (completion,) = await state.complete(request)
        except ContextOverflow:
            if turn == 0:
                raise
            break
        call = read_tool_call(completion.text)
        state.note("act", call.name if call else "no tool call")
        state.usage.mended += call is not None and "<tool_call>" not in completion.text
        outcome = await _perform(state, loop, call)
        if isinstance(outcome, Draft):
            # No skill may talk the model round from a withheld column to a permitted one.
            return replace(outcome, refusal=outcome.refusal or loop.refusal) if loop.used_skill else outcome
        said = completion.text + ("</tool_call>" if "<tool_call>" in completion.text else "")
        if not completion.finished:
            said, outcome = "...", "Your reply was cut off. Reply with one call, and nothing else."
        exchange = (Message("assistant", said), Message("user", f"<tool_response>{outcome}</tool_response>"))
        request = replace(request, messages=request.messages + exchange)
    return None


async def _perform(state: QuestionState, loop: _ToolLoopState, call: ToolCall | None) -> Draft | str:
    """The end of the loop, or what to tell the model."""
    match call:
        case ToolCall("test_sql", {"sql": str(sql)}):
            tried = await check_sqlite_strictly(state, await authorize(state, sql))
            loop.refusal = loop.refusal or tried.refusal
            return await _test(state, tried)
        case ToolCall("final_answer", {"withheld": str(label)}) if label:
            name = state.tools.schema.named(label)
            if name is None or state.tools.can_read(name):
                return f"{label} is not withheld from you. Answer, or cite a table.column that is."
            refusal = refusal_of(state, name)
            return Draft("", refusal, refusal=refusal)
        case ToolCall("final_answer", {"sql": str(sql)}):
            return await authorize(state, sql)
        case ToolCall(called, arguments) if (skill := loop.skills.get(called)) and {*arguments} == {*skill.parameters}:
            loop.used_skill = True
            async with skill_session(state) as skills:
                said = await skills.use(skill, {name: str(value) for name, value in arguments.items()})
            state.note("skill", f"{skill.name}: told the model")
            return (said or "It has nothing to say.")[:_SKILL_CHARACTERS]
    state.usage.malformed += 1
    return "That was not a valid call. Call test_sql or final_answer, exactly as shown."


async def _test(state: QuestionState, tried: Draft) -> str:
    if tried.error:
        return f"Error: {tried.error}"
    try:
        found = await state.tools.probe(tried.verdict, max_rows=_SHOWN_ROWS)
    except QueryError as error:
        return f"Error: {error}"
    return f"It runs. {found.columns}: {found.rows}"[:_SHOWN_CHARACTERS]


def _skills(state: QuestionState) -> dict[str, Skill]:
    tools = (skill for skill in state.harness.skills.values() if skill.kind == "tool")
    return {skill.name: skill for skill in tools if not state.tools.clearance.conceals(_tool_description(skill))}


def _tool_description(skill: Skill) -> str:
    call = json.dumps({"name": skill.name, "arguments": dict.fromkeys(skill.parameters, "...")})
    return f"{skill.description}\n<tool_call>{call}</tool_call>"


def _permissions(state: QuestionState, context: PromptContext) -> str:
    tools, writer = state.tools, state.writer
    lines = []
    for table in context.tables:
        if tools.can_read(Name(table)):
            columns = (column for column in table.column_names if tools.can_read(Name(table, column)))
            lines.append(f"{writer.table_name(table)}({', '.join(map(writer.identifier, columns))})")
    return "\n".join(lines) or "nothing"
