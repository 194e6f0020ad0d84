"""Reads records from JSON, JSON Lines or CSV, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from assistant.errors import SetupError
from policy.files import read_text

_DELIMITERS = ",;\t|"
_MAX_TITLE_ROWS = 50

T = TypeVar("T")
Aliases = Mapping[str, Sequence[str]]
"""For each field, the other names that it goes by."""


@dataclass(frozen=True)
class SourceRecord:
    file: Path
    index: int
    line: int
    fields: dict[str, Any]

    def text(self, name: str) -> str:
        value = self.fields.get(name)
        if isinstance(value, dict | list):
            raise self.error(f"{name} must be text.")
        return "" if value is None else str(value).strip()

    def parsed(self, name: str) -> Any:
        """A field that holds JSON, as itself or, in a CSV cell, as text. None when it is empty."""
        value = self.fields.get(name)
        if not isinstance(value, str):
            return value
        try:
            return _DECODER.decode(value) if value.strip() else None
        except (ValueError, RecursionError):
            raise self.error(f"{name} is not valid JSON. Check its brackets and double quotes.") from None

    def error(self, message: str) -> SetupError:
        return SetupError(f"{self.file}, line {self.line}: {message}")


def read_records(path: Path, required: Aliases, optional: Aliases) -> list[SourceRecord]:
    """The file's records. Known fields get their own names, whatever their case or alias; others keep theirs."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".parquet"):
        raise SetupError(f"{path} is not a text file. Save it as CSV or JSON Lines.")
    text = read_text(path)
    names = {alias: name for name, aliases in {**required, **optional}.items() for alias in (name, *aliases)}
    is_json = path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r"\s*(\{|\[\s*\{)", text)
    records: list[SourceRecord] = []
    for line, pairs in _json_objects(text, path) if is_json else _csv_rows(text, path, names, set(required)):
        record = SourceRecord(path, len(records), line, {})
        for key, value in pairs:
            name = names.get(_plain(key), key)
            if name in record.fields and name in names:
                raise record.error(f"{name} is given twice, once as {key!r}. Keep one.")
            record.fields[name] = value
        records.append(record)
    if not records:
        raise SetupError(f"{path} holds no records. Each needs: {', '.join(required)}.")
    if missing := [name for name in required if not any(name in record.fields for record in records)]:
        raise SetupError(f"no record of {path} has {missing[0]!r}. Each needs: {', '.join(required)}.")
    return records


def read_json(path: Path, shape: type[T], example: str) -> T:
    try:
        return TypeAdapter(shape).validate_python(_DECODER.decode(read_text(path)))
    except (json.JSONDecodeError, _AmbiguousJson, RecursionError) as error:
        raise _json_error(path, 1, error) from None
    except ValidationError:
        raise SetupError(f"{path} must be shaped {example}.") from None


class _AmbiguousJson(ValueError):
    """JSON that parses, and has no one meaning."""


def _checked(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise _AmbiguousJson(f"the key {key!r} is there twice")
        if isinstance(value, str) and re.search("[\ud800-\udfff]", value):
            raise _AmbiguousJson(f"an escape in {key!r} is half a character")
        mapping[key] = value
    return mapping


_DECODER = json.JSONDecoder(object_pairs_hook=_checked, strict=False)


def _json_error(path: Path, line: int, error: Exception) -> SetupError:
    if isinstance(error, json.JSONDecodeError):
        line, cause = error.lineno, error.msg
    else:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
    return SetupError(f"{path}, line {line}: this is not valid JSON ({cause}). Correct or remove the record.")


def _json_objects(text: str, path: Path) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    """Objects one after another, in a list or not, on one line each or spread over several."""
    between = re.compile(r"[\s\ufeff,\[\]]*")
    position, line = 0, 1
    while (start := between.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", position, start)
        try:
            value, position = _DECODER.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise _json_error(path, line, error) from None
        if not isinstance(value, dict):
            raise SetupError(f"{path}, line {line}: a record must be a JSON object, in {{braces}}.")
        yield line, list(value.items())
        line += text.count("\n", start, position)
    if text.lstrip().startswith("[") and not text.rstrip().endswith("]"):
        raise SetupError(f"{path} ends in the middle of its list. Copy the whole file again.")


def _csv_rows(
    text: str, path: Path, names: Mapping[str, str], required: set[str]
) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    lines = io.StringIO(text).readlines()
    start, delimiter, header = _header(lines, path, names, required)
    rows = csv.reader(lines[start + 1 :], delimiter=delimiter, skipinitialspace=True, strict=True)
    line = start + 2
    try:
        for cells in rows:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise SetupError(
                    f"{path}, line {line}: more cells than the header has. Put a cell that holds {delimiter!r} in "
                    "double quotes."
                )
            if any(map(str.strip, cells)) and list(map(_plain, cells)) != list(map(_plain, header)):
                yield line, [(key, cell) for key, cell in zip(header, cells, strict=False) if key.strip()]
            line = start + 2 + rows.line_num
    except csv.Error as error:
        raise SetupError(
            f'{path}, line {line}: this is not valid CSV ({error}). Inside quotes, write " as "".'
        ) from None


def _header(lines: list[str], path: Path, names: Mapping[str, str], required: set[str]) -> tuple[int, str, list[str]]:
    """The header is the first line that names the required columns, which also settles the delimiter."""
    for number, line in enumerate(lines[:_MAX_TITLE_ROWS]):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[: csv.field_size_limit()]], delimiter=delimiter, skipinitialspace=True), [])
            if required <= {names.get(_plain(cell)) for cell in cells}:
                return number, delimiter, cells
    raise SetupError(f"{path} has no header line with the columns {' and '.join(sorted(required))}. Add one.")


def _plain(key: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", key.casefold()))
