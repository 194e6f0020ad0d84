"""Shell scripts in the place of a coding agent: what they can reach, and what is taken from them."""

import io
import shlex
import socket
import sys
import tarfile
from dataclasses import replace
from pathlib import Path

import pytest
from psutil import process_iter

from assistant.config import load_config
from assistant.config.evolve import AgentSettings
from assistant.errors import SetupError
from assistant.harness import Harness
from assistant.harness.skills.guide import EXAMPLE
from evolve.archive import Archive
from evolve.editors import EditFailed, smoke
from evolve.editors.agent import AgentCoder, _unpacked
from evolve.editors.base import logging_to
from evolve.editors.code import CodeEditor
from evolve.editors.library import Library
from evolve.loop.context import RunContext
from tests.assistant.server.installation import eventually
from tests.evolve.editors.test_code import SEEN
from tests.evolve.loop.sums import BARE
from tests.skills import needs_sandbox

pytestmark = needs_sandbox

LOG = Path("log.md")
KEY = "sk-a-key-with-a-'-in-it"
WRITES = f"mkdir -p skills; printf %s {shlex.quote(EXAMPLE)} > skills/distinct.py"


async def edited(script: str, **settings) -> Harness:
    agent = AgentSettings(command=["sh", "-c", script], **settings)
    editor = CodeEditor(AgentCoder(agent, lambda: {"README.md": "Read me."}, print), Library(Archive(Path("none")), []))
    with logging_to(LOG):
        return await editor.edit(BARE, next(editor.ideas(BARE, SEEN)), SEEN, 0)


async def test_an_agent_is_started_again_on_its_own_copy_until_the_smoke_check_passes():
    child = await edited(f"""
        if grep -q 'notes.txt is not a file of a harness'; then rm notes.txt; echo Repaired.; exit; fi
        {WRITES}; cat ../archive/README.md; echo 'Be brief.' >> prompts/system.txt
        mkdir .git skills/__pycache__; ln -s / .git/root; touch notes.txt skills/__pycache__/a.pyc skills/.swap""")
    system = f"{BARE.files['prompts/system.txt']}Be brief.\n"
    assert dict(child.files) == {**BARE.files, "skills/distinct.py": EXAMPLE, "prompts/system.txt": system}
    told = ("How many different cities?", "Read me.", "Smoke check 1 of 3 failed", "Repaired.")
    assert all(part in LOG.read_text() for part in told)


@pytest.mark.parametrize("network", [False, True])
async def test_it_reaches_only_what_the_settings_name(tmp_path, monkeypatch, network):
    monkeypatch.setenv("AGENT_KEY", KEY)
    monkeypatch.setenv("DATABASE_PASSWORD", "hunter22")
    for name in ("gold", "own"):
        (tmp_path / name).write_text(f"{name}-content")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        await edited(
            f"""cat {tmp_path}/gold {tmp_path}/own; env; cat /proc/*/environ /proc/*/cmdline | tr '\\0' ' '
            for file in ../archive/README.md {tmp_path}/own; do echo > $file && echo Wro''te; done
            bash -c 'echo > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}' && echo Conn''ected; {WRITES}""",
            reads=[tmp_path / "own"],
            environment=["AGENT_KEY"],
            network=network,
        )
    log = LOG.read_text()
    assert all(part in log for part in ("own-content", "AGENT_KEY=***"))
    assert [part for part in ("gold-content", "hunter22", KEY, "Wrote") if part in log] == []
    assert ("Connected" in log) == network


@pytest.mark.parametrize(
    ("script", "error"),
    [
        ('ln -sf "$0" prompts/repair.txt', "repair.txt is no plain file"),
        ("rm -r prompts; ln -s /etc prompts", "prompts is no plain file"),
        ("mkfifo playbook.yaml", "playbook.yaml is no plain file"),
        ("truncate -s 300K playbook.yaml", "under 256,000 bytes"),
        ("truncate -s 1T playbook.yaml", "grew to over 4,000,000 bytes"),
        ("seq 6000 > playbook.yaml", "over 5,000 lines"),
        ("printf '\\377' > playbook.yaml", "not text in UTF-8"),
        ("touch \"$(printf 'a\\033\\377')\"", "is no name for a file"),
        ("touch conftest.py", "conftest.py is not a file of a harness"),
        ("rm -f harness.yaml", "lacks harness.yaml"),
        ("true", "changed nothing"),
        (f"{WRITES}; exit 3", "status 3"),
        ('echo "$AGENT_KEY" >> prompts/system.txt', "wrote one of the values"),
    ],
)
async def test_what_comes_back_is_not_trusted(monkeypatch, script, error):
    monkeypatch.setenv("AGENT_KEY", KEY)
    with pytest.raises(EditFailed, match=error):
        await edited(script, environment=["AGENT_KEY"])


async def test_the_operator_is_told_of_a_command_that_fails(monkeypatch, capsys):
    monkeypatch.setenv("AGENT_KEY", KEY)
    with pytest.raises(EditFailed):
        await edited(r"""printf 'Hello.\nBad key %s\033.\n' "$AGENT_KEY"; exit 2""", environment=["AGENT_KEY"])
    assert capsys.readouterr().out == "warning: `evolve.agent.command` ended with status 2. Bad key ***\\x1b.\n"


async def test_an_agent_that_never_ends_is_stopped_and_its_log_stays_small():
    with pytest.raises(EditFailed, match=r"stopped after 0\.01 minutes"):
        await edited("sleep 1000 & yes", minutes=0.01)
    assert LOG.stat().st_size < 500_000


@pytest.mark.parametrize("names", [["../skills/a.py"], ["/etc/a"], ["skills", "skills/a.py"]])
def test_a_forged_stream_names_no_file_outside_the_copy(names):
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        for name in names:
            tar.addfile(tarfile.TarInfo(name))
    with pytest.raises(EditFailed):
        _unpacked(stream.getvalue())


@pytest.mark.parametrize(("kind", "size"), [(tarfile.REGTYPE, -512), (tarfile.XHDTYPE, 3_000_000)])
def test_a_forged_stream_cannot_hang_the_run(kind, size):
    """Python's own reader, before its fixes of 2024 and 2025, loops on the first and takes hours over the second."""
    forged = tarfile.TarInfo("b")
    forged.type, forged.size = kind, size
    headers = (entry.tobuf(tarfile.GNU_FORMAT) for entry in (tarfile.TarInfo("a"), forged))
    with pytest.raises(EditFailed, match="b is no plain file"):
        _unpacked(b"".join(headers) + b"1" * size + bytes(2048))


async def test_its_keys_are_in_no_file_that_a_killed_run_would_leave(monkeypatch):
    monkeypatch.setenv("AGENT_KEY", KEY)
    await edited(
        f"""grep -rl 'a-key-''with' "$(readlink ../archive)/.." || echo "None has ${{#AGENT_KEY}}."; {WRITES}""",
        environment=["AGENT_KEY"],
    )
    assert f"None has {len(KEY)}." in LOG.read_text()


async def test_what_an_agent_leaves_running_ends_with_it():
    await edited(f"setsid sleep 987.654 & {WRITES}")
    await eventually(
        lambda: ["sleep", "987.654"] not in (process.info["cmdline"] for process in process_iter(["cmdline"]))
    )


async def test_examples_that_dawdle_fail_the_smoke_check(monkeypatch):
    monkeypatch.setattr(smoke, "SECONDS", 0)
    with pytest.raises(EditFailed, match="examples took more than 0 s"):
        await edited(WRITES)


async def test_an_agent_that_could_read_answers_or_data_is_refused_before_any_work(sums):
    await sums.build({"learn": 1, "select": 1})
    (sums.folder / "link").symlink_to(sums.folder / "set")
    refusals = [({"reads": [path]}, "could read") for path in (".", "/", "link", "set/cases.jsonl", "shop.sqlite")]
    refusals += [({"reads": [".rolesql/evolve"]}, "could read"), ({"reads": ["gone"]}, "does not exist")]
    refusals += [({"environment": ["UNSET"]}, "is not set"), ({"command": "./gone"}, "no program")]
    for settings, error in refusals:
        sums.configure(agent={"command": [sys.executable]} | settings)
        with pytest.raises(SetupError, match=error):
            await sums.run()
    assert not sums.models


@pytest.mark.parametrize("secret", ["production.yaml", ".rolesql/secrets", "server.key"])
async def test_nor_may_it_read_a_configuration_of_any_name_or_the_secrets_beside_it(sums, secret):
    await sums.build({"learn": 1, "select": 1}, agent={"command": ["sh"], "reads": [secret]})
    (sums.folder / ".rolesql/secrets").mkdir(parents=True)
    (sums.folder / "server.key").touch()
    tls = "identity: {tls: {certificate: server.pem, key: server.key}}"
    (path := sums.folder / "production.yaml").write_text(f"{(sums.folder / 'rolesql.yaml').read_text()}\n{tls}")
    config = load_config(path)
    with pytest.raises(SetupError, match=f"could read .*{secret}"):
        RunContext(replace(sums.plan(), settings=config.evolve, config=config), sums.archive)
