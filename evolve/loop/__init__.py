"""The loop of evolution. Start reading at `run.py`, which lists a round's steps."""

from evolve.loop.context import Plan
from evolve.loop.run import RunResult, evolve

__all__ = ["Plan", "RunResult", "evolve"]
