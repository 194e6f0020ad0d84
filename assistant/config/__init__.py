"""Reads `rolesql.yaml`."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt, PrivateAttr

from assistant.config.evolve import EvolveSettings
from assistant.config.fields import ConfigPath, DatabaseUrl, Section, TimeZone
from assistant.config.identity import IdentitySettings
from assistant.config.model import ModelSettings
from assistant.errors import BadRequest, NotFound, SetupError
from assistant.secret_folder import SECRETS
from policy.errors import PolicyError, error_at
from policy.files import YamlList, YamlMapping, load_yaml, read_text, validate
from policy.nearest import suggestion

_VERSION = 1
_VARIABLE = re.compile(r"\$\$\{|\$\{(?:([A-Za-z_]\w*)\})?")


class Limits(Section):
    """Each holds for one replica."""

    question_chars: PositiveInt = 4000
    turns: NonNegativeInt = 20
    question_seconds: PositiveFloat = 600  # queueing and drafting; a client's deadline can only shorten it

    query_seconds: PositiveFloat = 30
    max_rows: PositiveInt = 10_000
    max_bytes: PositiveInt = 64 * 2**20

    concurrent_questions: PositiveInt = 32
    queued_questions: NonNegativeInt = 512
    concurrent_calls_per_caller: PositiveInt = 256
    calls_per_minute_per_caller: PositiveInt | None = None

    cached_replies: NonNegativeInt = 10_000


class DatabaseSettings(Section):
    url: DatabaseUrl = Field(repr=False)
    policy: ConfigPath
    notes: ConfigPath | None = None
    time_zone: TimeZone = "UTC"


class AuditSettings(Section):
    retention_days: int | None = Field(default=None, ge=1, le=36_500)


class Config(Section):
    version: int = Field(default=_VERSION, ge=1)
    databases: dict[str, DatabaseSettings] = Field(min_length=1)
    model: ModelSettings = ModelSettings()
    state: DatabaseUrl = Field(default="sqlite:///.rolesql/state.db", validate_default=True, repr=False)
    profiles: ConfigPath = Field(default=Path(".rolesql/profiles"), validate_default=True)
    identity: IdentitySettings = IdentitySettings()
    audit: AuditSettings = AuditSettings()
    limits: Limits = Limits()
    evolve: EvolveSettings = Field(default={}, validate_default=True)  # so that its default folder is anchored

    _folder: Path = PrivateAttr()
    _file: Path | None = PrivateAttr()

    def model_post_init(self, context: Any) -> None:
        self._folder = (context or {}).get("folder") or Path.cwd()
        self._file = (context or {}).get("file")

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    @property
    def secret_files(self) -> list[Path]:
        """Where its passwords and keys may lie: the file that it was read from, and those beside it."""
        tls = self.identity.tls
        return [path for path in (self._file, self._folder / SECRETS, tls and tls.key) if path]

    def database(self, name: str | None = None) -> tuple[str, DatabaseSettings]:
        """The database of this name, or the only one."""
        known = ", ".join(self.databases)
        if not name:
            if len(self.databases) > 1:
                raise BadRequest(f"There are several databases. Name one of them: {known}.")
            [name] = self.databases
        if name not in self.databases:
            raise NotFound(
                f"There is no database {name!r}. The databases are: {known}.{suggestion(name, self.databases)}"
            )
        return name, self.databases[name]


def load_config(path: Path | str) -> Config:
    source, folder = str(path), Path(path).absolute().parent
    if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name that is too long or forbidden
        raise SetupError(f"{source} does not exist. Write one with `rolesql init URL`, or name yours with --config.")
    try:
        document = load_yaml(read_text(path), source)
        if isinstance(document, YamlMapping):
            _refuse_newer(document, source)
            _substitute(document, source, folder, set())
        return validate(Config, document, source, context={"folder": folder, "file": Path(path).absolute()})
    except PolicyError as error:
        raise SetupError(str(error)) from None


def _refuse_newer(document: YamlMapping, source: str) -> None:
    version = document.get("version")
    if isinstance(version, int) and version > _VERSION:
        message = f"version {version} is newer than this rolesql reads ({_VERSION}). Upgrade rolesql."
        raise error_at(source, document.lines["version"], message)


def _substitute(node: YamlMapping | YamlList, source: str, folder: Path, done: set[int]) -> None:
    """Fill in `${NAME}` after parsing, so that no variable can change the file's structure."""
    if id(node) in done:  # met again through a YAML alias
        return
    done.add(id(node))
    for key, value in node.items() if isinstance(node, dict) else enumerate(node):
        if isinstance(value, YamlMapping | YamlList):
            _substitute(value, source, folder, done)
        elif isinstance(value, str):
            try:
                node[key] = expand_variables(value, folder)  # type: ignore[index]
            except SetupError as error:
                raise error_at(source, node.lines[key], str(error)) from None


def expand_variables(text: str, folder: Path) -> str:
    """In a URL's login or options a value is percent-encoded, so a password may hold any character."""

    def value(reference: re.Match[str]) -> str:
        if reference[0] == "$${":
            return "${"
        if reference[1] is None:
            raise SetupError("write an environment variable as ${NAME}, and a literal ${ as $${.")
        raw = _variable(reference[1], folder)
        before, after = text[: reference.start()], text[reference.end() :]
        in_login = "://" in before and "@" in after
        in_option = re.search(r"://.*[?&]\w+=$", before)
        return quote(raw, safe="", errors="surrogateescape") if in_login or in_option else raw

    return _VARIABLE.sub(value, text)


def _variable(name: str, folder: Path) -> str:
    if name in os.environ:
        return os.environ[name]
    secret = folder / SECRETS / name
    if secret.is_file():
        return read_text(secret).removesuffix("\n")
    raise SetupError(f"the environment variable {name} is not set. Set it, or put its value in the file {secret}.")
