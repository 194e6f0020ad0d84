from tests.assistant.server.console.conftest import served, site  # noqa: F401 - fixtures
