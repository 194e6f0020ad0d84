import asyncio

from tests.assistant.server.installation import NAMES, Installation
from tests.evolve.shop import invoke


def test_a_slow_question_shows_that_it_is_under_way(tmp_path, monkeypatch):
    site = Installation(tmp_path)

    async def slowly(_):
        await asyncio.sleep(0.05)
        return f"```sql\n{NAMES}\n```"

    async def opened(*_):
        return site.model

    site.model.script = slowly
    monkeypatch.setattr("assistant.models.embedded.open_embedded", opened)
    monkeypatch.setattr("assistant.cli.ask._QUIET_SECONDS", 0.01)
    result = invoke("ask", "Who works here?", "--role", "staff", "--config", site.path)
    assert (result.exit_code, [line for line in result.stdout.splitlines() if not line.startswith("-- ")]) == (
        0,
        [NAMES],
    )
    assert "Still working" not in result.stdout
    assert "Still working after 0.01 s." in result.stderr
