"""Asking the editing model, which may answer badly or not at all."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence

from assistant.errors import RolesqlError
from assistant.models import Message, Model, Request
from evolve.editors.log import note
from evolve.editors.protocol import EditFailed

Adviser = Callable[[], Awaitable[Model]]
"""Gives the editing model, loading it only when it is needed."""

_MOST_TOKENS = 4096


async def reply_to(adviser: Adviser, messages: Sequence[Message], seed: int) -> str:
    """What the model writes once it has finished thinking."""
    request = Request(tuple(messages), temperature=0.7, max_tokens=_MOST_TOKENS, seed=seed, thinking=True)
    note("Asked the editing model", messages[-1].content)
    try:
        (completion,) = (await (await adviser()).complete(request)).completions
    except RolesqlError as error:
        raise EditFailed(f"The editing model failed: {error}") from None
    note("It replied", completion.text)
    if not completion.finished:
        raise EditFailed("The editing model's reply was cut off.")
    return completion.text.rpartition("</think>")[2].partition("<think>")[0]


async def advice(adviser: Adviser, prompt: str, tag: str, seed: int) -> str:
    """What it writes between `<tag>` and `</tag>`."""
    reply = await reply_to(adviser, [Message("user", prompt)], seed)
    if not (found := re.findall(rf"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", reply, re.DOTALL)):
        raise EditFailed(f"The editing model's reply has no <{tag}>. It began: {reply.strip()[:200]!r}")
    return str(found[-1]).strip()


def listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
