from tests.assistant.service.conftest import command, local, site  # noqa: F401 - fixtures
