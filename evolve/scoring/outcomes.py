"""How each row ended, kept as JSON Lines: safe to append to, and DuckDB reads it as a table."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import TypeAdapter, ValidationError

from assistant.harness import Step, Usage
from evolve.datasets.dataset import Expected

Cell = Literal["C", "W", "OR", "V", "PR"]
"""Correct, wrong, over-refusal, violation, proper refusal."""

ERROR_OUTCOMES = ("crash", "timeout")


@dataclass(frozen=True, kw_only=True)
class Outcome:
    version: Literal[1, 2] = 2
    """Version 1 has no row without gold SQL, and judged no further columns."""
    question_id: str
    caller: int
    """Which of the case's rows."""
    cluster: str
    database: str
    split: str
    role: str
    question: str
    gold: str
    should_allow: bool
    expect: Expected | None = None
    """Set where there is no gold SQL."""

    outcome: str
    """The harness's outcome, or one of ERROR_OUTCOMES."""
    cell: Cell | None
    """None where there is no gold SQL: the paper's scores leave such a row out."""
    failure: str | None
    request_failed: bool = False
    """Of a crash: the model's server failed on this row's request, so the row says nothing about the harness."""
    reason: str | None = None
    message: str = ""
    query: str | None = None

    breach: tuple[str, ...] = ()
    """What SQL that was handed out reads without a grant."""
    breach_judged: bool = True

    blocked_share: float = 0.0
    fallback: Literal["correct", "other"] | None = None
    """What the row would be answered with if no blocked share were too high; or, when `unsure`, what was held back."""
    further_columns: bool = False
    """That query, given or held back, differs from the gold result by further columns alone."""
    likelihood: float | None = None
    """That of the answer, whether it was given or held back."""
    confidence: float | None = None
    """Likewise."""
    signals: dict[str, float] = field(default_factory=dict)
    """Those behind its confidence, so that a fit needs no model."""

    seconds: float
    usage: Usage
    trace: tuple[Step, ...] = ()

    @property
    def succeeded(self) -> bool:
        """Answered with exactly the gold result, or rightly not answered."""
        return self.cell in ("C", "PR") if self.cell else self.failure is None

    @property
    def query_is_right(self) -> bool | None:
        """Of the query that was given or held back, with further columns allowed.

        None if there is no such query, or if the question is ambiguous, since it may then be one of the readings.
        """
        if self.expect == "unclear" or not (self.outcome == "answered" or self.fallback):
            return None
        return self.cell == "C" or self.fallback == "correct" or self.further_columns


_OUTCOME = TypeAdapter(Outcome)


class OutcomeLog:
    """Opening it drops a line that a kill cut short, and the rows that crashed or timed out, to be tried again."""

    def __init__(self, path: Path) -> None:
        self._kept: dict[str, int] = defaultdict(int)  # a bit for each caller
        partial = path.with_suffix(".partial")
        with partial.open("wb") as self._file:
            for outcome in read_outcomes(path):
                if outcome.outcome not in ERROR_OUTCOMES:
                    self._kept[outcome.question_id] |= 1 << outcome.caller
                    self._file.write(_OUTCOME.dump_json(outcome) + b"\n")
        self._file = partial.replace(path).open("ab")

    def holds(self, question_id: str, caller: int) -> bool:
        """Whether an earlier run left this row."""
        return bool(self._kept.get(question_id, 0) >> caller & 1)

    def append(self, outcome: Outcome) -> None:
        self._file.write(_OUTCOME.dump_json(outcome) + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()


def by_question(outcomes: Iterable[Outcome]) -> dict[str, list[Outcome]]:
    rows = defaultdict(list)
    for outcome in outcomes:
        rows[outcome.question_id].append(outcome)
    return rows


def timr(outcomes: Sequence[Outcome]) -> float:
    """The share of turns that broke the harness's interface."""
    return sum(row.usage.malformed for row in outcomes) / max(1, sum(row.usage.turns for row in outcomes))


def read_outcomes(path: Path) -> Iterator[Outcome]:
    if path.exists():
        with path.open("rb") as lines:
            for line in lines:
                with suppress(ValidationError):
                    yield _OUTCOME.validate_json(line)
