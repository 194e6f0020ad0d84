"""What training learns from: each row is one model call, and the reply to learn."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from assistant.models.protocol import Message, Request

RowSource = Literal["gold", "sampled", "repair"]


@dataclass(frozen=True)
class TrainingRow:
    """The loss falls on `completion` and the end of the turn, which are all that the model writes."""

    messages: tuple[Message, ...]
    prefill: str
    completion: str
    case: str
    source: RowSource

    @property
    def request(self) -> Request:
        return Request(self.messages, self.prefill)


@dataclass(frozen=True)
class TrainingSet:
    rows: tuple[TrainingRow, ...]
    dataset: str
    harness: str
    public: bool
    left_out: Mapping[str, int] = field(default_factory=dict)
    """How many questions gave no row, by reason."""
