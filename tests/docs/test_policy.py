"""The policies and the console output in docs/policy.md, run as they are printed."""

import re
import sys
from contextlib import closing, suppress
from pathlib import Path

import pytest

from assistant.cli import main
from policy.tools import lint, run_tests
from tests.policy.rules.company import DDL, ROWS
from tests.policy.sql.engines import DIALECTS, Engine

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/policy.md").read_text(encoding="utf-8")


def block(page: str, heading: str, language: str = "yaml") -> str:
    return re.search(rf"(?ms)^#+ {re.escape(heading)}$.*?^```{language}\n(.*?)^```", page)[1]


EXAMPLE = block(PAGE, "The policy file")
SCHEMA = DDL.partition("CREATE VIEW")[0] + block(PAGE, "Averages without individuals", "sql") + ";"


@pytest.fixture(params=DIALECTS, scope="module")
def engine(request):
    server = {"postgres": "postgres", "mysql": "mariadb"}.get(request.param)
    with closing(Engine(request.param, server and request.getfixturevalue(server))) as engine:
        engine.execute(SCHEMA + ROWS)
        yield engine


def asker(engine, heading, role, page=PAGE):
    """Gives a statement's rows under this section's policy, or the reason for its refusal."""
    guard = engine.guard(block(page, heading), SCHEMA)
    assert lint(guard.policy, guard.catalog) == []
    assert all(result.passed for result in run_tests(guard.policy, guard.catalog))

    def ask(sql, **attributes):
        verdict = guard.check(sql, [role], attributes)
        if not verdict.allowed:
            return verdict.reason
        result = engine.run(verdict.sql)
        return result.error or " ".join(sorted(result.rows))

    return ask


def test_the_first_example(engine):
    ask = asker(engine, "The policy file", "sales")
    assert ask("SELECT name, email FROM customers", country="KR") == "('Alder', '***') ('Cedar', '***')"
    assert ask("SELECT card_last4 FROM customers", country="KR") == "column_withheld"


def test_the_readmes_example(engine):
    ask = asker(engine, "On your own database", "sales", (ROOT / "README.md").read_text(encoding="utf-8"))
    assert ask("SELECT name, email FROM customers", country="KR") == "('Alder', '***') ('Cedar', '***')"
    assert ask("SELECT name FROM employees ORDER BY salary") == "column_withheld"


def test_a_managers_own_reports(engine):
    ask = asker(engine, "A manager's own reports", "manager")
    salaries = "SELECT name, salary FROM employees"
    assert ask("SELECT COUNT(name) FROM employees", employee_id=2) == "(4,)"
    assert ask(salaries, employee_id=1) == "('Bo', 600) ('Cy', 300) ('Di', 500)"
    assert ask(salaries, employee_id=2) == "('Cy', 300)"
    assert ask(salaries, employee_id=3) == ""
    assert ask(salaries) == "attribute_missing"


def test_a_reps_customers_and_their_invoices(engine):
    ask = asker(engine, "A rep's customers and their invoices", "rep")
    assert ask("SELECT total FROM invoices", employee_id=4) == "(20,) (40,) (80,)"
    joined = "SELECT name, total FROM invoices i LEFT JOIN customers c ON c.id = i.customer_id"
    assert ask(joined, employee_id=3) == "('Alder', 10)"


def test_averages_without_individuals(engine):
    ask = asker(engine, "Averages without individuals", "analyst")
    averages = "SELECT name, CAST(average_salary AS INTEGER) FROM salary_by_department JOIN departments ON id = dept_id"
    assert ask(averages) == "('Tools', 600)"
    assert ask("SELECT AVG(salary) FROM employees") == "table_withheld"


@pytest.mark.parametrize("command", ["lint", "explain", "diff"])
def test_the_output_shown(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("schema.sql").write_text(SCHEMA)
    Path("policy.yaml").write_text(EXAMPLE.replace("name, dept_id", "nme, dept_id") if command == "lint" else EXAMPLE)
    edited = EXAMPLE.replace("dept_id]", "dept_id, manager_id, region]")
    Path("next.yaml").write_text(edited.replace("redact}", "redact, name: last4}"))
    typed, shown = block(PAGE, command, "console").split("\n", 1)
    monkeypatch.setattr(sys, "argv", [*typed.split()[1:], *["policy.yaml"] * (command != "diff"), "--ddl=schema.sql"])
    with suppress(SystemExit):
        main()
    assert capsys.readouterr().out == shown


def test_every_finding_is_documented():
    source = "".join((ROOT / "policy" / name).read_text() for name in ("tools/lint.py", "rules/reader.py"))
    exposures = re.findall(
        r'(?:rule|source|child|parent), "(\w+_\w+)"', (ROOT / "policy/tools/exposures.py").read_text()
    )
    codes = set(re.findall(r'(?:"error"|"warning"|BrokenReference\(source, [\w.]+), "(\w+_\w+)"', source))
    codes.update(exposures)
    section = PAGE.partition("### lint")[2].partition("###")[0]
    assert codes == set(re.findall(r"`([a-z]+_[a-z]+)`", "".join(re.findall(r"(?m)^\|[^|]*", section))))
