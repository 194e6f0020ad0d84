"""Scores a harness and a model on a data set, through the code that serves."""

from evolve.scoring.outcomes import Outcome
from evolve.scoring.replay import Replay
from evolve.scoring.scorer import Scorer, ScoringRun
from evolve.scoring.summary import Summary, summarize

__all__ = ["Outcome", "Replay", "Scorer", "ScoringRun", "Summary", "summarize"]
