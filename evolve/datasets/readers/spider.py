"""Spider 1.0: train_spider.json and dev.json beside database/NAME/NAME.sqlite."""

from pathlib import Path

from assistant.errors import SetupError
from evolve.datasets.records import read_records
from evolve.datasets.source import DatasetSource, SourceQuestion, find_databases

_SPLIT_OF_FILE = {"train_spider.json": "", "dev.json": "test"}


def read_spider(folder: Path, databases: Path | None = None) -> DatasetSource:
    entries = [
        SourceQuestion(record, record.text("db_id"), record.text("question"), record.text("query"), split=split)
        for name, split in _SPLIT_OF_FILE.items()
        if (folder / name).is_file()
        for record in read_records(folder / name, {"db_id": (), "question": (), "query": ()}, {})
    ]
    if not entries:
        raise SetupError(f"{folder} has neither dev.json nor train_spider.json. Give --from Spider's folder.")
    return DatasetSource("spider", entries, find_databases(entries, [databases or folder / "database"]))
