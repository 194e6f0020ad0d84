"""Fetching a model from the hub, once."""

import re
import sys
from collections.abc import Callable
from pathlib import Path

from assistant.errors import SetupError

_FILES = ["*.safetensors", "*.json", "*.jinja", "merges.txt", "tokenizer.model"]


class DownloadRefused(SetupError):
    """The hub cannot be reached, or will not give this model."""


def download(name: str, revision: str | None = None) -> Path:
    """The folder that holds the model. A model that is already here costs no network call."""
    return _fetch(name, revision, _FILES, _is_whole)


def download_config(name: str, revision: str | None = None) -> Path:
    """A folder that holds at least the model's config.json."""
    return _fetch(name, revision, ["config.json"], lambda folder: (folder / "config.json").exists())


def _fetch(name: str, revision: str | None, files: list[str], suffices: Callable[[Path], bool]) -> Path:
    if Path(name).is_dir():
        return Path(name)
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError

    def snapshot(*, offline: bool) -> Path:
        return Path(
            snapshot_download(
                name, revision=revision, allow_patterns=files, ignore_patterns="*/*", local_files_only=offline
            )
        )

    try:
        if suffices(folder := snapshot(offline=True)):
            return folder
    except HFValidationError:
        raise SetupError(f"The model {name} is neither a folder nor a hub name. Check `model.name`.") from None
    except OSError:
        pass
    print(f"Downloading {name} ...", file=sys.stderr)
    try:
        return snapshot(offline=False)
    # The hub's client lets the errors of its HTTP and storage libraries through, and they share no base class.
    except Exception as error:
        cause = re.split(r"\n| for url", str(error.__cause__ or error).strip())[0].rstrip(".")  # a URL may hold a login
        raise DownloadRefused(
            f"Cannot download {name}: {cause or 'no answer'}. Check the name and the network, "
            "set HF_TOKEN for a gated model, or set `model.name` to a folder that holds it."
        ) from None


def _is_whole(folder: Path) -> bool:
    """An interrupted download leaves a snapshot with only some of its files."""
    weights = list(folder.glob("*.safetensors"))
    if not weights or not all((folder / file).exists() for file in ("config.json", "tokenizer_config.json")):
        return False
    _, sharded, shards = weights[0].stem.rpartition("-of-")
    return (folder / "tokenizer.json").exists() and (not sharded or len(weights) == int(shards))
