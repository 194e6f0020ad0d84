"""The harness: the stages that turn a question into SQL that the guard allows, or into a refusal."""

from assistant.harness.definition import Harness
from assistant.harness.notes import Example, Notes
from assistant.harness.pipeline import answer
from assistant.harness.toolbox import Toolbox
from assistant.harness.types import SKILL_FAULT, Answer, Question, Step, Turn, Usage

__all__ = [
    "SKILL_FAULT",
    "Answer",
    "Example",
    "Harness",
    "Notes",
    "Question",
    "Step",
    "Toolbox",
    "Turn",
    "Usage",
    "answer",
]
