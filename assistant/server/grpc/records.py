"""The store's records as messages, a page at a time."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol, TypeVar

from google.protobuf.message import Message

from assistant.errors import BadRequest
from assistant.state.tables import to_json

PAGE_SIZE = 100
MAX_PAGE_SIZE = 1000
MAX_PAGE_BYTES = 3 << 20  # gRPC clients refuse a message of over 4 MiB unless told otherwise.

M = TypeVar("M", bound=Message)


class PageRequest(Protocol):
    page_size: int
    page_token: str


def fill(kind: type[M], values: Mapping[str, Any]) -> M:
    """A message with those of the values that it has a field for."""
    fields = {}
    for name in kind.DESCRIPTOR.fields_by_name:
        if name.endswith("_json"):
            fields[name] = to_json(values[name.removesuffix("_json")])
        elif name in values:
            fields[name] = _sendable(values[name])
    return kind(**fields)


async def page(
    request: PageRequest,
    fetch: Callable[..., Awaitable[Sequence[Any]]],
    convert: Callable[[Any], M],
    key: str,
) -> tuple[list[M], str]:
    """One page and the next one's token. That is the last record's key, so new records never shift the pages."""
    token = request.page_token or "0"
    if not (token.isascii() and token.isdigit() and len(token) < 19):
        raise BadRequest("`page_token` must be empty, or the `next_page_token` of the page before.")
    size = min(request.page_size or PAGE_SIZE, MAX_PAGE_SIZE)
    records = await fetch(limit=size + 1, before=int(token))
    messages: list[M] = []
    room = MAX_PAGE_BYTES
    for record in records:
        message = convert(record)
        room -= message.ByteSize()
        if len(messages) == size or (messages and room < 0):
            return messages, str(getattr(messages[-1], key))
        messages.append(message)
    return messages, ""


def _sendable(value: Any) -> Any:
    """The store keeps lone surrogates, which protobuf cannot carry."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {key: _sendable(item) for key, item in value.items()}
    return [_sendable(item) for item in value] if isinstance(value, list | tuple) else value
