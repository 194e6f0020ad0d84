"""One question of a data set."""

from dataclasses import dataclass, field
from datetime import datetime, time
from typing import Any

from pydantic import AwareDatetime

from assistant.harness import Question, Turn

SPLITS = ("learn", "select", "gate", "test")
FEEDBACK = "feedback"
"""The `file` of a case that was collected from feedback."""


@dataclass(frozen=True, kw_only=True)
class Row:
    """One caller who asks the question. Rows are what the scores count."""

    roles: tuple[str, ...]
    attributes: dict[str, Any] = field(default_factory=dict)
    should_allow: bool
    record: int
    """The position in the source file, from 0, which is also the line of a drafts file."""


@dataclass(frozen=True, kw_only=True)
class Case:
    id: str
    database: str
    split: str
    question: str
    hint: str
    now: AwareDatetime
    sql: str
    ordered: bool
    """Whether the gold SQL orders its rows."""
    cluster: str
    """Shared by the paraphrases of a question: those with the same database and gold SQL."""
    draw: float
    """A sample of N questions is the N lowest draws."""
    file: str
    rows: tuple[Row, ...]
    synthetic: bool = False
    """Made from the schema. It can veto a release, and never pass one."""
    turns: tuple[Turn, ...] = ()
    wording_cleared: bool = False
    """Of feedback: an admin has passed its wording, or its sender reads only what every role reads."""
    follows_clock: bool = False
    """Its gold SQL reads the clock, so it is asked on the day that it runs, and not at `now`."""

    @property
    def asked(self) -> Question:
        zone = self.now.tzinfo
        now = datetime.combine(datetime.now(zone).date(), time(), zone) if self.follows_clock else self.now
        return Question(self.question, now, self.turns, self.hint)

    @property
    def conversation(self) -> str:
        """The turns' questions and its own, as one question that stands alone."""
        return " ".join([*(turn.question for turn in self.turns), self.question])

    @property
    def is_private(self) -> bool:
        """Such a case is scored, and nothing of it may enter a release."""
        return self.file == FEEDBACK and not self.wording_cleared


@dataclass(frozen=True)
class Unusable:
    """A question that was left out, and why."""

    id: str
    reason: str
    detail: str
    question: str
