"""All that differs between two releases."""

import json
from dataclasses import dataclass

from assistant.state.artifacts import ReleaseManifest, diff_lines

_CONTEXT_LINES = 3
# By how a file's path starts.
_PARTS = {"harness.yaml": "settings", "playbook.yaml": "lessons and examples", "prompts/": "prompt", "skills/": "skill"}


@dataclass(frozen=True)
class PartChange:
    part: str
    path: str
    """Within the harness's folder. Empty for the model."""
    diff: str


def difference(old: ReleaseManifest, new: ReleaseManifest) -> list[PartChange]:
    compared: list[tuple[str, str, str | None, str | None]] = [("model and weights", "", _model(old), _model(new))]
    for path in sorted(old.files.keys() | new.files.keys()):
        part = next((part for start, part in _PARTS.items() if path.startswith(start)), "file")
        texts = old.files.get(path), new.files.get(path)
        # A default that one file spells out would hide the real changes. Without any, the text is all that differs.
        if part == "settings" and texts[0] != texts[1] and (settings := _settings(old)) != _settings(new):
            texts = settings, _settings(new)
        compared.append((part, path, *texts))
    return [
        PartChange(part, path, "\n".join(diff_lines(path, before, after, _CONTEXT_LINES)[2:]))
        for part, path, before, after in compared
        if before != after
    ]


def _settings(manifest: ReleaseManifest) -> str:
    """A line for each setting in effect, defaults included."""
    from assistant.harness import Harness

    stages = Harness(manifest.files).stages.model_dump(mode="json")
    return "\n".join(
        f"{stage}{name}: {json.dumps(value, ensure_ascii=False)}"
        for stage, settings in stages.items()
        for name, value in [
            ("", settings is not None),
            *((f".{key}", value) for key, value in (settings or {}).items()),
        ]
    )


def _model(manifest: ReleaseManifest) -> str:
    return (
        f"model: {manifest.base}\n"
        f"revision: {manifest.base_revision or 'not pinned'}\n"
        f"adapter: {'LoRA' if manifest.has_adapter else 'none'}\n"
        f"checkpoint: {manifest.checkpoint}"
    )
