"""The admin client of a running service."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from assistant.cli.admin.client import AdminClient
from assistant.client import Client
from assistant.v1.admin_pb2_grpc import AdminServiceStub
from assistant.v1.policy_pb2_grpc import PolicyServiceStub


@contextmanager
def remote_client(config: Path, server: str, token: str | None) -> Iterator[AdminClient]:
    with Client(server, token=token, config_folder=config.parent) as client, client.errors():
        stubs = PolicyServiceStub(client.channel), AdminServiceStub(client.channel)
        yield AdminClient(*stubs, lambda method, request: method(request, metadata=client.metadata))
