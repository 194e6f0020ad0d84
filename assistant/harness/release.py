"""A release: one harness with one checkpoint, scored, served and rolled back as a pair."""

import hashlib
from dataclasses import dataclass

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.harness import Harness


@dataclass(frozen=True)
class Release:
    harness: Harness
    checkpoint: Checkpoint

    @property
    def id(self) -> str:
        """A hash of the content: the same pair has the same id on every machine."""
        return hashlib.sha256(f"{self.harness.id}+{self.checkpoint.id}".encode()).hexdigest()[:12]


def configured_release(model: ModelSettings) -> Release:
    """The release that rolesql.yaml describes. It serves until an admin switches to another."""
    return Release(Harness.load(model.harness or "default"), Checkpoint(model.name, model.revision, model.adapter))
