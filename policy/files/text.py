"""Reads text that was saved as UTF-8, or as UTF-16 with a byte-order mark, as Windows tools write it."""

import codecs
from pathlib import Path

from policy.errors import PolicyError, error_at


def read_text(path: Path | str) -> str:
    try:
        return decode(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise PolicyError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def decode(data: bytes, source: str = "the file") -> str:
    """Text with no byte-order mark and with plain newlines."""
    encoding = "utf-16" if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        text = clean(data.decode(encoding))
        if "\0" not in text[:2]:  # UTF-32 and unmarked UTF-16 can decode without an error, full of NULs
            return text
        line = 1
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
    raise error_at(source, line, "this is neither UTF-8 nor UTF-16 with a byte-order mark. Save the file as UTF-8.")


def clean(text: str) -> str:
    """Text without its byte-order mark, and with plain newlines."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
