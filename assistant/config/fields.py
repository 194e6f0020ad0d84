"""What every section of `rolesql.yaml` is built from."""

import os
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


def _config_folder(info: ValidationInfo) -> Path:
    """Where relative paths start: the file's folder, or the working one for settings made in code."""
    return Path((info.context or {}).get("folder", ""))


def absolute_path(path: str, info: ValidationInfo) -> str:
    # Unlike pathlib's, these never raise on a name that is no path.
    return os.path.abspath(_config_folder(info) / os.path.expanduser(path))  # noqa: PTH100, PTH111


def _anchor_program(words: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
    if not words or "/" not in words[0]:
        return words  # it is looked for on the PATH
    return absolute_path(words[0], info), *words[1:]


def _anchor_path(path: Path, info: ValidationInfo) -> Path:
    return _config_folder(info) / path.expanduser()


def _anchor_url(url: str, info: ValidationInfo) -> str:
    if relative := _RELATIVE_FILE_URL.fullmatch(url):
        return f"{relative[1]}{quote(_config_folder(info).absolute().as_posix(), safe='/:')}/{relative[2]}"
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
Arguments = Annotated[tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...], BeforeValidator(_split)]
"""Of a command line: a list, or one string that is split as a shell would."""
Command = Annotated[Arguments, AfterValidator(_anchor_program)]
