"""Text, in whichever encoding and with whichever newlines it was saved."""

import codecs
from pathlib import Path

from policy.errors import PolicyError, error_at

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def read_text(path: Path | str) -> str:
    try:
        return decode(Path(path).read_bytes(), str(path))
    except OSError as error:
        raise PolicyError(f"cannot read {path}: {error.strerror}. Check the path.") from None


def decode(data: bytes, source: str = "the file") -> str:
    """UTF-8, UTF-16 or UTF-32 as text, with no byte-order mark and with plain newlines."""
    encoding = next((name for mark, name in _MARKS if data.startswith(mark)), None)
    if encoding is None:
        encoding = "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8"
    try:
        return clean(data.decode(encoding))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise error_at(source, line, f"this is not {encoding.upper()} text. Save the file as UTF-8.") from None


def clean(text: str) -> str:
    """Text without its byte-order mark, and with plain newlines."""
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
