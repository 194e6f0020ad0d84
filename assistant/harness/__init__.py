"""The harness: everything between a question and the guard's last word on the SQL that answers it."""

from assistant.harness.answers import SKILL_FAULT, Answer, Question, Step, Turn, Usage
from assistant.harness.definition import Harness
from assistant.harness.notes import Example, Notes
from assistant.harness.pipeline import answer
from assistant.harness.toolbox import Toolbox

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
