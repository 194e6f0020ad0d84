"""The gate decides what is released. No candidate can reach it, and no editor sees its questions."""

from evolve.gate.gate import Gate
from evolve.gate.ledger import Ledger
from evolve.gate.reviews import ReviewStatus
from evolve.gate.statistics import EvalSet, RowResults

__all__ = ["EvalSet", "Gate", "Ledger", "ReviewStatus", "RowResults"]
