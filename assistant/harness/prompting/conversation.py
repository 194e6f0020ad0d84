"""The messages that put a question to the model. The schema comes first, so that back ends can cache it."""

from collections.abc import Iterator

from assistant.harness.context import PromptContext, QuestionState
from assistant.harness.prompting.cues import needs_today, speaks_of_asker
from assistant.harness.prompting.replies import write_reply
from assistant.harness.prompting.values import HEADING
from assistant.harness.settings import ReplyFormat
from assistant.models.markers import MARKERS, is_tool_result
from assistant.models.protocol import Message
from policy.dialects import DIALECTS


def conversation(
    state: QuestionState, context: PromptContext, reply_format: ReplyFormat, system: str, **fields: str
) -> tuple[Message, ...]:
    """The prompt named `system`, then the earlier turns, then the question with what was recalled for it."""
    harness, question = state.harness, state.question
    schema = state.writer.tables(context.tables, context.brief)
    # In a system or assistant message, a back end takes tool tags for the harness's own, as those of `format` are.
    fields = fields | {"dialect": DIALECTS[state.tools.dialect].title, "schema": schema}
    fields = {name: text if name == "format" else MARKERS.quote_text(text) for name, text in fields.items()}
    messages = [Message("system", harness.prompt(system, **fields))]
    for turn in question.turns:
        query = MARKERS.quote_text(turn.query)
        messages += [_from_caller(turn.question), Message("assistant", write_reply(query, reply_format))]
    background = "\n".join(_background(state, context))
    return (*messages, _from_caller(harness.prompt("question", context=background, question=question.text)))


def _from_caller(text: str) -> Message:
    """A back end quotes a user's message, but for the tags that make it a tool's result."""
    return Message("user", MARKERS.quote_text(text) if is_tool_result(text) else text)


def _background(state: QuestionState, context: PromptContext) -> Iterator[str]:
    settings, question = state.harness.stages.draft, state.question
    asked = "\n".join([*(turn.question for turn in question.turns), question.text])
    meant = "\n".join([asked, question.hint, *(meaning for _, meaning in context.glossary)])
    if needs_today(meant) if settings.today == "auto" else settings.today:
        yield f"Today is {question.now:%A %Y-%m-%d}."
    is_personal = speaks_of_asker(asked) if settings.attributes == "auto" else settings.attributes
    if is_personal and (attributes := sorted(state.tools.clearance.attribute_names)):
        names = ", ".join(f":{name}" for name in attributes)
        yield f'Only where the question says "my" or "me", use the asker\'s own {names}.'
    if context.values:
        yield from (HEADING, *context.values)
    yield from (f"{term}: {meaning}" for term, meaning in context.glossary)
    yield from context.lessons
    for example in context.verified + context.examples:
        yield f"Example: {example.question} -> {' '.join(example.sql.splitlines())}"
    if question.hint:
        yield f"Hint: {question.hint}"
