"""What the client says of an address that leads to something else."""

import pytest

from assistant.client import AsyncClient
from assistant.errors import Unavailable
from assistant.server.http.app import WebServer


async def test_the_advice_fits_the_mistake(site):
    web = WebServer("127.0.0.1:0")
    async with site.client(web=web) as plain:
        mistakes = {web.url.removeprefix("http://"): "speaks HTTP", f"tls://{plain.address}": "running there with TLS"}
        for address, advice in mistakes.items():
            async with AsyncClient(address, timeout=60) as client:
                with pytest.raises(Unavailable, match=advice):
                    await client.check("SELECT 1", roles=["staff"])
