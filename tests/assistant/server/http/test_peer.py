import os
import socket
import sys

import pytest

from assistant.server.http.peer import peer_user


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells")
@pytest.mark.parametrize(("host", "family"), [("127.0.0.1", socket.AF_INET), ("::1", socket.AF_INET6)])
def test_the_peers_user_is_known_while_it_is_connected(host, family):
    try:
        server = socket.create_server((host, 0), family=family)
    except OSError:
        pytest.skip(f"this machine has no {host}")
    with server:
        with socket.create_connection(server.getsockname()[:2]) as client:
            ends = client.getsockname()[:2], client.getpeername()[:2]
            assert peer_user(*ends) == os.geteuid()
        assert peer_user(*ends) is None  # the kernel lists a closed socket as root's
