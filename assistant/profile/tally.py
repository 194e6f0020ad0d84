"""Turns the cells of one column into its profile. The order in which they come makes no difference."""

import json
import math
import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from datetime import date, time
from decimal import Decimal
from heapq import nsmallest
from typing import Any, TypeVar

from assistant.profile.types import ColumnProfile, Scalar

LABEL_CHARS = 100
"""A longer text is prose, and is not kept."""

_LISTED_TEXTS, _LISTED_NUMBERS, _EXAMPLES, _JSON_KEYS, _JSON_DEPTH = 300, 20, 3, 40, 3
_NEARLY_ALL = 0.95
_EXAMINED = 2000  # texts that a format is told from, and documents that keys are taken from
_FORMATS = {
    "YYYY-MM-DD": r"\d{4}-\d\d-\d\d",
    "YYYY-MM-DD HH:MM:SS": r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d\S*",
    "YYYY-MM-DDTHH:MM:SS": r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\S*",
    "uuid": r"[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "hash": r"(?=.*\d)[\w+/=$.]{32,}",
    "email": r"[^@\s]+@[^@\s]+\.\w+",
    "url": r"https?://\S+",
}
_NEVER_ASKED_FOR = ("uuid", "hash")
_SHAPE = str.maketrans("0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz", "9" * 10 + "A" * 26 + "a" * 26)
_KINDS: dict[type, str] = {str: "text", bool: "boolean", int: "number", float: "number", Decimal: "number"}

T = TypeVar("T")


def summarize(cells: Counter[Any], *, complete: bool) -> tuple[ColumnProfile, list[str]]:
    """From how often each cell occurs. Also gives the texts by which a question should find the column."""
    rows, nulls = cells.total(), cells.pop(None, 0)
    if not cells:
        return ColumnProfile("empty", complete, float(rows > 0), digest="null" * complete), []
    checksum = sum(zlib.crc32(ascii(entry).encode()) for entry in cells.items()) if complete else 0
    column = ColumnProfile(
        "other",
        complete,
        null_share=nulls / rows,
        distinct=len(cells),
        unique=len(cells) == rows - nulls,
        digest=f"{nulls}:{checksum:x}" * complete,
    )
    # SQLite lets a column hold values of several types. The most frequent one counts.
    kinds = {
        kind: _KINDS.get(kind, "time" if issubclass(kind, date | time) else "other") for kind in set(map(type, cells))
    }
    groups: dict[str, Counter[Any]] = {kind: Counter() for kind in sorted(kinds.values())}
    for cell, count in cells.items():
        groups[kinds[type(cell)]][cell] = count
    kind, cells = max(groups.items(), key=lambda group: group[1].total())
    match kind:
        case "text":
            return _texts(column, cells)
        case "number":
            return _numbers(column, cells), []
        case "boolean":
            return replace(column, kind="boolean", values=_most_frequent(cells, 2)), []
        case "time":
            return replace(column, kind="time", range=(str(min(cells)), str(max(cells)))), []
    return column, []


def _numbers(column: ColumnProfile, cells: Counter[Any]) -> ColumnProfile:
    finite = Counter({cell: count for cell, count in cells.items() if math.isfinite(cell)})
    is_list = len(finite) <= _LISTED_NUMBERS and not column.unique
    return replace(
        column,
        kind="number",
        range=(_plain(min(finite)), _plain(max(finite))) if finite else None,
        values=tuple(map(_plain, _most_frequent(finite, _LISTED_NUMBERS))) if is_list else (),
    )


def _plain(number: int | float | Decimal) -> Scalar:
    return int(number) if number == int(number) and abs(int(number)) < 2**63 else float(number)


def _texts(column: ColumnProfile, cells: Counter[str]) -> tuple[ColumnProfile, list[str]]:
    # Spread over the whole column by their checksums, where the first in the alphabet would all look alike.
    examined = nsmallest(_EXAMINED, filter(None, cells), key=lambda text: (zlib.crc32(ascii(text).encode()), text))
    if 2 * sum(text.startswith(("{", "[")) for text in examined) > len(examined):
        documents = [(document, cells[text]) for text in examined if (document := _parsed(text)) is not None]
        if documents:
            return _documents(column, documents)
    form = _format(examined)
    if form.startswith("YYYY"):
        times = [text for text in cells if re.fullmatch(_FORMATS[form], text) and len(text) <= LABEL_CHARS]
        return replace(column, kind="time", format=form, range=(min(times), max(times)) if times else None), []
    labels = Counter({text: count for text, count in cells.items() if _is_label(text)})
    if form in _NEVER_ASKED_FOR:
        labels.clear()
    column = replace(column, kind="text", format=form)
    if len(labels) == len(cells) <= _LISTED_TEXTS:
        return replace(column, values=_most_frequent(labels, _LISTED_TEXTS)), list(labels)
    return replace(column, examples=_most_frequent(labels, _EXAMPLES)), list(labels)


def _is_label(text: str) -> bool:
    return len(text) <= LABEL_CHARS and not re.search("[\0\n\r\ud800-\udfff]", text)


def _format(texts: list[str]) -> str:
    if not texts:
        return ""
    enough = _NEARLY_ALL * len(texts)
    for name, pattern in _FORMATS.items():
        if sum(re.fullmatch(pattern, text) is not None for text in texts) >= enough:
            return name
    [(shape, count)] = Counter(text.translate(_SHAPE) for text in texts).most_common(1)
    return shape if count >= enough and len(texts) > 2 and "9" in shape and _is_label(shape) else ""


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):  # also a document that was cut short
        return None


def _documents(column: ColumnProfile, documents: list[tuple[Any, int]]) -> tuple[ColumnProfile, list[str]]:
    keys: Counter[str] = Counter()
    elements: Counter[str] = Counter()
    for document, count in documents:
        keys.update(dict.fromkeys(filter(_is_label, _paths(document, _JSON_DEPTH)), count))
        if isinstance(document, list):
            elements.update({item: count for item in document if isinstance(item, str) and _is_label(item)})
    column = replace(
        column,
        kind="array" if all(isinstance(document, list) for document, _ in documents) and not keys else "json",
        json_keys=_most_frequent(keys, _JSON_KEYS),
        elements=_most_frequent(elements, _LISTED_TEXTS) if len(elements) <= _LISTED_TEXTS else (),
    )
    return column, list(elements)


def _paths(document: Any, depth: int, path: str = "") -> Iterator[str]:
    if depth and isinstance(document, list):
        for item in document:
            yield from _paths(item, depth - 1, f"{path}[]")
    elif depth and isinstance(document, dict):
        for key, item in document.items():
            inner = f"{path}.{key}" if path else key
            yield from list(_paths(item, depth - 1, inner)) or [inner]


def _most_frequent(cells: Counter[T], most: int) -> tuple[T, ...]:
    return tuple(nsmallest(most, cells, key=lambda cell: (-cells[cell], cell)))


def countable(cells: Iterable[Any]) -> Iterable[Any]:
    """Arrays and structs as JSON, as other engines store them."""
    return (json.dumps(cell, default=str) if isinstance(cell, list | dict) else cell for cell in cells)
