from tests.assistant.server.conftest import client  # noqa: F401 - fixtures
from tests.assistant.service.conftest import command, local, rolesql, served, site  # noqa: F401 - fixtures
