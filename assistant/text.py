"""Converts between values and plain text, for the command line, JSON and web pages."""

import json
import unicodedata
from datetime import UTC, datetime
from typing import Any

from assistant.messages import Reply

# These reorder the text around them.
_BIDI = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


def reply_object(reply: Reply) -> dict[str, Any]:
    from assistant.databases import json_cell

    return vars(reply) | {"rows": [[json_cell(cell) for cell in row] for row in reply.rows]}


def confidence_text(reply: Reply) -> str:
    """Rounded down, so that no estimate reads as certain. Empty if the reply has none."""
    if reply.confidence is None:
        return ""
    percent = int(round(reply.confidence * 100, 6))
    return f"{percent}%" if reply.calibrated else f"{percent}% (not calibrated, so only a rough guide)"


def cell_text(cell: Any) -> str:
    from assistant.databases import json_cell

    plain = json_cell(cell)
    return plain if isinstance(plain, str) else json.dumps(plain, ensure_ascii=False)


def utc_time(text: str) -> datetime:
    """From ISO 8601, taken as UTC where it has no offset. Raises ValueError or OverflowError."""
    time = datetime.fromisoformat(text)
    return time.astimezone(UTC) if time.tzinfo else time.replace(tzinfo=UTC)


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun.

    >>> counted(1, "draft"), counted(0, "draft"), counted(1200, "loss", "losses")
    ('1 draft', '0 drafts', '1,200 losses')
    """
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def printable(text: str, keep: str = "") -> str:
    """With every character that a terminal or a browser would obey written as an escape."""
    if text.isprintable():
        return text
    return "".join(
        ascii(char)[1:-1]
        if char not in keep and (unicodedata.category(char) in ("Cc", "Cs") or char in _BIDI)
        else char
        for char in text
    )


def typed_attribute(text: str) -> Any:
    """JSON where nothing is lost by it, else the text itself: `007`, `1e5`, `1.10` and `null` stay strings."""
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        return text
    if isinstance(value, str | list):
        return value
    exact = isinstance(value, int | float) and json.dumps(value) == text and text.lstrip("-") not in ("NaN", "Infinity")
    return value if exact else text


def wording(question: str) -> str:
    """Equal for questions in the same words, whatever their letter case, spacing and last punctuation mark."""
    return " ".join(unicodedata.normalize("NFKC", question).casefold().rstrip(" ?.!。").split())
