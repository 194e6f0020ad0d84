"""The `model` section of rolesql.yaml."""

import os
from importlib.resources import files
from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from assistant import starter
from assistant.checkpoint import Checkpoint
from assistant.config.fields import Arguments, Command, ConfigPath, Section, absolute_path

OptionalParameter = Literal["reasoning_effort", "temperature", "max_tokens", "stop", "logprobs", "seed", "n"]

_KEYS_OF_SOME_BACKENDS = {
    "url": {"vllm", "openai"},
    "api_key": {"vllm", "openai"},
    "timeout_seconds": {"vllm", "openai"},
    "unsupported": {"openai"},
    "command": {"vllm"},
    "args": {"vllm"},
    "adapter": {"embedded", "vllm"},
    "device": {"embedded"},
    "dtype": {"embedded"},
    "batch_size": {"embedded"},
}


def _anchor_model(name: str, info: ValidationInfo) -> str:
    """A folder and a hub name can look alike. It is a folder if there is one, or if no hub name begins so."""
    folder = absolute_path(name, info)
    return folder if name.startswith((".", "~")) or os.path.isdir(folder) else name  # noqa: PTH112


def _anchor_harness(name: str, info: ValidationInfo) -> str:
    built_in = (folder.name for folder in (files("assistant") / "harness" / "builtin").iterdir())
    return name if name in built_in else absolute_path(name, info)


ModelName = Annotated[str, Field(min_length=1), AfterValidator(_anchor_model)]
HarnessName = Annotated[str, Field(min_length=1), AfterValidator(_anchor_harness)]


class ModelSettings(Section):
    backend: Literal["embedded", "vllm", "openai"] = "embedded"
    url: Annotated[tuple[str, ...], Field(repr=False)] = ()  # it may hold a password
    name: Annotated[str, Field(min_length=1)] = starter.BASE
    revision: str | None = None
    adapter: ConfigPath | None = None
    harness: HarnessName | None = None

    api_key: SecretStr | None = None
    timeout_seconds: PositiveFloat = 120
    unsupported: tuple[OptionalParameter, ...] | None = None
    """What the server refuses in a request. None is the default for its address."""
    command: Command = ()
    args: Arguments = ()

    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16", "int8"] | None = None
    batch_size: PositiveInt | None = None

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.name, self.revision, self.adapter)

    @model_validator(mode="before")
    @classmethod
    def _starter_unless_named(cls, settings: Any) -> Any:
        if not isinstance(settings, dict) or "name" in settings or settings.get("backend", "embedded") != "embedded":
            return settings
        return {"revision": starter.REVISION, "adapter": starter.ADAPTER, "harness": starter.HARNESS} | settings

    @field_validator("url", mode="before")
    @classmethod
    def _one_or_a_list(cls, value: Any) -> Any:
        return (value,) if isinstance(value, str) else value

    @field_validator("url")
    @classmethod
    def _http(cls, urls: tuple[str, ...]) -> tuple[str, ...]:
        for url in urls:
            try:
                parts = urlsplit(url)
                valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
            except ValueError:  # its text may quote a part of the password
                valid = False
            if not valid:
                raise ValueError("give an http or https address, such as http://127.0.0.1:8000/v1")
        return urls

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        text = key.get_secret_value().strip() if key else ""
        if not (text.isascii() and text.isprintable()):
            raise ValueError("a key holds printable ASCII only")
        return SecretStr(text) if text else None

    @field_validator("name")
    @classmethod
    def _local_name(cls, name: str, info: ValidationInfo) -> str:
        """On somebody else's server, a name is only a name."""
        return name if info.data.get("url") else _anchor_model(name, info)

    @model_validator(mode="after")
    def _keys_suit_the_backend(self) -> Self:
        for key, backends in _KEYS_OF_SOME_BACKENDS.items():
            if self.backend not in backends and getattr(self, key) != ModelSettings.model_fields[key].default:
                raise ValueError(f"`{key}` is for backend {' or '.join(sorted(backends))}, not {self.backend}")
        if self.backend != "embedded" and "name" not in self.model_fields_set:
            raise ValueError(f"backend {self.backend} needs the `name` of the model")
        if self.backend == "openai" and not self.url:
            raise ValueError("backend openai needs the server's `url`, such as http://127.0.0.1:8000/v1")
        if self.url and (self.command or self.args):
            raise ValueError("give either `url`, of a running server, or `command` and `args`, to start one")
        return self
