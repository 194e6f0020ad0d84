"""`rolesql policy lint | test | explain | diff | import`, as an admin runs them."""

import json
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import pytest

from assistant.cli import main
from tests.policy.rules.company import DDL

POLICY = """\
version: 1
roles:
  staff:
    tables:
      departments: "*"
      employees: [id, name]
tests:
  - {roles: [staff], sql: SELECT salary FROM employees, expect: deny}
"""


def alter(sql: str) -> None:
    with closing(sqlite3.connect("company.db")) as connection:
        connection.executescript(sql)


def edit(old: str, new: str, to: str = "policy.yaml") -> None:
    Path(to).write_text(POLICY.replace(old, new), encoding="utf-8")


def configure(url: str) -> None:
    Path("rolesql.yaml").write_text(f"databases:\n  company: {{url: '{url}', policy: policy.yaml}}\n")


@pytest.fixture
def run(tmp_path, monkeypatch, capsys, command):
    monkeypatch.setattr("assistant.cli.build_app", lambda: command)
    monkeypatch.chdir(tmp_path)
    alter(DDL)
    configure("sqlite:///company.db")
    edit("", "")

    def run(arguments: str, status: int = 0) -> str:
        monkeypatch.setattr(sys, "argv", ["rolesql", "policy", *arguments.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        assert ended.value.code == status, out + err
        return out if "--json" in arguments else out + err

    return run


def test_lint_gives_line_and_suggestion(run):
    assert run("lint") == "0 errors, 0 warnings.\n"
    edit("[id, name]", "[id, nme]")
    assert run("lint", 1).startswith("policy.yaml, line 6: error: 'nme' is no column of employees. Did you mean 'name'")
    [finding] = json.loads(run("lint --json", 1))["findings"]
    assert (finding["line"], finding["code"]) == (6, "unknown_column")


def test_a_cycle_fails_lint_and_a_malformed_file_is_bad_input(run):
    edit("    tables:", "    inherits: [staff]\n    tables:")
    assert "inheritance cycle" in run("lint", 1)
    edit("    tables:", "\ttables:")
    assert "line 4" in run("lint", 2)


def test_lint_warns_of_a_new_column_until_it_is_accepted(run):
    run("lint")
    alter("ALTER TABLE departments ADD budget INTEGER")
    assert "new column departments.budget" in run("lint")
    run("lint --strict", 1)
    run("lint --accept")
    run("lint --strict")


def test_a_ddl_file_needs_no_configuration(run):
    Path("rolesql.yaml").unlink()
    Path("schema.sql").write_text(DDL, encoding="utf-16")
    run("lint policy.yaml --ddl schema.sql --dialect sqlite")
    assert run("test policy.yaml --ddl schema.sql") == "1 passed, 0 failed.\n"


def test_a_failed_test_is_shown(run):
    edit("[id, name]", '"*"')
    assert "line 8: SELECT salary FROM employees as staff: expected deny, got allow" in run("test", 1)
    assert json.loads(run("test --json", 1))["passed"] is False


def test_explain(run):
    assert "id, name  <- roles.staff.tables.employees (line 6)" in run("explain --role staff")
    [caller] = json.loads(run("explain --table employees --json"))
    assert caller["tables"][0]["columns"] == ["id", "name"]


def test_names_cannot_steer_the_terminal(run):
    alter('ALTER TABLE departments ADD "\x1b[2J[red]" TEXT')
    assert "\\x1b[2J[red]" in run("explain")


def test_diff(run):
    edit("[id, name]", "[id, salary]", to="next.yaml")
    assert run("diff next.yaml").splitlines()[1:] == ["+ staff gains employees.salary", "- staff loses employees.name"]
    run("diff policy.yaml next.yaml --fail-on-gain", 1)
    run("apply")
    edit("[id, name]", "[id]")
    found = json.loads(run("diff --fail-on-gain --json"))
    assert (found["from"], [change["name"] for change in found["changes"]]) == ("revision 1", ["employees.name"])


def test_import_from_a_file(run):
    Path("grants.sql").write_text("GRANT SELECT (id, name) ON Employees TO staff;")
    run("import grants.sql --out new.yaml")
    assert "- staff loses departments" in run("diff new.yaml --fail-on-gain")
    assert "--force" in run("import grants.sql --out new.yaml", 2)
    Path("grants.sql").write_text(DDL)
    assert "grants nothing" in run("import grants.sql --out new.yaml --force", 2)


def test_import_from_a_live_postgresql_with_no_special_rights(run, postgres, postgres_url):
    postgres.execute(
        f"""{DDL} CREATE ROLE importer LOGIN PASSWORD 'secret'; CREATE ROLE reps;
        GRANT SELECT (id, name) ON customers TO reps; ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
        CREATE POLICY own ON customers TO reps
            USING (rep_id = current_setting('app.rep')::int AND country IN ('KR', 'PT'));
        CREATE VIEW mine WITH (security_invoker) AS SELECT id FROM employees; GRANT SELECT ON mine TO reps;""",
        postgres_url.rpartition("/")[2],
    )
    configure(postgres_url.replace("postgres@", "importer:secret@"))
    notes = run("import --out policy.yaml --force")
    assert "needs the attribute 'app_rep'" in notes
    assert "The view 'mine' is left out" in notes
    run("lint")
    [table] = json.loads(run("explain --role reps --attribute app_rep=3 --json"))[0]["tables"]
    assert (table["table"], table["columns"]) == ("customers", ["id", "name"])
    assert ":app_rep" in table["grants"][0]["rows"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lint nonesuch.yaml", "cannot read nonesuch.yaml"),
        ("lint .", "cannot read ."),
        ("lint --ddl policy.yaml", "policy.yaml, line 1"),
        ("lint --dialect mysql", "Add --ddl"),
        ("lint --seen policy.yaml", "not a list of columns"),
        ("lint --database other", "no database 'other'"),
        ("explain --role staf", "Did you mean 'staff'"),
        ("explain staff", "--role staff"),
        ("explain --table employes", "Did you mean 'employees'"),
        ("diff", "No revision is recorded"),
        ("import", "PostgreSQL only"),
    ],
)
def test_bad_input_names_its_cause(run, arguments, message):
    assert message in run(arguments, 2)
