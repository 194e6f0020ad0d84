"""Records on a terminal or in a file. Whatever a user wrote is printed as plain text."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from assistant.errors import SetupError
from assistant.plain import printable


def say(text: str) -> None:
    print(printable(text, keep="\n"))


def when(time: str | None) -> str:
    return f"{time[:10]} {time[11:19]}" if time else ""


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], empty: str) -> None:
    """One line a row and nothing cut, so that grep works on it."""
    from rich.cells import cell_len

    lines = [headings, *([printable(str(cell)) for cell in row] for row in rows)]
    if len(lines) == 1:
        say(empty)
        return
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip()
        )


@contextmanager
def writing(path: Path | None, *, private: bool = False) -> Iterator[TextIO]:
    """Standard output, or a file that takes the old one's place only once it is whole.

    It keeps the old one's permissions. A new `private` file is for its owner alone.
    """
    if path is None:
        yield sys.stdout
        return
    path = path.resolve()
    if path.exists() and not path.is_file():
        raise SetupError(f"{path} is not a regular file. Name one, or leave --out off for standard output.")
    draft = path.with_name(f".{path.name}.partial")
    try:
        try:
            draft.touch(path.stat().st_mode if path.exists() else 0o600 if private else 0o666)
            with draft.open("w", encoding="utf-8", newline="") as file:
                yield file
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"Cannot write {path}: {error.strerror}.") from None
