"""What every section of `rolesql.yaml` is built from."""

import re
import shlex
from pathlib import Path
from typing import Annotated
from urllib.parse import quote
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationInfo

_RELATIVE_FILE_URL = re.compile(r"((?:sqlite|duckdb)(?:\+\w+)?:///)(?!/|[A-Za-z]:[/\\]|:memory:)(.+)", re.DOTALL)


class Section(BaseModel):
    """A part of the configuration. Its errors never repeat a value, which may be a secret."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)


def config_folder(info: ValidationInfo) -> Path:
    """Where relative paths start: the file's folder, or the working one for settings made in code."""
    return Path((info.context or {}).get("folder", ""))


def _anchor_path(path: Path, info: ValidationInfo) -> Path:
    return config_folder(info) / path.expanduser()


def _anchor_url(url: str, info: ValidationInfo) -> str:
    if relative := _RELATIVE_FILE_URL.fullmatch(url):
        return f"{relative[1]}{quote(config_folder(info).absolute().as_posix(), safe='/:')}/{relative[2]}"
    return url


def _check_time_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name!r} is not a time zone; use an IANA name such as Asia/Seoul or UTC") from None
    return name


def _split(words: object) -> object:
    return shlex.split(words) if isinstance(words, str) else words


ConfigPath = Annotated[Path, AfterValidator(_anchor_path)]
DatabaseUrl = Annotated[str, AfterValidator(_anchor_url)]
TimeZone = Annotated[str, AfterValidator(_check_time_zone)]
Words = Annotated[tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...], BeforeValidator(_split)]
"""Of a command line: a list, or one string that is split as a shell would."""
