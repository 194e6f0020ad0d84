from pathlib import Path

import pytest

from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from tests.evolve.shop import ROLES, make_spider


@pytest.fixture(autouse=True)
def _away_from_any_configuration(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)


@pytest.fixture
async def shop(tmp_path: Path) -> Dataset:
    """Four test questions for two roles. The clerk should be refused the last two."""
    return await build_dataset(read_spider(make_spider(tmp_path / "spider")), tmp_path / "shop", roles={"shop": ROLES})
