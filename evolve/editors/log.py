"""What an editor was told, what it answered and what came of it, for a person to read."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import UTC, datetime
from pathlib import Path

from assistant.plain import printable

_FILE: ContextVar[Path | None] = ContextVar("log", default=None)


@contextmanager
def logged_in(file: Path) -> Iterator[None]:
    """Each asyncio task has a log of its own. A step that is taken again adds to what is there."""
    token = _FILE.set(file)
    try:
        yield
    finally:
        _FILE.reset(token)


def note(title: str, text: str) -> None:
    """The text is indented, so that nothing that a model writes can pass for a heading or drive a terminal."""
    if file := _FILE.get():
        file.parent.mkdir(parents=True, exist_ok=True)
        lines = printable(text, keep="\n\t").strip("\n").splitlines()
        body = "\n".join(f"    {line}".rstrip() for line in lines)
        with file.open("a", encoding="utf-8") as log:
            log.write(f"## {datetime.now(UTC):%H:%M:%S} {title}\n\n{body}\n\n")
