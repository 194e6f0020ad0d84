"""How an offered release scored against the one in service. It holds only what every role may know."""

from dataclasses import dataclass

from pydantic import TypeAdapter

from assistant.errors import SetupError

FORMAT = 1


@dataclass(frozen=True)
class ScoreChange:
    name: str
    before: float
    after: float


@dataclass(frozen=True)
class ChangedAnswer:
    """`before` and `after` say how each release did, such as "wrong" and "right"."""

    question: str
    role: str
    before: str
    after: str
    sql_before: str
    sql_after: str


@dataclass(frozen=True)
class Comparison:
    against: str
    """The id of the other release."""
    split: str
    """Of the data set. Evolution gives `select`, on which it chose the release."""
    questions: int
    synthetic: int
    """Of those questions, the ones that were made from templates."""
    scores: tuple[ScoreChange, ...]
    changed: tuple[ChangedAnswer, ...]
    """Losses first."""
    unlisted: int
    """Further changed answers: too many, or to questions that some role may not know."""
    format: int = FORMAT


def read_comparison(stored: dict[str, object]) -> Comparison:
    if stored["format"] != FORMAT:
        raise SetupError(f"A release's scores have format {stored['format']}; this rolesql reads {FORMAT}. Upgrade it.")
    return TypeAdapter(Comparison).validate_python(stored)
