"""Audit records as JSON Lines for programs, and as CSV whose cells stay text in a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, TextIO

COLUMNS = (
    *("id", "time", "request_id", "action", "caller", "database", "roles", "attributes", "question", "query"),
    *("outcome", "reason", "reads", "withheld", "rules", "revision", "release", "detail"),
)

_CELL_UNITS = 32_767  # Excel's limit, in UTF-16
_CUT = "… [cut short: JSON Lines has all of it]"

# A spreadsheet may read anything else as a formula, a number, a date or a truth value.
_PLAINLY_TEXT = re.compile(
    r"""
      (?!(?:true|false)\s*\Z)
      (?!(?:[^\W\d_]{3,12}[-/.,\s]*){1,2} \d [-/.,:\s\d]* (?:[ap]m?)? \s*\Z)   # a month in any language, and numbers
      [^\W\d_]                            # a word
    | [\[{] | \Z                          # JSON, or nothing
    | \d{4}-\d\d-\d\dT                    # an ISO time
    | (?=[0-9a-f]{12,}\Z) [0-9e]*[a-df]   # an id that is no number
    """,
    re.VERBOSE | re.IGNORECASE,
)


def write_json_lines(records: Iterable[Mapping[str, Any]], out: TextIO) -> None:
    out.writelines(json.dumps({column: record[column] for column in COLUMNS}, default=str) + "\n" for record in records)


def write_csv(records: Iterable[Mapping[str, Any]], out: TextIO) -> None:
    out.write("\ufeff")  # Without it, Excel does not read UTF-8.
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC)
    writer.writerow(COLUMNS)
    writer.writerows([_cell(record[column]) for column in COLUMNS] for record in records)


def _cell(value: Any) -> str | int:
    if isinstance(value, int):
        return value
    text = json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)
    text = "".join(c if c.isprintable() or c.isspace() else c.encode("unicode_escape").decode() for c in text)
    text = text if _PLAINLY_TEXT.match(text) else f"'{text}"
    if len(units := text.encode("utf-16-le")) <= 2 * _CELL_UNITS:
        return text
    return units[: 2 * (_CELL_UNITS - len(_CUT))].decode("utf-16-le", errors="ignore") + _CUT
