"""A checkpoint's folder: its weights, and the record of where they came from. It is written once."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, Literal

from filelock import FileLock, Timeout
from pydantic import AwareDatetime, BaseModel, Field

from assistant.checkpoint import ADAPTER_CONFIG, Checkpoint
from assistant.errors import Conflict, SetupError
from policy.files import read_text

LINEAGE = "lineage.json"
_VERSION = 1
_LIBRARIES = ("rolesql", "torch", "transformers", "peft")


class TrainingData(BaseModel):
    dataset: str
    """The data set's id."""
    public: bool
    rows: dict[str, int]
    """How many there were, by source."""
    left_out: dict[str, int]
    digest: str


class TrainingProgress(BaseModel):
    steps: int
    epochs: float
    seconds: float
    device: str
    processes: int
    held_out_before: float | None
    held_out_after: float | None
    losses: list[float]
    """Of each step."""


class Lineage(BaseModel):
    version: int = _VERSION
    id: str = ""
    """The checkpoint's id, which is a hash of its weights."""
    made_by: Literal["train", "merge"]
    made_at: AwareDatetime = Field(default_factory=lambda: datetime.now(UTC).replace(microsecond=0))
    kind: Literal["adapter", "full"]
    base: str
    revision: str | None
    parents: list[str]
    """The ids of the checkpoints that it was trained or merged from."""
    harness: str | None = None
    data: TrainingData | None = None
    settings: dict[str, Any]
    progress: TrainingProgress | None = None
    libraries: dict[str, str] = Field(default_factory=lambda: {name: version(name) for name in _LIBRARIES})

    def checkpoint(self, folder: Path) -> Checkpoint:
        folder = folder.absolute()
        return Checkpoint(self.base, self.revision, folder) if self.kind == "adapter" else Checkpoint(str(folder))


def read_lineage(folder: Path) -> Lineage:
    path = folder / LINEAGE
    if not path.is_file():
        raise SetupError(f"{folder} has no {LINEAGE}. Name a folder made by `rolesql train` or `rolesql merge`.")
    try:
        data = json.loads(read_text(path))
        if data["version"] > _VERSION:
            raise SetupError(f"{path} has format {data['version']}, and this rolesql reads {_VERSION}. Upgrade it.")
        return Lineage.model_validate(data)
    except (ValueError, KeyError, TypeError):
        raise SetupError(f"{path} is damaged. Restore it, or make the checkpoint again.") from None


def load_checkpoint(where: str | Path) -> Checkpoint:
    """The checkpoint that a folder or a hub name stands for. A folder with a lineage must still match it."""
    folder = Path(where)
    if not folder.is_dir() and (folder.exists() or str(where).startswith((".", "/", "~"))):
        raise SetupError(f"{where} is not a folder. Name a checkpoint's folder, or a model on the hub.")
    if (folder / LINEAGE).is_file():
        lineage = read_lineage(folder)
        if (checkpoint := lineage.checkpoint(folder)).id != lineage.id:
            raise SetupError(f"{folder} or its base has changed since it was made. Restore it, or make it again.")
        return checkpoint
    if (folder / ADAPTER_CONFIG).is_file():
        try:
            config = json.loads(read_text(folder / ADAPTER_CONFIG))
            return Checkpoint(config["base_model_name_or_path"].strip(), config.get("revision"), folder.absolute())
        except (ValueError, KeyError, TypeError, AttributeError):
            raise SetupError(f"{folder / ADAPTER_CONFIG} does not name its base_model_name_or_path.") from None
    return Checkpoint(str(folder.absolute()) if folder.is_dir() else str(where))


def root_of(model: Checkpoint) -> Checkpoint:
    """The base from which a fully tuned model descends. Any other model is its own."""
    if not Path(model.base, LINEAGE).is_file():
        return model
    lineage = read_lineage(Path(model.base))
    return Checkpoint(lineage.base, lineage.revision)


def staging_folder(out: Path) -> Path:
    """Where `out` is made: beside it, so that finishing is one rename. Refuses an `out` that cannot be made."""
    out = out.resolve()
    try:
        if out.exists() and (out.is_file() or any(out.iterdir())):
            raise SetupError(f"{out} is already there, and a checkpoint never changes. Give --out a new folder.")
        out.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out.parent).close()
    except OSError as error:
        raise SetupError(f"cannot write {out}: {error.strerror}. Give another --out.") from None
    return out.with_name(f"{out.name}.partial")


@contextmanager
def working_on(out: Path) -> Iterator[Path]:
    """The staging folder, for one run at a time. It is removed once `out` is finished, and else stays to be resumed."""
    staging = staging_folder(out)
    try:
        staging.mkdir(mode=0o700, exist_ok=True)
        with FileLock(staging / "lock", timeout=0):
            yield staging
    except Timeout:
        raise Conflict(f"Another run is making {out}. Wait for it, or give another --out.") from None
    except OSError as error:
        if error.errno is None:
            raise  # not the disk's: a caller's time-out, say
        raise SetupError(f"cannot make {out}: {error}. Fix that, and run the command again.") from None
    shutil.rmtree(staging)


def finalize(weights: Path, out: Path, lineage: Lineage) -> Checkpoint:
    """Turn a staged folder of weights into the checkpoint `out`."""
    lineage = lineage.model_copy(update={"id": lineage.checkpoint(weights).id})
    (weights / LINEAGE).write_text(lineage.model_dump_json(indent=1) + "\n", "utf-8")
    readable = weights.stat().st_mode & 0o444  # as the umask allows: safetensors writes for its owner alone
    for file in weights.iterdir():
        file.chmod(readable)
    weights.replace(out.resolve())
    return lineage.checkpoint(out)
