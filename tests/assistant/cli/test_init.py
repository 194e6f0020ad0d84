import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote

import pytest
from huggingface_hub import constants

from assistant.cli.init.files import write_setup
from assistant.cli.init.machine import Machine, this_machine
from assistant.cli.init.model import CAPABLE, LARGE, STARTER, first_model, what_to_expect
from assistant.cli.init.policy import first_policy
from assistant.config import load_config
from assistant.config.model import ModelSettings
from assistant.databases import open_database
from assistant.errors import SetupError, Unavailable
from policy import Catalog, Guard, Policy

CONFIG = Path("rolesql.yaml")
ODD_NAMES = ["on", "null", "1.10", "a, b", "it's", 'say "x"', "이름", "*", "tag:x", " x ", "#", "a\nroles: {}", "${X}"]


@pytest.fixture(autouse=True)
def bare_machine(tmp_path, monkeypatch):
    """No GPU, no downloaded model and no hub, in an empty folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    for name, value in (("HF_HUB_CACHE", str(tmp_path / "hub")), ("HF_HUB_OFFLINE", "1")):
        monkeypatch.setenv(name, value)
        monkeypatch.setattr(constants, name, value)  # read from the environment at import
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
    monkeypatch.delenv("DB_PASSWORD", raising=False)


def sqlite_file(script, name="shop.db"):
    with closing(sqlite3.connect(name)) as connection:
        connection.executescript(f"PRAGMA synchronous = OFF; {script}")
    return f"sqlite:///{quote(name)}"


def written_guard(path=CONFIG):
    _, settings = load_config(path).database()
    with open_database(settings.url) as database:
        return Guard(database.catalog(), Policy.from_yaml(settings.policy.read_text(encoding="utf-8")))


def readable(guard):
    clearance = guard.clearance(["staff"], {})
    tables = filter(clearance.can_read, guard.catalog.tables)
    return {table.name: [name for name in table.column_names if clearance.can_read(table, name)] for table in tables}


def test_the_command_writes_a_cautious_policy_without_torch():
    url = sqlite_file(
        """CREATE TABLE people (id, name, Salary, homePhone, card_last4, 연봉, shipping, discard);
        CREATE TABLE payroll (gross); CREATE VIEW pay_band AS SELECT salary AS band FROM people"""
    )
    script = "import sys; sys.modules['torch'] = None; from assistant.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", script, "init", url], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "the small starter release" in done.stderr and load_config(CONFIG).model == STARTER

    sqlite_file("ALTER TABLE people ADD COLUMN later")
    guard = written_guard()
    assert readable(guard) == {"people": ["id", "name", "shipping", "discard"]}
    assert [guard.check(test.sql, test.roles).allowed for test in guard.policy.tests] == [True, False]


def test_keys_and_flags_are_granted_and_pay_and_pictures_are_not():
    granted = "address_id INT, creditcardid INT, salariedflag INT, email_verified BOOL, has_photo INT, row_uuid BLOB"
    withheld = (
        "picture BLOB, photo_url TEXT, scan BLOB, rate REAL, hourly_rate REAL, email_id TEXT, national_id INT, "
        "religion_id INT, salary_band_id INT, token_id UUID, medical_flag BOOL, bonus_paid INT"
    )
    url = sqlite_file(
        f"""CREATE TABLE staff ({granted}, {withheld}); CREATE TABLE employeepayhistory (id INT, rate REAL);
        CREATE TABLE payment (amount REAL); CREATE TABLE film (rental_rate REAL)"""
    )
    write_setup(url, CONFIG, None, print)
    columns = [column.split()[0] for column in granted.split(", ")]
    assert readable(written_guard()) == {"staff": columns, "payment": ["amount"], "film": ["rental_rate"]}


@pytest.mark.parametrize(
    ("dialect", "more", "expected"),
    [("postgres", "", {"shifts": ["id"]}), ("postgres", "CREATE TABLE t (a INT)", {"t": ["a"]}), ("mysql", "", {})],
)
def test_other_schemas_are_granted_only_where_they_hold_all_the_data(dialect, more, expected):
    catalog = Catalog.from_ddl(f"CREATE TABLE hr.shifts (id INT, wage INT); {more}", dialect, "shop")
    guard = Guard(catalog, Policy.from_yaml(first_policy(catalog)))
    assert readable(guard) == expected
    assert all(guard.check(test.sql, test.roles).allowed == (test.expect == "allow") for test in guard.policy.tests)


def test_odd_names_read_back_as_themselves():
    names = ['"' + name.replace('"', '""') + '"' for name in ODD_NAMES]
    tables = [f"CREATE TABLE {name} ({', '.join(names)}, secret)" for name in names]
    url = sqlite_file("; ".join([*tables, f"CREATE VIEW v AS SELECT * FROM {names[0]}"]), "50% ${of}?.db")
    write_setup(url, Path("conf/my.yaml"), "my shop", print)
    assert readable(written_guard("conf/my.yaml")) == dict.fromkeys(ODD_NAMES, ODD_NAMES)


@pytest.mark.parametrize("existing", ["rolesql.yaml", "policy.yaml"])
def test_nothing_is_overwritten(existing):
    url = sqlite_file("CREATE TABLE t (a)")
    Path(existing).write_text("mine")
    with pytest.raises(SetupError, match="never overwrites"):
        write_setup(url, CONFIG, None, print)
    assert {path.name: path.read_text() for path in Path().glob("*.yaml")} == {existing: "mine"}


def test_a_failure_writes_nothing():
    with pytest.raises(Unavailable):
        write_setup("sqlite:///absent.db", CONFIG, None, print)
    assert not any(Path().iterdir())
    with pytest.raises(SetupError, match="no tables"):
        write_setup(sqlite_file("SELECT 1"), CONFIG, None, print)
    for config, message in (("policy.yaml", "policy's name"), ("x" * 300, "Cannot write")):
        with pytest.raises(SetupError, match=message):
            write_setup(sqlite_file("CREATE TABLE IF NOT EXISTS t (a)"), Path(config), None, print)
    assert not any(Path().glob("*.yaml"))


@pytest.mark.parametrize("form", ["{0}:{1}@{2}", "{0}@{2}?password={1}", "{0}:${{MINE}}@{2}"])
def test_the_password_stays_out_of_the_files_and_still_works(form, postgres, postgres_url, monkeypatch):
    password, name = "s3cr@t/+%41 비밀", postgres_url.rpartition("/")[2]
    monkeypatch.setenv("MINE", password)
    postgres.execute(f"CREATE USER {name} PASSWORD '{password}'; CREATE TABLE t (a INT)", name)
    said = []
    url = "postgresql://" + form.format(name, quote(password, safe=""), postgres_url.partition("@")[2])
    write_setup(url, CONFIG, None, said.append)
    assert "s3cr" not in "".join([*said, *(path.read_text() for path in Path().glob("*.yaml"))])
    assert readable(written_guard()) == {"t": ["a"]}
    assert CONFIG.stat().st_mode & 0o077 == 0
    if "MINE" in form:
        assert not Path(".rolesql").exists()
    else:
        assert Path(".rolesql/secrets/DB_PASSWORD").stat().st_mode & 0o077 == 0


@pytest.fixture
def hub(monkeypatch):
    """A hub that serves the models whose names are added to the set."""
    offered = set()

    class Handler(BaseHTTPRequestHandler):
        def do_HEAD(self):
            self.send_response(200 if self.path.split("/")[2] in offered else 403)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url + "/{repo_id}/resolve/{revision}/{filename}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield offered
        server.shutdown()


BOTH = {"Qwen3.5-9B", "SmolLM3-3B"}
LAPTOP = Machine(0, 8.3, 4, "avx2")


def pretend(monkeypatch, machine):
    monkeypatch.setattr("assistant.cli.init.model.this_machine", lambda: machine)


@pytest.mark.parametrize(
    ("machine", "offered", "expected", "refusals"),
    [
        (Machine(81559, 64, 8, "vnni"), BOTH, LARGE, 0),
        (Machine(81559, 64, 8, "vnni"), {"SmolLM3-3B"}, CAPABLE, 1),
        (Machine(8192, 8, 2, "other"), BOTH, CAPABLE, 0),
        (Machine(4096, 16, 4, "avx2"), BOTH, ModelSettings(name=CAPABLE.name, device="cpu"), 0),
        (Machine(0, 8, 1, "vnni"), BOTH, CAPABLE, 0),
        (Machine(0, 17, 8, "apple"), BOTH, CAPABLE, 0),
        (LAPTOP, BOTH, CAPABLE, 0),
        (LAPTOP, set(), STARTER, 1),
        (Machine(0, 4, 8, "vnni"), BOTH, STARTER, 0),
        (Machine(0, 8, 1, "avx2"), BOTH, STARTER, 0),
        (Machine(0, 8.6, 8, "apple"), BOTH, STARTER, 0),
        (Machine(0, 64, 16, "other"), BOTH, STARTER, 0),
    ],
)
def test_the_model_suits_the_machine(hub, monkeypatch, machine, offered, expected, refusals):
    hub.update(offered)
    pretend(monkeypatch, machine)
    said = []
    write_setup(sqlite_file("CREATE TABLE t (a INT)"), CONFIG, None, said.append, may_download=True)
    assert load_config(CONFIG).model.model_dump() == expected.model_dump()
    assert sum("403" in line for line in said) == refusals
    assert any("downloads" in line for line in said)
    assert any("% of the demo" in line for line in said) == (expected != LARGE)


def test_a_script_gets_no_large_download_unasked(hub, monkeypatch):
    hub.update(BOTH)
    pretend(monkeypatch, LAPTOP)
    said = []
    assert first_model(said.append, may_download=False) == STARTER
    assert "6.2 GB" in said[-1] and "--download" in said[-1]


def test_a_downloaded_model_needs_no_hub(monkeypatch):
    pretend(monkeypatch, LAPTOP)
    cached, commit = Path(constants.HF_HUB_CACHE, "models--HuggingFaceTB--SmolLM3-3B"), "a" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs/main").write_text(commit)
    said = []
    assert first_model(said.append) == STARTER and "HF_HUB_OFFLINE is set" in said[-1]
    (cached / f"snapshots/{commit}/model.safetensors").touch()
    assert first_model(print, may_download=False) == CAPABLE
    assert "downloads" not in " ".join(what_to_expect(CAPABLE))


@pytest.mark.parametrize(("flags", "processor"), [("avx2 avx_vnni", "vnni"), ("avx avx2", "avx2"), ("asimd", "other")])
def test_the_machine_is_read_within_a_containers_limits(tmp_path, flags, processor):
    files = {
        "nvidia-smi": "#!/bin/sh\nprintf '%s\\n' 8192 [N/A] 81559",
        "proc/cpuinfo": f"flags\t: fpu {flags}\n",
        "sys/fs/cgroup/memory.max": "500000000\n",
        "sys/fs/cgroup/cpu.max": "50000 100000\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    Path("nvidia-smi").chmod(0o755)
    assert this_machine(tmp_path) == Machine(81559, 0.5, 0.5, processor)
