"""How far a run has come."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Step:
    number: int
    loss: float
    share: float
    """How much of the run is done, from 0 to 1."""
    seconds: float
