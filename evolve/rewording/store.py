"""The wordings that passed, kept from one night to the next."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from assistant.errors import SetupError
from evolve.datasets.source import SourceQuestion
from evolve.digest import digest


class _Line(BaseModel):
    version: int = 1
    key: str
    wordings: tuple[str, ...]


class WordingStore:
    """A line of JSON for each query and language that has been tried, written as soon as it is known."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._known: dict[str, tuple[str, ...]] = {}
        for text in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValidationError):  # a line that a kill cut short, whose query is tried again
                if (line := _Line.model_validate_json(text)).version > 1:
                    raise SetupError(f"{path} has format {line.version}, and this rolesql reads 1. Upgrade it.")
                self._known[line.key] = line.wordings

    def get(self, entry: SourceQuestion, language: str) -> tuple[str, ...] | None:
        """None if it has not been tried."""
        return self._known.get(_key(entry, language))

    def put(self, entry: SourceQuestion, language: str, wordings: Sequence[str]) -> None:
        line = _Line(key=_key(entry, language), wordings=tuple(wordings))
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{line.model_dump_json()}")  # so that it never continues half a line
        self._known[line.key] = line.wordings


def _key(entry: SourceQuestion, language: str) -> str:
    return digest(entry.question, entry.sql, language.casefold())
