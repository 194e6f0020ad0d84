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
        from assistant.cli.admin.remote import remote_client

        opening = remote_client(config, server, token)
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
