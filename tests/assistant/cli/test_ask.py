"""`rolesql ask` and `rolesql check`, locally and through a server."""

import asyncio
import io
import json
import subprocess
import sys
from functools import partial
from importlib.metadata import version

import pytest

from assistant.cli import main
from assistant.cli.options import parse_attributes
from assistant.errors import BadRequest
from tests.assistant.server.installation import NAMES, POLICY_WITHOUT_NAMES, SALARIES
from tests.servers import free_port

INTERFACE_KEYS = "outcome reason message query sql dialect withheld filtered masked columns rows truncated request_id"


@pytest.fixture
def rolesql(site, monkeypatch, capsys):
    """Runs the command in this process, on the site's model, and gives its exit status, output and errors."""

    async def scripted(*_):
        return site.model

    monkeypatch.setattr("assistant.service.replica.open_model", scripted)
    monkeypatch.chdir(site.folder)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["rolesql", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


async def test_local_and_remote_commands_print_the_same(rolesql, client):
    values = "SELECT 9007199254740993, 0.5, NULL, x'FF00', name FROM employees ORDER BY id"
    for arguments, status, expected in [
        (
            ["ask", "Who?", "--execute", "--max-rows", "1"],
            0,
            {"outcome": "answered", "rows": [["Ada"]], "reason": None},
        ),
        (["ask", "What does each earn?"], 1, {"outcome": "denied", "withheld": ["employees.salary"], "sql": None}),
        (["check", NAMES], 0, {"outcome": "allowed", "rows": [], "dialect": "sqlite"}),
        (["check", SALARIES, "--execute"], 1, {"outcome": "denied", "reason": "column_withheld"}),
        (["check", ""], 1, {"outcome": "invalid"}),
        (["check", values, "--execute", "--max-rows", "1"], 0, {"rows": [[2**53 + 1, 0.5, None, "/wA=", "Ada"]]}),
    ]:
        printed = []
        for where in ([], ["--server", str(client.address)]):
            code, out, _ = await asyncio.to_thread(rolesql, *arguments, "--role", "staff", "--json", *where)
            assert code == status
            printed.append(json.loads(out) | {"request_id": None})
        assert printed[0] == printed[1]
        assert printed[0].items() >= expected.items()
        assert list(printed[0])[:13] == INTERFACE_KEYS.split()


async def test_a_reply_says_when_it_is_a_verified_query(site, rolesql):
    (site.folder / "notes.yaml").write_text(f"verified: [{{question: What is the pay, sql: '{SALARIES}'}}]")
    site.configure(database={"notes": "notes.yaml"})
    async with site.client() as client:
        for where in ([], ["--server", str(client.address)]):
            ask = partial(asyncio.to_thread, rolesql, "ask", *where)
            assert "-- A verified query, for: What is the pay\n" in (await ask("what is the pay?", "--role", "hr"))[1]
            for question, role, verified in [
                ("what is the pay?", "hr", "What is the pay"),
                ("what is the pay?", "staff", None),
                ("Who?", "hr", None),
            ]:
                assert json.loads((await ask(question, "--role", role, "--json"))[1])["verified"] == verified


def test_a_local_check_follows_the_file_shows_its_filters_and_is_audited(site, rolesql):
    _, out, _ = rolesql("check", NAMES, "--role", "manager", "--attribute", "dept=2", "--execute", "--json")
    assert json.loads(out)["rows"] == [["Bo"], ["Cy"]]
    assert "dept_id" in json.loads(out)["sql"]
    site.policy.write_text(POLICY_WITHOUT_NAMES)
    code, out, _ = rolesql("check", NAMES, "--role", "staff")
    assert (code, out.split(":")[0]) == (1, "denied")
    assert [record.outcome for record in site.audit()] == ["denied", "allowed"]


@pytest.mark.parametrize(
    ("arguments", "unneeded"),
    [
        (["--help"], {"sqlglot", "sqlalchemy", "grpc"}),
        (["check", NAMES, "--role", "staff"], {"grpc"}),
        (["audit", "list"], {"sqlglot", "jwt", "prometheus_client"}),
    ],
    ids=["help", "check", "admin"],
)
def test_a_command_imports_only_what_it_needs(site, rolesql, arguments, unneeded):
    rolesql("check", NAMES, "--role", "staff")  # makes the state store, which is Alembic's work
    script = "import atexit, sys; atexit.register(lambda: print(*sys.modules)); from assistant.cli import main; main()"
    imported = set(subprocess.check_output([sys.executable, "-c", script, *arguments], text=True).split())
    assert "assistant.cli" in imported
    assert not imported & {"torch", "transformers", "alembic", "httpx2", "assistant.harness", *unneeded}


def test_version(rolesql):
    assert rolesql("--version") == (0, f"rolesql {version('rolesql')}\n", "")


def test_stored_text_cannot_drive_the_terminal(site, rolesql):
    site.alter("UPDATE employees SET name = '[red]' || char(27) || '[2J' || char(8238) || '김' WHERE id = 1")
    _, out, _ = rolesql("check", NAMES, "--role", "staff", "--execute", "--max-rows", "2")
    assert r"[red]\x1b[2J\u202e김" in out
    assert "2 rows; more were cut off" in out


def test_a_pipe_gets_utf_8_whatever_the_locale(site, rolesql, monkeypatch):
    pipe = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", pipe)
    assert rolesql("check", "SELECT '김'", "--role", "staff", "--execute")[0] == 0
    pipe.flush()
    assert pipe.buffer.getvalue().decode().startswith("SELECT '김'")


def test_a_batch_runs_at_once_prints_in_order_and_survives_bad_lines(site, rolesql):
    script, second_begun = site.model.script, asyncio.Event()

    async def first_waits_for_second(request):
        if "Slow" in request.messages[-1].content:
            await asyncio.wait_for(second_begun.wait(), 60)
        second_begun.set()
        return script(request)

    site.model.script = first_waits_for_second
    lines = [
        '{"database": "company", "roles": ["manager"], "question": "Slow\u2028one", "attributes": {"dept": 1}}',
        '{"question": "What does each earn?"}',
        "",
        "not json",
        '{"question": "Who?", "role": "hr"}',
        '{"question": "Who?", "roles": ["nobody"]}',
        '{"question": "Who?", "database": "other"}',
        '{"question": ""}',
        '{"question": "What does each earn?", "roles": ["hr"], "id": 7, "question_id": 8}',
    ]
    (site.folder / "batch.jsonl").write_text("\r\n".join(lines), encoding="utf-16")
    code, out, err = rolesql("ask", "--batch", "batch.jsonl", "--role", "staff", "--execute")
    replies = [json.loads(line) for line in out.splitlines()]
    assert [reply["outcome"] for reply in replies] == ["answered", "denied", *["error"] * 5, "answered"]
    assert replies[0]["rows"] == [["Ada"]]
    assert replies[3]["message"].startswith("line 5: role:")
    assert "roles" in replies[3]["message"]
    assert code == 2
    assert "8 of 8 done" in err

    (site.folder / "batch.jsonl").write_text(lines[1])
    assert rolesql("ask", "--batch", "batch.jsonl", "--role", "staff")[0] == 0


def test_bad_input_gets_a_cause_and_no_password(site, rolesql):
    def refused(*arguments, saying):
        code, out, err = rolesql(*arguments)
        assert (code, out) == (2, "")
        assert saying in err
        assert "hunter2" not in err

    check, nowhere = ("check", NAMES, "--role", "staff"), f"127.0.0.1:{free_port()}"
    refused("ask", saying="--batch")
    refused("ask", " ", "--role", "staff", saying="empty")
    refused("ask", "x" * 5000, "--role", "staff", saying="limit is 4,000")
    refused("ask", "caf\udce9", "--role", "staff", saying="Unicode")
    refused("ask", "caf\udce9", "--role", "staff", "--server", nowhere, saying="Unicode")
    refused("ask", "--batch", "missing.jsonl", saying="missing.jsonl")
    refused("check", NAMES, saying="--role")
    refused("check", NAMES, "--role", "staf", saying="staff")
    refused(*check, "--attribute", "dept", saying="NAME=VALUE")
    refused(*check, "--database", "compny", saying="company")
    refused(*check, "--config", "missing.yaml", saying="rolesql init")
    refused(*check, "--server", nowhere, saying="rolesql serve")
    refused(*check, "--server", "no-port", saying="HOST:PORT")
    refused(*check, "--token", "hunter2", saying="--server")
    site.configure(state=f"postgresql://me:hunter2@{nowhere}/state")
    refused(*check, saying="state store")
    site.configure(database={"url": f"postgresql://me:hunter2@{nowhere}/company"})
    refused(*check, saying=nowhere)
    site.configure()
    site.policy.write_text("version: 1\nroles: [")
    refused(*check, saying="policy.yaml")
    site.policy.unlink()
    refused(*check, saying="policy.yaml")


def test_attributes_are_typed_only_where_nothing_is_lost():
    texts = ["3", "-1.5", "true", '["EU", 2]', '"3"', "KR", "007", "1.10", "1e5", "null", "NaN", "", "a=b"]
    values = [3, -1.5, True, ["EU", 2], "3", "KR", "007", "1.10", "1e5", "null", "NaN", "", "a=b"]
    assert [parse_attributes([f"k={text}"])["k"] for text in texts] == values
    with pytest.raises(BadRequest, match="twice"):
        parse_attributes(["k=1", "k=2"])
