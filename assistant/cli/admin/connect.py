"""Opens the admin client. Its modules are slow to import, so they wait until a command needs them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from assistant.cli.options import refuse_unused_token
from assistant.errors import BadRequest

if TYPE_CHECKING:
    from assistant.cli.admin.client import AdminClient


@contextmanager
def connect_admin(config: Path, server: str | None, token: str | None) -> Iterator["AdminClient"]:
    refuse_unused_token(server, token)
    if server:
        opening = _remote_client(config, server, token)
    else:
        from assistant.cli.admin.local import local_client

        opening = local_client(config)
    with opening as client:
        try:
            yield client
        except UnicodeEncodeError:  # from a request's constructor
            raise BadRequest(
                "An argument holds bytes that are not valid text. Check the terminal's encoding."
            ) from None


@contextmanager
def _remote_client(config: Path, server: str, token: str | None) -> Iterator["AdminClient"]:
    from assistant.cli.admin.client import AdminClient
    from assistant.client import Client
    from assistant.v1.admin_pb2_grpc import AdminServiceStub
    from assistant.v1.policy_pb2_grpc import PolicyServiceStub

    with Client(server, token=token, config_folder=config.parent) as client, client.errors():
        stubs = PolicyServiceStub(client.channel), AdminServiceStub(client.channel)
        yield AdminClient(*stubs, lambda method, request: method(request, metadata=client.metadata))
