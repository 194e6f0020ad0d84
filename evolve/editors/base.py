"""What every editor shares: its protocol, its log, and asking an editing model that may answer badly."""

import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from assistant.errors import RolesqlError
from assistant.harness import Harness
from assistant.models import Message, Model, Request
from assistant.text import printable
from evolve.archive.records import Evidence, Idea

_FILE: ContextVar[Path | None] = ContextVar("log", default=None)


EditorModelFactory = Callable[[], Awaitable[Model]]
"""Gives the editing model, loading it only when it is needed."""

_MOST_TOKENS = 4096


class EditFailed(Exception):
    """The idea gave no child. The message goes into the archive, and the round goes on."""


class Editor(Protocol):
    """It is given a harness and the evidence, and nothing else: no database, no scorer, no question outside `learn`."""

    name: str

    def ideas(self, base: Harness, evidence: Evidence) -> Iterable[Idea]:
        """The changes that it could make to `base`, the most promising first. This costs no model call."""

    async def edit(self, base: Harness, idea: Idea, evidence: Evidence, seed: int) -> Harness:
        """`base` with one of its ideas carried out. Raises EditFailed."""


@contextmanager
def logging_to(file: Path) -> Iterator[None]:
    """Each asyncio task has a log of its own. A step that is taken again adds to what is there."""
    token = _FILE.set(file)
    try:
        yield
    finally:
        _FILE.reset(token)


def log_entry(title: str, text: str) -> None:
    """The text is indented, so that nothing that a model writes can pass for a heading or drive a terminal."""
    if file := _FILE.get():
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = printable(text, keep="\n\t").strip("\n").splitlines()
        body = "\n".join(f"    {line}".rstrip() for line in lines)
        with file.open("a", encoding="utf-8") as log:
            log.write(f"## {datetime.now(UTC):%H:%M:%S} {title}\n\n{body}\n\n")


async def reply_to(editor_model: EditorModelFactory, messages: Sequence[Message], seed: int) -> str:
    """What the model writes once it has finished thinking."""
    request = Request(tuple(messages), temperature=0.7, max_tokens=_MOST_TOKENS, seed=seed, thinking=True)
    log_entry("Asked the editing model", messages[-1].content)
    try:
        (completion,) = (await (await editor_model()).complete(request)).completions
    except RolesqlError as error:
        raise EditFailed(f"The editing model failed: {error}") from None
    log_entry("It replied", completion.text)
    if not completion.finished:
        raise EditFailed("The editing model's reply was cut off.")
    return completion.text.rpartition("</think>")[2].partition("<think>")[0]


async def tagged_reply(editor_model: EditorModelFactory, prompt: str, tag: str, seed: int) -> str:
    """What it writes between `<tag>` and `</tag>`."""
    reply = await reply_to(editor_model, [Message("user", prompt)], seed)
    if not (found := re.findall(rf"<{tag}>((?:(?!<{tag}>).)*?)</{tag}>", reply, re.DOTALL)):
        raise EditFailed(f"The editing model's reply has no <{tag}>. It began: {reply.strip()[:200]!r}")
    return str(found[-1]).strip()


def listed(lines: Iterable[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)
