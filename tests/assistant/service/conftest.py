import asyncio
import json
import sys

import pytest
from typer.main import get_command

from assistant.cli import build_app, main
from assistant.errors import SetupError
from assistant.identity.authenticator import new_key
from tests.assistant.server.installation import Installation


class Commands:
    """Runs `rolesql`, on a thread, so that a server in this process can answer it."""

    def __init__(self, capsys, *options):
        self._capsys = capsys
        self.options = options

    async def __call__(self, *arguments, status=0):
        sys.argv = ["rolesql", *map(str, arguments), *self.options]
        assert await asyncio.to_thread(self._run) == status, self._capsys.readouterr()
        out, err = self._capsys.readouterr()
        return err if status == 2 else out

    async def json(self, *arguments, status=0):
        return json.loads(await self(*arguments, "--json", status=status))

    def _run(self):
        with pytest.raises(SystemExit) as stop:
            main()
        return stop.value.code


@pytest.fixture(scope="session")
def command():
    """Built once, since that takes longer than most commands do."""
    return get_command(build_app())


@pytest.fixture
def site(tmp_path, monkeypatch, command):
    monkeypatch.setattr("assistant.cli.build_app", lambda: command)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", [])
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("ROLESQL_TOKEN", raising=False)
    return Installation(tmp_path)


@pytest.fixture
def local(site, capsys):
    return Commands(capsys)


@pytest.fixture
async def served(site, capsys):
    """Commands that go through a server, with `.client` for its users. It cannot load the model called "broken"."""
    key, digest = new_key()
    site.configure(identity={"keys": {"ops": {"sha256": digest, "admin": True, "roles": ["staff", "hr"]}}})

    async def opener(_, checkpoint):
        if checkpoint.base == "broken":
            raise SetupError("no such weights")
        site.model.closed = False
        return site.model

    async with site.client(key, opener=opener) as client:
        commands = Commands(capsys, "--server", str(client.address), "--token", key)
        commands.client = client
        yield commands


@pytest.fixture(params=["local", "served"])
def rolesql(request):
    return request.getfixturevalue(request.param)
