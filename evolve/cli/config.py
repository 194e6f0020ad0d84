"""The configuration, which a public data set can do without."""

from pathlib import Path
from typing import TYPE_CHECKING

from assistant.cli.options import DEFAULT_CONFIG

if TYPE_CHECKING:
    from assistant.config import Config


def find_config(path: Path | None) -> "Config | None":
    """The one that is named, or else the working folder's if it has one."""
    from assistant.config import load_config

    return load_config(path or DEFAULT_CONFIG) if path or DEFAULT_CONFIG.exists() else None
