import pytest

from tests.assistant.server.console.conftest import serve, site  # noqa: F401 - a fixture


@pytest.fixture
async def served(site):  # noqa: F811
    async with serve(site) as served:
        yield served
