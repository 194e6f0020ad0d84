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
from assistant.cli.init.model import first_model
from assistant.cli.init.policy import first_policy
from assistant.config import load_config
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
    assert (
        "Cannot download Qwen/Qwen3.5-2B: HF_HUB_OFFLINE is set" in done.stderr
        and "SmolLM2" in load_config(CONFIG).model.name
    )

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


@pytest.mark.parametrize(
    ("gpus", "offered", "backend", "name", "refusals"),
    [
        ("8192 81559", {"Qwen3.5-9B", "Qwen3.5-2B"}, "vllm", "Qwen3.5-9B", 0),
        ("8192 [N/A]", {"Qwen3.5-9B", "Qwen3.5-2B"}, "embedded", "Qwen3.5-2B", 0),
        ("81559", {"Qwen3.5-2B"}, "embedded", "Qwen3.5-2B", 1),
        (None, set(), "embedded", "SmolLM2-1.7B-Instruct", 1),
    ],
)
def test_the_model_suits_the_machine(hub, gpus, offered, backend, name, refusals):
    hub.update(offered)
    if gpus:
        Path("nvidia-smi").write_text(f"#!/bin/sh\nprintf '%s\\n' {gpus}")
        Path("nvidia-smi").chmod(0o755)
    said = []
    model = first_model(said.append)
    assert (model.backend, model.name.partition("/")[2]) == (backend, name)
    assert ["403" in line for line in said] == [True] * refusals


def test_a_downloaded_model_needs_no_hub():
    cached, commit = Path(constants.HF_HUB_CACHE, "models--Qwen--Qwen3.5-2B"), "a" * 40
    for folder in ("refs", f"snapshots/{commit}"):
        (cached / folder).mkdir(parents=True)
    (cached / "refs/main").write_text(commit)
    assert "SmolLM2" in first_model(print).name
    (cached / f"snapshots/{commit}/model.safetensors").touch()
    assert first_model(print).name == "Qwen/Qwen3.5-2B"
