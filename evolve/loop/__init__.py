"""Evolution itself: runs, their rounds, and what the rounds work with."""

from evolve.loop.context import Plan
from evolve.loop.run import RunResult, evolve

__all__ = ["Plan", "RunResult", "evolve"]
