"""What the gate must know of the questions that admins review, besides their cases."""

from dataclasses import dataclass

from evolve.archive.records import Pair


@dataclass(frozen=True)
class ReviewStatus:
    beyond_cases: int = 0
    """Reviewed questions that count and are no cases, as both pairs are wrong; less the generated ones too many."""
    obstacle: str = ""
    """Why a test now would be unfair to one of the pairs."""


async def no_reviews(challenger: Pair, incumbent: Pair) -> ReviewStatus:
    return ReviewStatus()
