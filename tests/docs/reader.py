"""Follows a page as its reader would, in a folder with the demo company and the other files that the pages speak of."""

import ast
import asyncio
import inspect
import io
import json
import os
import re
import shutil
import subprocess
from contextlib import AsyncExitStack, redirect_stdout
from pathlib import Path

import duckdb
import pytest

from assistant import starter
from assistant.cli.demo.files import write_company
from assistant.client import AsyncClient
from assistant.config import load_config
from assistant.harness import Harness
from assistant.identity.authenticator import new_key
from assistant.server.http.app import WebServer
from assistant.server.serve import serving
from assistant.state import State
from evolve.datasets import Dataset
from tests.docs.pages import ROOT, Example, commands, examples
from tests.evolve import shop
from tests.scripted import ScriptedModel

KEY, _DIGEST = new_key()
_DRAFT = "SELECT COUNT(*) FROM employees"
_HARNESS = ROOT / "assistant/harness/builtin/default"


async def scripted(*_: object) -> ScriptedModel:
    return ScriptedModel(lambda request: f"```sql\n{_DRAFT}\n```")


def rolesql(*words: str, refused: bool = False) -> str:
    result = shop.invoke(*words)
    # The few questions here are within no budget, which `calibrate` reports as a failed check.
    assert result.exit_code == (refused or words[0] == "calibrate"), result.output
    return result.stdout


def furnish() -> None:
    """Fill the current folder."""
    _write_files()
    asyncio.run(_leave_feedback())


async def _leave_feedback() -> None:
    async with (
        serving(load_config("rolesql.yaml"), "127.0.0.1:0", opener=scripted) as address,
        AsyncClient(address, token=KEY) as client,
    ):
        for number in range(3):
            reply = await client.ask(f"How many employees are there, take {number}?", roles=["staff"])
            await client.send_feedback(reply.request_id, helpful=True)


def _write_files() -> None:
    """A page that speaks of another file needs it added here."""
    config = write_company(Path())
    rights = {"sha256": _DIGEST, "roles": ["staff", "sales"], "admin": True}
    identity = json.dumps({"keys": {"reader": rights}})
    config.write_text(f"{config.read_text()}identity: {identity}\nevolve: {{hypotheses: 1}}\n")
    policy = Path("policy.yaml")
    shutil.copy(policy, "old.yaml")
    for revision in range(3):
        policy.write_text(f"{policy.read_text('utf-8')}# edit {revision}\n", "utf-8")
        rolesql("policy", "apply")
    script = (ROOT / "assistant/cli/demo/company/company.sql").read_text("utf-8")
    Path("schema.sql").write_text("\n".join(re.findall(r"(?s)CREATE TABLE .*?;", script)))
    Path("grants.sql").write_text("CREATE ROLE staff; GRANT SELECT (id, name) ON employees TO staff;")
    shop.make_database(Path("hr.sqlite"))
    questions = [{"question": f"How many are past {n}?", "sql": f"{_DRAFT} WHERE id > {n}"} for n in range(8)]
    shop.write_lines(Path("questions.jsonl"), [question | {"roles": ["staff"]} for question in questions])

    for name in ("mine", "my-harness"):
        shutil.copytree(_HARNESS, name)
    for name in ("my-adapter", "merged"):
        Path(name).symlink_to(starter.ADAPTER)
    Path("mine/skills").mkdir()
    skills = [example.text for example in examples(ROOT / "docs/skills.md") if example.language == "python"]
    Path("mine/skills/count_distinct.py").write_text(skills[0], "utf-8")
    rolesql("release", "add", "default", "--model", "another/model", "--pending")

    # In place of the public data: a shop in Spider's layout.
    splits = {"learn": ["north"], "select": ["south"], "gate": ["east"], "test": ["shop"]}
    spider = shop.make_spider(Path("data/spider"), train_databases=("north", "south", "east"))
    shop.write_json(spider / "splits.json", splits)
    shop.write_json(spider / "roles.json", {name: shop.ROLES for [name] in splits.values()})
    Path("data/codes-drafts").mkdir()
    shop.write_lines(Path("data/codes-drafts/codes-7b.txt"), shop.GOLD.values())
    rolesql("dataset", "build", "spider", "--from", "data/spider", "--out", "sets/spider")

    # An archive to read: one round, which tries one edit and trains nothing.
    rolesql("dataset", "build", "own", "--from", "questions.jsonl", "--out", "sets/few")
    rolesql("evolve", "run", "sets/few", "--rounds", "1", "--mode", "harness-only")


class Reader:
    """Works in the current folder. A command must succeed unless its comment says `refused`.

    It reaches no server but the one that starts here.
    """

    def __init__(self, stack: AsyncExitStack) -> None:
        self._stack = stack
        self._addresses: dict[str, str] = {}
        self._names: dict[str, object] = {}

    async def follow(self, example: Example) -> None:
        text = await self._fill_in(example.text)
        if example.language == "python":
            self._names = self._names or await _given_names()
            await asyncio.to_thread(run_python, text, self._names)
        elif example.language == "yaml":
            Path("policy.yaml").write_text(text, "utf-8")
        elif example.language == "sql":
            duckdb.connect().execute(text)
        elif text.startswith(("curl ", "grpcurl ")):
            await asyncio.to_thread(_call, text)
        else:
            [program, *words], *redirected = commands(text)
            assert program == "rolesql", "Only rolesql, curl and grpcurl are run. Add a reason to NOT_RUN."
            assert all(len(file) == 1 for file in redirected), "Write one command a line."
            if words[0] == "init":  # it starts from nothing
                Path("rolesql.yaml").unlink()
                Path("policy.yaml").unlink()
            await asyncio.to_thread(rolesql, *words, refused=text.endswith("# refused"))

    async def _fill_in(self, text: str) -> str:
        if not self._addresses and re.search(r"127\.0\.0\.1:|HOST:PORT", text):
            web = WebServer("127.0.0.1:0")
            server = serving(load_config("rolesql.yaml"), "127.0.0.1:0", web=web, opener=scripted)
            address = await self._stack.enter_async_context(server)
            self._addresses = {r"127\.0\.0\.1:50051|HOST:PORT": address, r"http://127\.0\.0\.1:8080": web.url}
        text = text.replace("/runs/ID/", "/runs/*/")
        if re.search(release := r"\b(ID|3fa1c2)\b", text):
            with State(load_config("rolesql.yaml").state) as state:
                newest = max(state.releases.offers("company"), key=lambda offer: offer.time)
            text = re.sub(release, newest.release, text)
        values = self._addresses | {
            r"postgresql://\S+@db/company": "duckdb:///company.duckdb",
            r"SELECT \.\.\.": _DRAFT,
            r"\$(KEY|TOKEN)": KEY,
            r"\$ROLESQL_DATA": "data",
            r"\bCASES\b": "sets/spider",
            r"(?<= )/tmp/": "",
            r"build own(?!.*--(from|synthetic))": "build own --synthetic 20",  # for speed
        }
        for name, value in values.items():
            text = re.sub(name, value, text)
        hosts = re.findall(r"(?:\w://(?=[^/])|--server[ =]|Client\(\")([^/\s\"']+)", text)
        assert all(any(ours.endswith(host) for ours in self._addresses.values()) for host in hosts), hosts
        assert not re.search(r"\s[/~]\w*/", text), "Name files inside the current folder."
        return text


def _call(statement: str) -> None:
    program = statement.split()[0]
    if not shutil.which(program):
        pytest.skip(f"{program} is not on the PATH")
    reply = json.loads(subprocess.check_output(statement, shell=True, env=os.environ | {"no_proxy": "*"}))
    assert reply["outcome"].lower().endswith(("answered", "allowed")), reply


async def _given_names() -> dict[str, object]:
    """What the Python examples use without defining it."""
    return {
        "key": KEY,
        "folder": Path("sets/spider"),
        "dataset": Dataset.load(Path("sets/spider")),
        "harness": Harness.load("default"),
        "model": await scripted(),
    }


def run_python(source: str, names: dict[str, object]) -> None:
    """A comment on the line below an expression is the value that it must have."""
    source = re.sub(r"(?m)^(\w[\w.]*\(.*)\n# ([\[{'\d].*)$", r"assert (\1) == \2\n", source)
    with redirect_stdout(io.StringIO()):
        started = eval(compile(source, "example", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT), names)
        if inspect.iscoroutine(started):
            asyncio.run(started)
