"""What goes into the harness, and what comes out."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from assistant.harness.confidence.model import Signals
from policy import Verdict

Outcome = Literal["answered", "denied", "unclear", "unanswerable"]

SKILL_FAULT = "skill_fault"
"""The reason of an answer that a skill broke off. The last step of its trace says which, and how."""
NOT_IN_DATABASE = "not_in_database"
"""The reason of an answer to a question whose subject the database does not hold. Its message says what is missing."""
UNSURE = "unsure"
"""The reason of an answer that was held back, since its confidence is below the threshold."""


@dataclass(frozen=True)
class Turn:
    """An earlier question and its query. It comes from the caller, and is as untrusted as the question."""

    question: str
    query: str


@dataclass(frozen=True)
class Question:
    text: str
    now: datetime
    turns: tuple[Turn, ...] = ()
    hint: str = ""

    @property
    def said(self) -> str:
        """All that the caller has said, which is what a literal in the answer may rest on."""
        earlier = (part for turn in self.turns for part in (turn.question, turn.query))
        return "\n".join([*earlier, self.hint, self.text])


@dataclass(frozen=True)
class Step:
    """One line of a trace. It holds nothing that the caller may not know."""

    stage: str
    detail: str


@dataclass
class Usage:
    calls: int = 0
    turns: int = 0
    """Completions read. One call for several samples has several."""
    prompt_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    malformed: int = 0
    """Turns that broke the harness's interface."""
    mended: int = 0
    """Turns that strayed from it, and were understood all the same. Stored runs have it under this name."""


@dataclass(frozen=True)
class Answer:
    outcome: Outcome
    reason: str | None = None
    message: str = ""
    verdict: Verdict | None = None
    """The guard's verdict on the answer, or on the draft that it refused. Allowed only when `answered`."""
    readings: tuple[str, ...] = ()
    """When `unclear`: the queries to choose from, each of them allowed."""
    verified: str | None = None
    """The question of the verified query that this answer is."""
    blocked_share: float = 0.0
    """The share of the drafts' weight that needed something withheld."""
    fallback: Verdict | None = None
    """What the answer would be if no blocked share were too high; or, when `unsure`, what was held back."""
    trace: tuple[Step, ...] = ()
    usage: Usage = field(default_factory=Usage)
    likelihood: float | None = None
    """When `answered` or `unsure`: that of the winning draft, where the model says."""
    confidence: float | None = None
    """When `answered` or `unsure`: the estimated probability that the query is right."""
    calibrated: bool = False
    """Whether `confidence` was fitted for this model and back end."""
    signals: Signals = field(default_factory=dict)
    """What the confidence of `fallback` is computed from."""
    assumptions: tuple[str, ...] = ()
    """What the model says that it took the question to mean. Its words are as untrusted as its SQL."""
    options: tuple[str, ...] = ()
    """When `unclear`: the questions that the model says may be meant."""
