"""The walls, tried by skills of our own on files and listeners that the tests make."""

import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from assistant.errors import SetupError, Unavailable
from assistant.harness import Notes, Question, Toolbox, answer
from assistant.harness.skills import rpc
from assistant.sandbox import confine, forkserver, require, worker
from assistant.sandbox.forkserver import FORK_SERVER, MODULES, ForkServer
from tests.assistant.harness.conftest import NOW
from tests.assistant.harness.skills.conftest import BARE, NAMES, error_of, harness_with
from tests.assistant.server.installation import eventually
from tests.scripted import ScriptedModel
from tests.skills import BODY_LINE, hostile, needs_sandbox, with_skills

pytestmark = needs_sandbox

NATIVE = "os, ctypes = __import__('os'), __import__('ctypes'); libc = ctypes.CDLL(None, use_errno=True)"


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def was_reached(listener):
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


def workers():
    (inside,) = psutil.Process(FORK_SERVER._running[0].pid).children()
    return inside.children()


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("reads_gold", f"raised PermissionError at line {BODY_LINE}"),
        ("reads_database", f"raised PermissionError at line {BODY_LINE}"),
        ("connects", f"raised PermissionError at line {BODY_LINE}"),
        ("loops", "computed for more than 0.3 s"),
        ("exhausts_memory", "needed more than 256 MiB of memory"),
        ("keeps_values", f"raised PermissionError at line {BODY_LINE}"),
        ("writes", "returned something other than one read-only query"),
        ("reads_withheld", None),
    ],
)
async def test_a_hostile_skill_gets_nothing(company, tmp_path, listener, limit, name, error):
    limit(cpu_seconds=0.3)
    (gold := tmp_path / "gold.sql").write_text(NAMES)
    targets = {"gold": gold, "database": next(tmp_path.glob("*.sqlite")), "port": listener.getsockname()[1]}
    source = hostile(**targets, forbidden_sql="SELECT passport FROM employees")[name]
    reply = await company.ask("Who works here?", NAMES, harness=with_skills(BARE, **{name: source}))
    if error:
        assert error_of(reply) == f"{name}: {error}"
    else:
        assert (reply.outcome, reply.verdict.withheld, reply.fallback) == ("denied", ["employees.passport"], None)
    assert not was_reached(listener)
    assert "MARKER" not in repr(reply)
    assert (await company.ask("Who works here?", NAMES, harness=harness_with("pass"))).outcome == "answered"


async def test_native_code_finds_no_system_call_that_lasts_or_reaches_out(seen):
    calls = {
        "open": "b'/app/inside/confine.py', 0",
        "mkdir": "b'/kept', 0o700",
        "memfd_create": "b'kept', 0",
        "shmget": "7, 4096, 0o1600",
        "msgget": "7, 0o1600",
        "semget": "7, 1, 0o1600",
        "socket": "1, 1, 0",
        "pipe": "ctypes.create_string_buffer(8)",
        "dup": "0",
        "flock": "0, 2",
        "fork": "",
        "execv": "b'/absent', None",
        "kill": "1, 0",
        "unshare": "0x10000000",
        "sethostname": "b'kept', 4",
        "prctl": "4, 1, 0, 0, 0",
        "setitimer": "2, ctypes.create_string_buffer(32), None",
        "setrlimit": "9, ctypes.create_string_buffer(16)",
        "sigaction": "27, ctypes.create_string_buffer(256), None",
        "mmap": "None, 4096, 3, 0x21, -1, ctypes.c_long(0)",  # shared memory
        "read": "3, ctypes.create_string_buffer(1), 1",
        "write": "2, b'x', 1",
        "clock_gettime": "~1 << 3 | 2, ctypes.create_string_buffer(16)",  # another process's CPU time
    }
    tries = [f"found[{name!r}] = libc.{name}({given}), ctypes.get_errno()" for name, given in calls.items()]
    assert await seen(NATIVE, "found = {}", *tries) == repr(dict.fromkeys(calls, (-1, 1)))


async def test_a_skill_has_no_threads_and_no_environment(seen):
    body = """
        try:
            __import__("_thread").start_new_thread(print, ())
        except RuntimeError:
            found = dict(os.environ), ctypes.POINTER(ctypes.c_char_p).in_dll(libc, "environ")[0]
    """
    assert await seen(NATIVE, body) == "({}, None)"


async def test_workers_are_few_and_each_holds_its_own_pipe_alone(company, monkeypatch):
    monkeypatch.setattr(worker, "WORKERS", 3)
    held, both = [], asyncio.Event()

    async def script(request):
        if request.messages[0].content == "wait":
            held.append(request)
            await both.wait()
        return NAMES

    tools = Toolbox(ScriptedModel(script), company.clearance("hr"), company.database, Notes())
    asking = [answer(harness_with("tools.complete('wait')"), Question("Who?", NOW), tools) for _ in range(5)]
    tasks = list(map(asyncio.create_task, asking))
    await eventually(lambda: len(held) == 3 == len(workers()))
    for process in workers():
        status = Path(f"/proc/{process.pid}/status").read_text()
        assert all(line in status for line in ("Seccomp:\t2", "NoNewPrivs:\t1", f"CapEff:\t{'0' * 16}"))
        if os.geteuid() == 0:  # nobody else may look into a process that cannot be dumped
            assert process.num_fds() == 1
    await asyncio.sleep(0.2)
    assert len(workers()) == 3
    both.set()
    assert {reply.outcome for reply in await asyncio.gather(*tasks)} == {"answered"}


async def test_nothing_of_one_caller_is_left_for_the_next(company, seen):
    """Not in a variable, nor anywhere in the memory that the next worker is born with."""
    body = """
        builtins, sqlglot = __import__("builtins"), __import__("sqlglot")
        found = [getattr(holder, "kept", None) for holder in (builtins, sqlglot, revise)]
        builtins.kept = sqlglot.kept = revise.kept = tools.probe("SELECT passport FROM employees").rows
        found.append(len(revise.kept or ()))
    """
    assert await seen(body, role="hr") == "[None, None, None, 3]"
    assert await seen(body, role="staff") == "[None, None, None, 0]"
    (inside,) = psutil.Process(FORK_SERVER._running[0].pid).children()
    with Path(f"/proc/{inside.pid}/mem").open("rb", buffering=0) as memory:
        regions = [line.split() for line in Path(f"/proc/{inside.pid}/maps").read_text().splitlines()]
        spans = [[int(end, 16) for end in span.split("-")] for span, rights, *_ in regions if rights.startswith("rw")]
        image = b"".join(os.pread(memory.fileno(), end - start, start) for start, end in spans)
    assert b"sqlglot" in image
    assert [text for text in (b"MARKER-", b"Who works here", b"builtins.kept") if text in image] == []


async def test_callers_at_the_same_time_each_see_their_own(company, monkeypatch):
    """More of them than there are workers, so some wait."""
    monkeypatch.setattr(worker, "WORKERS", 4)
    harness = harness_with("""return "SELECT %d" % len(tools.probe("SELECT name FROM employees").rows)""")
    roles = ["hr", "lead"] * 5
    model = ScriptedModel(lambda _: NAMES)
    toolboxes = [Toolbox(model, company.clearance(role), company.database, Notes()) for role in roles]
    replies = await asyncio.gather(*(answer(harness, Question("Who?", NOW), tools) for tools in toolboxes))
    assert [reply.verdict.query for reply in replies] == ["SELECT 3", "SELECT 1"] * (len(roles) // 2)


@pytest.mark.parametrize(
    ("body", "error"),
    [
        ("os.read(0, 1)", "took more than 0.5 s"),
        ("while True: tools.check('SELECT 1')", "called its tools more than 64 times"),
        ("while True: tools.complete('Again')", "called the model more than 4 times"),
        ("return 'x' * 20_000", "returned more than 10,000 characters"),
        ("while True: os.write(0, b'x' * 4096)", "sent more than 64 KiB at once"),
        ("os.write(0, b'\\x80\\x04cos\\nsystem\\n')", "sent something that is no message"),
        ("os.write(0, b'[' * 30_000 + b'\\n')", "sent something that is no message"),
        ("return '\\ud800'", "sent something that is no message"),
        ("""os.write(0, b'{"tool": "tools", "arguments": {}}\\n')""", "called a tool that does not exist"),
        ("tools.check(['SELECT 1'])", "gave tools.check a bad argument"),
        ("tools.complete('Go', 10**6)", "gave tools.complete a bad argument"),
        ("return 7", "raised TypeError"),
        ("os._exit(0)", "ended without a result"),
        ("""os.write(0, b'{"tool": "tables", "arguments": {}}\\n' * 9); os._exit(0)""", "ended without a result"),
        ("ctypes.string_at(0)", "ended without a result"),
        ("raise SystemExit", f"raised SystemExit at line {BODY_LINE + 1}"),
        ("raise KeyError(draft.rows)", f"raised KeyError at line {BODY_LINE + 1}"),
        ("raise type(draft.rows[0][0], (Exception,), {})", f"raised an exception at line {BODY_LINE + 1}"),
    ],
)
async def test_each_limit_is_an_error_in_the_hosts_own_words(company, limit, body, error):
    limit(seconds=0.5 if "took" in error else 20)
    reply = await company.ask("Who works here?", NAMES, harness=harness_with(f"{NATIVE}\n{body}"))
    assert error_of(reply) == f"a: {error}"
    assert "Ada" not in repr(reply)
    await eventually(lambda: not workers())


async def test_a_question_that_is_dropped_takes_its_worker_along(company, limit):
    limit(cpu_seconds=600, seconds=600)
    harness = harness_with("tools.complete('Now'); any(iter(int, 1))")
    asking = asyncio.create_task(company.ask("Who works here?", NAMES, harness=harness))
    await eventually(lambda: hasattr(company, "model") and len(company.model.requests) == 2)
    asking.cancel()
    await eventually(lambda: not workers())


async def test_the_time_of_its_statements_has_a_limit_and_the_models_is_not_counted(company, monkeypatch):
    monkeypatch.setattr(rpc, "MAX_SECONDS", 0)
    asked = await company.ask("Who?", NAMES, harness=harness_with("tools.complete('Go'); tools.complete('On')"))
    assert asked.outcome == "answered"
    asked = await company.ask("Who?", NAMES, harness=harness_with("tools.probe(draft.sql); tools.probe(draft.sql)"))
    assert error_of(asked) == "a: kept the guard and the database busy for more than 0 s"


async def test_calls_sent_all_at_once_do_not_keep_other_callers_waiting(company, monkeypatch):
    turns, checked_in, check = [0], [], Toolbox.check

    async def other_caller():
        while True:
            turns[0] += 1
            await asyncio.sleep(0)

    def noted(tools, sql):
        checked_in.extend(turns if sql == "SELECT 7" else ())
        return check(tools, sql)

    monkeypatch.setattr(Toolbox, "check", noted)
    calls = b'{"tool": "check", "arguments": {"sql": "SELECT 7"}}\n' * 5
    other = asyncio.create_task(other_caller())
    await company.ask("Who?", NAMES, harness=harness_with(f"{NATIVE}; os.write(0, {calls!r})"))
    other.cancel()
    assert len(set(checked_in)) == 5


async def test_a_sandbox_that_dies_under_a_question_is_an_outage_and_no_error_of_the_skill(company):
    harness = harness_with(f"{NATIVE}; tools.complete('Now'); os.read(0, 1)")
    asking = asyncio.create_task(company.ask("Who?", NAMES, harness=harness))
    await eventually(lambda: hasattr(company, "model") and len(company.model.requests) == 2)
    psutil.Process(FORK_SERVER._running[0].pid).children()[0].kill()
    with pytest.raises(Unavailable, match="sandbox for skills"):
        await asking
    assert (await company.ask("Who?", NAMES, harness=harness_with("pass"))).outcome == "answered"


async def test_no_way_of_ending_leaves_a_process_or_a_descriptor(company):
    await company.ask("Who?", NAMES, harness=harness_with("pass"))
    processes = [psutil.Process(), *psutil.Process(FORK_SERVER._running[0].pid).children()]
    before = {process: process.num_fds() for process in processes}
    for body in ("pass", "1 / 0", "os._exit(0)", "ctypes.string_at(0)") * 2:
        await company.ask("Who?", NAMES, harness=harness_with(f"{NATIVE}; {body}"))
    await eventually(lambda: not workers() and all(process.num_fds() <= held for process, held in before.items()))


async def test_a_sandbox_that_dies_is_started_again(seen):
    FORK_SERVER.start()
    process = FORK_SERVER._running[0]
    psutil.Process(process.pid).children()[0].kill()
    process.wait()
    assert await seen("found = 1") == "1"


def test_the_sandbox_ends_with_a_host_that_is_killed():
    script = (
        "from assistant.sandbox.forkserver import FORK_SERVER; pipe = FORK_SERVER.fork(); print(flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        host.stdout.readline()
        family = psutil.Process(host.pid).children(recursive=True)
        host.kill()
    _, left = psutil.wait_procs(family[1:], timeout=30)
    assert len(family) >= 2 and not left


async def test_the_listed_modules_work_without_files(seen):
    body = """
        from sqlglot.optimizer import optimize
        found = [
            str(datetime.datetime.strptime("14 March 2026", "%d %B %Y").date()),
            calendar.month_name[question.now.month],
            difflib.get_close_matches("nme", ["name"]),
            statistics.mean([decimal.Decimal(1), decimal.Decimal(2)]) == fractions.Fraction(3, 2),
            re.sub(r"\\N{DEGREE SIGN}", "", unicodedata.normalize("NFKD", "é°")).encode("ascii", "ignore"),
            collections.Counter("aab").most_common(1),
            dataclasses.make_dataclass("Pair", ["a"])(1).a,
            {len(copy.deepcopy(optimize("SELECT 1 + 1 AS n", dialect=dialect)).sql(dialect)) for dialect in DIALECTS},
        ]
        print("This goes nowhere.")
    """
    imports = f"import {', '.join(MODULES[1:])}; DIALECTS = 'postgres', 'mysql', 'sqlite', 'duckdb'"
    assert await seen(imports, body) == "['2026-03-14', 'March', ['name'], True, b'e', [('a', 2)], 1, {15}]"


def test_bubblewrap_alone_hides_files_and_network_too(tmp_path, listener):
    """The outer wall, without the filter of system calls."""
    (gold := tmp_path / "gold.sql").write_text(NAMES)
    script = f"""if True:
        import json, os, socket
        paths = {[str(gold), __file__, "/etc/hosts", "/dev", "/proc", "/bin/sh"]}
        seen = [path for path in paths if os.path.exists(path)]
        writable = [path for path in ("/", "/app", "/app/sqlglot", os.__file__) if os.access(path, os.W_OK)]
        print(json.dumps([seen, writable, socket.socket().connect_ex({listener.getsockname()}) != 0, os.getpid()]))
    """
    assert json.loads(subprocess.check_output(forkserver.command("-c", script), env={})) == [[], [], True, 1]
    assert not was_reached(listener)


def test_a_confined_command_has_what_it_is_given_and_no_more(tmp_path, listener):
    require()
    for name in ("work", "work/shown", "secret"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "file").write_text(f"{name}\n")
    script = "cat shown/file ../secret/file; echo $GIVEN > made; echo x > shown/file"
    connect = f"exec 3<> /dev/tcp/127.0.0.1/{listener.getsockname()[1]}"
    paths = {"readable": [tmp_path / "work/shown"], "writable": [tmp_path / "work"], "folder": tmp_path / "work"}
    for network in (False, True):
        line = confine(
            ["/bin/bash", "-c", f"{script}; {connect}"], **paths, environment={"GIVEN": "1"}, network=network
        )
        done = subprocess.run(line, env={}, capture_output=True, text=True)
        assert (done.stdout, done.stderr.count("Read-only file system")) == ("work/shown\n", 1)
        assert was_reached(listener) == network
    assert (tmp_path / "work/made").read_text() == "1\n"


@pytest.mark.parametrize(
    ("program", "reason"),
    [
        (None, "`bwrap` is not on the PATH. Install the package `bubblewrap`"),
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "new namespace. The host must allow"),
    ],
)
async def test_without_a_sandbox_skills_are_refused_with_the_reason(company, tmp_path, monkeypatch, program, reason):
    if program:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{program}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(FORK_SERVER, "_running", None)
    BARE.require_sandbox()
    for attempt in (require, harness_with("pass").require_sandbox):
        with pytest.raises(SetupError, match=reason):
            attempt()
    with pytest.raises(SetupError, match=reason):
        await company.ask("Who works here?", NAMES, harness=harness_with("pass"))


def test_a_filter_that_lets_calls_through_is_no_sandbox(monkeypatch):
    allow_all = (0x7FFF0000_00000006).to_bytes(8, sys.byteorder)
    monkeypatch.setattr(forkserver, "seccomp_filter", lambda: allow_all)
    with pytest.raises(SetupError, match="does not filter system calls"):
        ForkServer().start()
