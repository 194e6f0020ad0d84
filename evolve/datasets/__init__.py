"""Questions with gold SQL, the callers who ask them, and whether each should be answered."""

from evolve.datasets.dataset import Case, Dataset, Row

__all__ = ["Case", "Dataset", "Row"]
