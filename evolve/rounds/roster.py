"""Which editors a run has. It is settled before any long work."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import get_args

from assistant import sandbox
from assistant.config import Config
from assistant.databases.urls import dialect_of, file_of
from assistant.evolve_settings import EditorName, EvolveSettings
from evolve.archive import Archive
from evolve.datasets import Dataset
from evolve.editors.agent import check_agent


def roster(
    settings: EvolveSettings, archive: Archive, dataset: Dataset, config: Config | None, say: Callable[[str], None]
) -> set[str]:
    """The names of those that may work. Raises SetupError if one that the settings ask for cannot."""
    names = set(settings.editors or get_args(EditorName))
    if settings.mode.edits and "code" in names and (settings.agent or settings.editor):
        try:
            sandbox.require()
        except sandbox.NoSandbox as reason:
            if settings.agent or settings.editors:
                raise
            say(f"warning: the code editor is left out. {reason}")
            return names - {"code"}
    if settings.agent and "code" in names:
        check_agent(settings.agent, [archive.folder, settings.folder, *filter(None, _private(dataset, config))])
    return names


def _private(dataset: Dataset, config: Config | None) -> Iterator[Path | None]:
    """Where gold answers, stored values, policies and passwords lie."""
    yield from (dataset.folder, dataset.manifest.config, *(one.file for one in dataset.manifest.databases.values()))
    if config:
        databases = config.databases.values()
        yield from config.secret_files
        yield from (path for one in databases for path in (one.policy, one.notes))
        urls = (config.state, *(one.url for one in databases))
        yield from (file_of(url) for url in urls if dialect_of(url) in ("sqlite", "duckdb"))
