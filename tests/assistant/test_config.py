from pathlib import Path

import pytest

from assistant.config import load_config
from assistant.databases.urls import file_of, server_of
from assistant.errors import BadRequest, NotFound, SetupError

ONE = "databases:\n  shop:\n    url: sqlite:///data/shop.db\n    policy: policy.yaml\n"


@pytest.fixture
def load(tmp_path):
    def load(text, folder=tmp_path, encoding="utf-8"):
        folder.mkdir(exist_ok=True)
        (folder / "rolesql.yaml").write_bytes(text.encode(encoding))
        return load_config(folder / "rolesql.yaml")

    return load


def test_paths_start_at_the_files_folder(load, tmp_path):
    folder = tmp_path / "50% of? 팀"
    config = load(f"{ONE}    notes: /etc/notes.yaml\nmodel: {{adapter: tuned}}\n", folder)
    name, shop = config.database()
    assert (name, config.folder, config.model.adapter) == ("shop", folder, folder / "tuned")
    assert (shop.policy, shop.notes) == (folder / "policy.yaml", Path("/etc/notes.yaml"))
    assert (file_of(shop.url), file_of(config.state)) == (folder / "data/shop.db", folder / ".rolesql/state.db")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_people_save_them(load, encoding):
    assert load(ONE.replace("\n", "\r\n"), encoding=encoding) == load(ONE)


@pytest.mark.parametrize("password", ["p@ss/w:rd#?&=+", "100%41", "비밀 번호", "${OTHER}", "a\nmodel: {}", "'\"\\"])
def test_a_password_may_hold_any_character(load, monkeypatch, password):
    monkeypatch.setenv("SECRET", password)
    monkeypatch.setenv("PLACE", "db:5433")
    config = load(
        "databases:\n"
        "  a: &a\n    url: postgresql://me:${SECRET}@${PLACE}/x\n    policy: ${SECRET}\n"
        "  b:\n    url: postgresql://me@db/x?password=${SECRET}&sslmode=require\n    policy: $${kept}\n"
        "  c: *a\n"
    )
    a, b, c = config.databases.values()
    assert (server_of(a.url).password, server_of(a.url).port, a) == (password, 5433, c)
    assert (server_of(b.url).query["password"], b.policy.name) == (password, "${kept}")
    assert "postgresql" not in repr(config)


def test_a_variable_may_be_the_whole_url_or_come_from_a_file(load, monkeypatch, tmp_path):
    text = ONE.replace("sqlite:///data/shop.db", "${URL}")
    (tmp_path / ".rolesql/secrets").mkdir(parents=True)
    (tmp_path / ".rolesql/secrets/URL").write_text("mysql://me:a%40b@db/file\n")
    assert load(text).database()[1].url == "mysql://me:a%40b@db/file"
    monkeypatch.setenv("URL", "mysql://db/environment")
    assert load(text).database()[1].url == "mysql://db/environment"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'databases' is missing"),
        ("- a", "must be a mapping"),
        ("databases: {}", "at least 1"),
        (ONE.replace("policy:", "polcy:"), r"4: unknown key 'databases.shop.polcy'.*policy"),
        (f"{ONE}modle: {{}}", "'modle'.*model"),
        (f"{ONE}model: {{bakend: vllm}}", "bakend.*backend"),
        (f"{ONE}    time_zone: Seoul", "5: .*IANA"),
        (f"{ONE}    time_zone: ../x", "IANA"),
        (f"{ONE}state: postgresql://me:s3cr@db/${{NOT_SET_ANYWHERE}}", "5: .*NOT_SET_ANYWHERE is not set"),
        (f"{ONE}state: postgresql://me:${{s3cr@db/x", r"as \$\{NAME\}"),
        (f"{ONE}state: [postgresql://me:s3cr@db/x]", "state: .*string"),
        (f"{ONE}state: 'postgresql://me:s3cr@db/x", "not valid YAML"),
        ("databases:\n  shop: postgresql://me:s3cr@db/x", "must be a mapping"),
        (f"{ONE}version: 2\nfuture: 1", "Upgrade rolesql"),
    ],
)
def test_an_error_names_its_place_and_no_password(load, text, message):
    with pytest.raises(SetupError, match=message) as caught:
        load(text)
    assert "rolesql.yaml" in str(caught.value) and "s3cr" not in str(caught.value)


def test_a_missing_file_points_at_init(tmp_path):
    with pytest.raises(SetupError, match="rolesql init"):
        load_config(tmp_path / "rolesql.yaml")
    with pytest.raises(SetupError, match="cannot read"):
        load_config(tmp_path)


def test_choosing_a_database(load):
    config = load(f"{ONE}  payroll: {{url: 'sqlite:///p.db', policy: p.yaml}}")
    assert config.database("payroll")[0] == "payroll"
    with pytest.raises(BadRequest, match="shop, payroll"):
        config.database()
    with pytest.raises(NotFound, match="mean 'payroll'"):
        config.database("payrol")
