from tests.evolve.rounds.conftest import sums, undrawn

__all__ = ["sums", "undrawn"]
