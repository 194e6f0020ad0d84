"""Remembers, beside a policy file, the etag of the last revision whose text it held. Later edits are based on that.

A file whose record is missing or unreadable has no known base, and is checked against every revision.
"""

import json
from contextlib import suppress
from pathlib import Path

VERSION = 1


def base_etag(file: Path) -> str:
    with suppress(OSError, ValueError):
        match json.loads(_record(file).read_bytes()):
            case {"version": version, "etag": str(etag)} if version == VERSION:
                return etag
    return ""


def remember_base(file: Path, etag: str) -> None:
    with suppress(OSError):  # The folder may be read-only.
        if file.resolve().is_file() and base_etag(file) != etag:
            record = _record(file)
            record.parent.mkdir(exist_ok=True)
            record.write_text(json.dumps({"version": VERSION, "etag": etag}))


def _record(file: Path) -> Path:
    file = file.resolve()
    return file.parent / ".rolesql" / f"base-{file.name}.json"
