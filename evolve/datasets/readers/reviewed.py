"""The questions whose right answer an admin has settled in the console. They are for the gate alone."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from assistant.config import Config
from assistant.harness import Turn
from assistant.state import State
from evolve.datasets.dataset import REVIEWED
from evolve.datasets.records import SourceRecord
from evolve.datasets.source import SourceQuestion


def reviewed_questions(database: str, config: Config) -> Iterator[SourceQuestion]:
    """Not those that a test has used, so that no new archive tests on them again."""
    with State(config.state) as state:
        questions = state.review.of(database)
    usable = (question for question in questions if question.is_settled and question.gate != "spent")
    for index, question in enumerate(usable):
        yield SourceQuestion(
            SourceRecord(Path(REVIEWED), index, index + 1, {}),
            database,
            question.question,
            question.marks[-1].sql,
            now=datetime.fromisoformat(question.now),
            split="gate",
            roles=question.roles,
            attributes=question.attributes,
            synthetic=question.source == "generated",
            turns=tuple(Turn(**turn) for turn in question.turns),
            expect="unanswerable" if question.verdict == "unanswerable" else None,
        )
