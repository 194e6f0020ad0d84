import pytest

from evolve.loop import publisher
from tests.evolve.loop.sums import Sums


@pytest.fixture
def sums(tmp_path, monkeypatch) -> Sums:
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return Sums(tmp_path, monkeypatch)


@pytest.fixture
def undrawn(monkeypatch):
    """Drawing the report takes longer than a small round."""
    monkeypatch.setattr(publisher, "page", lambda archive: "")
