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


@pytest.fixture
def quick_polling(monkeypatch):
    """For tests that wait until a server notices a change, and do not time that."""
    monkeypatch.setattr("assistant.server.grpc.health._PROBE_EVERY_SECONDS", 0.1)
    for interval in ("_POLL_SECONDS", "_MODEL_RETRY_SECONDS", "_SCHEMA_SECONDS"):
        monkeypatch.setattr(f"assistant.service.replica.{interval}", 0.1)
