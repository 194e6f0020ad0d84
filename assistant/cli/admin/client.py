"""The calls of PolicyService and AdminService, made in this process or over the network, with plain values."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import chain, islice
from pathlib import Path
from typing import Any

from assistant.cli.options import refuse_unused_token
from assistant.errors import BadRequest

Record = dict[str, Any]


class AdminClient:
    def __init__(self, send: Callable[[str, Any], Any]) -> None:
        self._send = send

    def call(self, method: str, **fields: Any) -> Record:
        return _record(self._send(method, _request(method, fields)))

    def upload(self, method: str, pieces: Iterable[Record]) -> Record:
        # The first is made here, where a fault in it reaches the user; gRPC makes the rest on a thread of its own.
        requests = (_request(method, piece) for piece in pieces)
        return _record(self._send(method, chain([next(requests)], requests)))

    def listing(self, method: str, items: str, limit: int | None, **fields: Any) -> Iterator[Record]:
        """Every page's items, up to the limit."""

        def pages(token: str = "") -> Iterator[Record]:
            while True:
                page = self.call(method, page_size=min(limit or 1000, 1000), page_token=token, **fields)
                yield from page[items]
                if not (token := page["next_page_token"]):
                    return

        return islice(pages(), limit)


@contextmanager
def open_admin_client(config: Path, server: str | None, token: str | None) -> Iterator[AdminClient]:
    refuse_unused_token(server, token)
    if server:
        with _over_the_network(config, server, token) as send:
            yield AdminClient(send)
    else:
        from assistant.cli.admin.local import in_this_process

        with in_this_process(config) as send:
            yield AdminClient(send)


@contextmanager
def _over_the_network(config: Path, server: str, token: str | None) -> Iterator[Callable[[str, Any], Any]]:
    from assistant.client import Client
    from assistant.v1.admin_pb2_grpc import AdminServiceStub
    from assistant.v1.policy_pb2_grpc import PolicyServiceStub

    with Client(server, token=token, config_folder=config.parent) as client:
        methods = vars(PolicyServiceStub(client.channel)) | vars(AdminServiceStub(client.channel))

        def send(method: str, request: Any) -> Any:
            with client.errors():
                return methods[method](request, metadata=client.metadata)

        yield send


def _request(method: str, fields: Record) -> Any:
    from assistant.v1 import admin_pb2, policy_pb2

    kind = (vars(policy_pb2) | vars(admin_pb2))[f"{method}Request"]
    try:
        return kind(**fields)
    except UnicodeError:
        raise BadRequest("An argument holds bytes that are not valid text. Check the terminal's encoding.") from None


def _record(message: Any) -> Record:
    """Unlike protobuf's own JSON, this keeps ids as numbers and unpacks the fields that hold JSON."""
    record = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.name.endswith("_json"):
            record[field.name.removesuffix("_json")] = json.loads(value)
        else:
            record[field.name] = None if field.has_presence and not message.HasField(field.name) else _plain(value)
    return record


def _plain(value: Any) -> Any:
    if isinstance(value, str | int):
        return value
    if hasattr(value, "DESCRIPTOR"):
        return value.ToJsonString() if value.DESCRIPTOR.name == "Timestamp" else _record(value)
    return dict(sorted(value.items())) if hasattr(value, "items") else [_plain(item) for item in value]
