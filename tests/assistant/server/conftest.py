import pytest

from tests.assistant.server.installation import Installation


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where clients find the server's token
    return Installation(tmp_path)


@pytest.fixture
async def client(site):
    async with site.client() as client:
        yield client
