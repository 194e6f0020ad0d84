"""What people have written down about a database (`notes.yaml`), and what a harness has learned (`playbook.yaml`)."""

import hashlib
import unicodedata
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from assistant.harness.retrieval.bm25 import Index
from policy.files import load_yaml, read_text, validate


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True)


class Example(_Entry):
    question: str = Field(min_length=1)
    sql: str = Field(min_length=1)


class AcceptedExample(Example):
    """Accepted feedback on the very conversation that is being answered, whose dates still hold."""

    is_cleared: bool
    """Whether the asker may know its values: they sent it, or have the rights that its sender had."""


class Notes(_Entry):
    """Descriptions and the glossary are for every role. `recall` decides who sees a verified query."""

    version: Literal[1] = 1
    descriptions: dict[str, str] = {}
    glossary: dict[str, str] = {}
    verified: tuple[Example, ...] = ()

    @classmethod
    def load(cls, path: Path | None) -> "Notes":
        return cls() if path is None else validate(cls, load_yaml(read_text(path), str(path)), str(path))

    @cached_property
    def fingerprint(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()

    @cached_property
    def terms(self) -> Index[str]:
        return Index((term, term, "") for term in self.glossary)

    @cached_property
    def queries(self) -> Index[Example]:
        return Index((example, example.question, "") for example in self.verified)

    def answers_to(self, question: str) -> list[Example]:
        """The verified queries for a question in these very words."""
        return self._by_wording.get(_wording(question), [])

    @cached_property
    def _by_wording(self) -> dict[str, list[Example]]:
        found: dict[str, list[Example]] = {}
        for example in self.verified:
            found.setdefault(_wording(example.question), []).append(example)
        return found


def _wording(question: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", question).casefold().rstrip(" ?.!。").split())


class Lesson(_Entry):
    text: str = Field(min_length=1)
    database: str | None = None
    """The one database that it applies to, or None for all."""


class PlaybookExample(Example):
    database: str | None = None


class Playbook(_Entry):
    version: Literal[1] = 1
    lessons: tuple[Lesson, ...] = ()
    examples: tuple[PlaybookExample, ...] = ()

    @cached_property
    def lesson_index(self) -> Index[Lesson]:
        return Index((lesson, lesson.text, "") for lesson in self.lessons)

    @cached_property
    def example_index(self) -> Index[PlaybookExample]:
        return Index((example, example.question, "") for example in self.examples)
