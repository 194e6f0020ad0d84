import gc
from pathlib import Path

import pytest

from assistant.models import Message
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.public import read_spider
from evolve.training.rows import TrainingRow, TrainingSet
from tests.assistant.models.conftest import (
    llama_dir,  # noqa: F401
    smollm2_dir,  # noqa: F401
    tiny,  # noqa: F401
)
from tests.evolve.shop import ROLES, make_spider


@pytest.fixture(autouse=True)
def _spare_the_collector():
    """Every training run collects garbage, and searching PyTorch's own objects would take a quarter of its time."""
    gc.freeze()
    yield
    gc.unfreeze()


@pytest.fixture(scope="session")
def hybrid_dir(tiny, tmp_path_factory) -> Path:  # noqa: F811
    """The tiny Qwen3.5, cut to one layer of each kind."""
    folder = tiny.save_qwen3_5(tmp_path_factory.mktemp("hybrid"))
    model = tiny.Qwen3_5ForConditionalGeneration.from_pretrained(folder)
    text = model.config.text_config
    del model.model.language_model.layers[:-2]
    text.layer_types, text.num_hidden_layers = text.layer_types[-2:], 2
    model.save_pretrained(folder)
    return folder


@pytest.fixture
async def school(tmp_path: Path):
    """The shop's four questions, on one database to learn from and on another that is held out."""
    source = read_spider(make_spider(tmp_path / "source", train_databases=("north", "south")))
    splits = {"north": "learn", "south": "select", "shop": "test"}
    return await build_dataset(source, tmp_path / "school", roles=dict.fromkeys(splits, ROLES), splits=splits)


@pytest.fixture(scope="session")
def data() -> TrainingSet:
    rows = tuple(
        TrainingRow(
            (Message("system", f"{table}(id, name)"), Message("user", f"{column} {'of all ' * index}{table}?")),
            "SELECT",
            f" {column} FROM {table}" + " LIMIT 1" * index,
            f"{table}.{column}",
            "gold",
        )
        for table in ("staff", "departments")
        for index, column in enumerate(("id", "name", "*", "COUNT(*)"))
    )
    return TrainingSet(rows, "dataset", "harness", public=True)
