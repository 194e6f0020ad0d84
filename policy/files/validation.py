"""Checks a YAML document against a pydantic model."""

from collections.abc import Iterator, Sequence
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from policy.errors import error_at
from policy.files.documents import YamlList, YamlMapping
from policy.nearest import suggestion

_Model = TypeVar("_Model", bound=BaseModel)


def validate(model: type[_Model], data: Any, source: str, context: dict[str, Any] | None = None) -> _Model:
    """Loaded YAML as a pydantic model. An error gives its line and the nearest key, and never quotes a value."""
    try:
        return model.model_validate({} if data is None else data, context=context)
    except ValidationError as error:
        # A misspelt key is also a missing one, and the misspelling is the better message.
        problem = min(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
    path = problem["loc"]
    place = ".".join(map(str, path))
    if problem["type"] == "extra_forbidden":
        keys = _keys_at(model, path[:-1])
        hint = suggestion(str(path[-1]), keys) or (f" The keys here are: {', '.join(keys)}." if keys else "")
        message = f"unknown key {place!r}.{hint}"
    elif problem["type"] == "missing":
        message = f"{place!r} is missing. Add it."
    elif problem["type"] in ("model_type", "dict_type"):
        message = f"{place or 'the file'} must be a mapping of keys to values."
    else:
        message = f"{place}: " * bool(place) + problem["msg"].removeprefix("Value error, ")
    raise error_at(source, _line_at(data, path), message)


def _line_at(data: Any, path: Sequence[str | int]) -> int | None:
    line = None
    for step in path:
        if isinstance(data, YamlMapping | YamlList) and step in data.lines:
            line, data = data.lines[step], data[step]  # type: ignore[index]
    return line


def _keys_at(model: type[BaseModel], path: Sequence[str | int]) -> list[str]:
    """The keys of the model at this path. Steps that are no field (a dict's key, a list's index) are passed over."""
    models = [model]
    for step in path:
        fields = [field for m in models for name, field in m.model_fields.items() if step == (field.alias or name)]
        models = [inner for field in fields for inner in _models_in(field.annotation)] or models
    return list(dict.fromkeys(field.alias or name for m in models for name, field in m.model_fields.items()))


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
