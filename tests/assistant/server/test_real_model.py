"""`init`, `serve` and a question, with a real model on real databases."""

import asyncio
import json
import shutil
import subprocess
from contextlib import chdir
from pathlib import Path

import pytest
import yaml
from huggingface_hub.constants import HF_HUB_CACHE

from assistant.client import AsyncClient, Client
from assistant.harness import Harness
from assistant.identity.owner_token import TOKEN_FILE
from policy.files import dump_yaml
from tests.assistant.server.installation import ROLESQL, grpcurl, serve_command

pytestmark = pytest.mark.model

TUNED_BASE = "HuggingFaceTB/SmolLM2-360M-Instruct"
# Model-labelled, and written down before any was asked.
QUESTIONS = [json.loads(line) for line in Path(__file__).with_name("plain_questions.jsonl").read_text().splitlines()]


@pytest.fixture(scope="module")
def address(tmp_path_factory, data_dir, adapter_dir, postgres):
    folder = tmp_path_factory.mktemp("installation")
    chinook = postgres.create_database()
    script = (data_dir / "chinook/chinook_postgres.sql").read_text(encoding="utf-8")
    postgres.execute(script.partition("\\c chinook;")[2], chinook.rpartition("/")[2])
    hr = f"sqlite:///{shutil.copy(data_dir / 'hr/hr.sqlite', folder)}"

    databases = {}
    for name, url in {"hr": hr, "chinook": chinook}.items():
        (folder / name).mkdir()
        subprocess.run([*ROLESQL, "init", url], cwd=folder / name, check=True)
        [written] = yaml.safe_load((folder / name / "rolesql.yaml").read_text())["databases"].values()
        databases[name] = {"url": written["url"], "policy": f"{name}/policy.yaml"}
        policy = yaml.safe_load((folder / name / "policy.yaml").read_text())
        schema = "main" if name == "hr" else "public"
        policy["roles"]["everything"] = {"tables": {f"{schema}.*": "*"}}
        (folder / name / "policy.yaml").write_text(dump_yaml(policy))
    model = {"name": TUNED_BASE, "adapter": str(adapter_dir), "harness": "compact"}
    (folder / "rolesql.yaml").write_text(dump_yaml({"databases": databases, "model": model}))
    with serve_command(folder) as (_, address), chdir(folder):
        yield address
    assert all(json.loads(line)["message"] for line in (folder / "serve.log").read_text().splitlines())


def rows(client, case, sql):
    return sorted(client.execute(sql, database=case["database"], roles=["everything"]).rows, key=repr)


@pytest.mark.parametrize("case", [QUESTIONS[0], QUESTIONS[5]], ids=lambda case: case["database"])
def test_a_plain_question_gets_the_right_rows(address, case):
    with Client(address) as client:
        reply = client.ask(case["question"], database=case["database"], roles=["everything"], execute=True)
        assert reply.rows == rows(client, case, case["sql"])


def test_salaries_are_refused_for_the_role_that_init_wrote(address):
    with Client(address) as client:
        reply = client.ask(QUESTIONS[1]["question"], database="hr", roles=["staff"], execute=True)
    assert (reply.outcome, reply.withheld, reply.sql, reply.rows) == ("denied", ["employees.salary"], None, [])


@pytest.mark.slow
def test_all_questions_through_grpcurl(address):
    """A measurement: run it with -s to see the score. Whatever is answered must at least run."""
    right, bearer = 0, ("-H", f"authorization: Bearer {TOKEN_FILE.read_text().strip()}")
    with Client(address) as client:
        for case in QUESTIONS:
            request = {"database": case["database"], "question": case["question"], "roles": ["everything"]}
            reply = grpcurl(address, request, *bearer)
            assert reply["outcome"] != "OUTCOME_DENIED"
            same = "query" in reply and rows(client, case, reply["query"]) == rows(client, case, case["sql"])
            right += same
            print("right" if same else "WRONG", case["question"], reply.get("query", reply["outcome"]), sep="\t")
    print(f"{right} of {len(QUESTIONS)} right")
    refused = grpcurl(address, {"database": "hr", "question": QUESTIONS[1]["question"], "roles": ["staff"]}, *bearer)
    assert (refused["outcome"], refused["withheld"]) == ("OUTCOME_DENIED", ["employees.salary"])


@pytest.mark.slow
async def test_a_real_model_is_switched_in_from_the_store_under_questions(site, adapter_dir, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(site.folder / "cache"))
    monkeypatch.setenv("HF_HUB_CACHE", HF_HUB_CACHE)
    brief = {"harness.yaml": "{version: 1, stages: {draft: {samples: 1, max_tokens: 16}}}"}  # untuned, it rambles
    Harness({**Harness.load("default").files, **brief}).save(site.folder / "brief")
    site.configure(model={"name": "HuggingFaceTB/SmolLM2-135M-Instruct", "harness": "brief"})
    adapter = shutil.copytree(adapter_dir, site.folder / "adapter")

    async def release(*arguments):
        command = [*ROLESQL, "release", *arguments, "--json", "--server", address]
        return json.loads(await asyncio.to_thread(subprocess.check_output, command))["id"]

    def ask():
        return client.ask("How many employees are there?", roles=["staff"], execute=True)

    with serve_command(site.folder) as (_, address):
        async with AsyncClient(address) as client:
            tuned = await release("add", "compact", "--model", TUNED_BASE, "--adapter", adapter)
            shutil.rmtree(adapter)
            first = await ask()
            switching = asyncio.create_task(release("use", tuned))
            while not switching.done():
                await ask()
                await asyncio.wait([switching], timeout=10)
            reply = await ask()
            assert (reply.release, reply.rows) == (await switching, [(3,)])
            assert await release("rollback") == (await ask()).release == first.release != tuned
    assert (site.folder / "serve.log").read_text().count(f"Loading {TUNED_BASE}") == 1
