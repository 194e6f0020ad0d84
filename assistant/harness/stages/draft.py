"""Ask the model for the SQL that the question needs, without regard to the role."""

from dataclasses import replace

from assistant.harness.context import Draft, PromptContext, QuestionState, authorize
from assistant.harness.prompting.conversation import conversation
from assistant.harness.prompting.grammar import names_grammar
from assistant.harness.prompting.remarks import assumptions_in
from assistant.harness.prompting.replies import INSTRUCTIONS, read_reply
from assistant.models.protocol import Completion, Request


def first_request(state: QuestionState, context: PromptContext) -> Request:
    """One greedy draft. Roles that know the same names, and are shown the same values, send the same prompt."""
    settings, tools = state.harness.stages.draft, state.tools
    grammar = None
    if settings.grammar and tools.model.takes_grammar and context.tables:
        grammar = names_grammar(context.tables, sorted(tools.clearance.attribute_names), state.writer, settings)
    return Request(
        conversation(state, context, settings.reply_format, "system", format=INSTRUCTIONS[settings.reply_format]),
        prefill=settings.prefill,
        max_tokens=settings.max_tokens,
        stop=(settings.stop,) if settings.stop else (),
        grammar=grammar,
        logprobs=True,
        cache_salt=tools.clearance.fingerprint if state.question.turns else context.cache_salt,
        shares_system=context.tables in (tools.schema.usual_tables, tools.schema.catalog.tables),
    )


async def write_drafts(state: QuestionState, request: Request) -> list[Draft | None]:
    """One authorized draft a completion; None where the model declined or wrote no query."""
    state.note("draft", f"{request.n} at temperature {request.temperature}")
    drafts: list[Draft | None] = []
    for completion in await state.complete(request):
        sql = query_in(state, request, completion)
        if sql is None:
            state.declines.append(completion.text)
        draft = None if sql is None else await authorize(state, sql, completion.logprobs)
        drafts.append(draft and replace(draft, assumptions=assumptions_in(request.prefill + completion.text)))
    return drafts


def query_in(state: QuestionState, request: Request, completion: Completion) -> str | None:
    reading = read_reply(request.prefill + completion.text, state.harness.stages.draft.reply_format)
    form = reading.form if completion.finished else "malformed"
    state.usage.malformed += form == "malformed"
    state.usage.mended += form == "repaired"
    return None if form == "malformed" else reading.sql
