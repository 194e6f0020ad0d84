"""What a training run is given, and what it reports after each step."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel

from assistant.checkpoint import Checkpoint
from evolve.training.recipe import Recipe
from evolve.training.rows import TrainingRow, TrainingSet


class TrainingJob(BaseModel):
    """The arguments of `train`."""

    data: TrainingSet
    start: Checkpoint
    out: Path
    recipe: Recipe
    held_out: tuple[TrainingRow, ...]
    minutes_left: float | None = None


@dataclass(frozen=True)
class TrainingStep:
    number: int
    loss: float
    share: float
    """How much of the run is done, from 0 to 1."""
    seconds: float
