from tests.evolve.loop.conftest import sums, undrawn

__all__ = ["sums", "undrawn"]
