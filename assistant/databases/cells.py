"""The values in a result."""

import base64
import json
import math
from datetime import date, time
from decimal import Decimal
from typing import Any


def json_cell(value: Any) -> Any:
    """A cell as strict JSON with nothing rounded: integers exact, decimals as strings, bytes in base64."""
    match value:
        case None | bool() | int() | str():
            return value
        case float():
            return value if math.isfinite(value) else str(Decimal(value))
        case Decimal():
            return format(value, "f")
        case bytes() | bytearray() | memoryview():
            return base64.b64encode(value).decode()
        case date() | time():
            return value.isoformat()
        case list() | tuple():
            return [json_cell(item) for item in value]
        case dict():
            return {str(json_cell(key)): json_cell(item) for key, item in value.items()}
    return str(value)


def cell_size(value: Any) -> int:
    """About how many bytes a cell takes in a gRPC reply, where most types travel as text."""
    match value:
        case str():
            return 8 + (len(value) if value.isascii() else len(value.encode(errors="replace")))
        case None | int() | float():
            return 12
        case bytes():
            return 8 + len(value)
        case list() | tuple() | dict():
            return 8 + len(json.dumps(json_cell(value)))
    return cell_size(json_cell(value))
