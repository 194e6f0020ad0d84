"""Ask the model for the SQL that the question needs, without regard to the role."""

import math
from dataclasses import replace

from assistant.harness.context import Draft, Inquiry, authorize
from assistant.harness.prompting.conversation import conversation
from assistant.harness.prompting.grammar import names_grammar
from assistant.harness.prompting.replies import INSTRUCTIONS, read_reply
from assistant.harness.stages.link import Context
from assistant.models.protocol import Completion, Request


def first_request(inquiry: Inquiry, context: Context) -> Request:
    """One greedy draft. Every role that knows the same names sends the very same request."""
    settings, tools = inquiry.harness.stages.draft, inquiry.tools
    grammar = None
    if settings.grammar and tools.model.takes_grammar and context.tables:
        grammar = names_grammar(context.tables, sorted(tools.clearance.attribute_names), inquiry.writer, settings)
    return Request(
        conversation(inquiry, context, settings.reply_format, "system", format=INSTRUCTIONS[settings.reply_format]),
        prefill=settings.prefill,
        max_tokens=settings.max_tokens,
        grammar=grammar,
        logprobs=True,
        cache_salt=tools.clearance.fingerprint if inquiry.question.turns else None,
    )


def samples_request(inquiry: Inquiry, first: Request) -> Request:
    settings = inquiry.harness.stages.draft
    return replace(first, n=settings.samples - 1, temperature=settings.temperature)


async def draft(inquiry: Inquiry, request: Request) -> list[Draft | None]:
    """One authorized draft a completion; None where the model declined or wrote no query."""
    inquiry.note("draft", f"{request.n} at temperature {request.temperature}")
    completions = await inquiry.complete(request)
    return [
        None if (sql := query_in(inquiry, request, one)) is None else authorize(inquiry, sql, _likelihood(one))
        for one in completions
    ]


def query_in(inquiry: Inquiry, request: Request, completion: Completion) -> str | None:
    reading = read_reply(request.prefill + completion.text, inquiry.harness.stages.draft.reply_format)
    form = reading.form if completion.finished else "malformed"
    inquiry.usage.malformed += form == "malformed"
    inquiry.usage.mended += form == "mended"
    return None if form == "malformed" else reading.sql


def _likelihood(completion: Completion) -> float | None:
    return math.exp(sum(completion.logprobs)) if completion.logprobs else None
