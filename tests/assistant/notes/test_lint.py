NOTES = """\
descriptions:
  Employees.Salary: yearly
  employees.salry: yearly
  employes: people
  payroll.gross: hidden from most
glossary:
  pay: employees.wage, e.g. at example.com
metrics:
  - {name: cost, sql: SUM(employees.salary)}
  - {name: gross, sql: SUM(employees.gross)}
joins:
  - employees.dept_id = departments.id
  - employees.dept = departments.id
filters:
  employees: left_on IS NULL
verified:
  - {question: Mine, sql: "SELECT name FROM employees WHERE dept_id = :dept"}
  - {question: Hired today, sql: "SELECT 1 FROM employees WHERE name = '2025-03-04'"}
  - question: Top {n} of {team}
    sql: SELECT name FROM departments WHERE name = :team LIMIT :n
    parameters: {n: number, team: departments.title}
"""


async def test_lint_names_each_note_that_cannot_be_used(site, local):
    (site.folder / "notes.yaml").write_text(NOTES)
    site.configure(database={"notes": "notes.yaml"})
    findings = (await local.json("policy", "lint", "--strict", status=1))["findings"]
    assert [(found["line"], found["message"]) for found in findings if found["file"] == "notes.yaml"] == [
        (3, "There is no column 'employees.salry'. Did you mean 'salary'?"),
        (4, "There is no table 'employes'. Did you mean 'employees'?"),
        (7, "There is no column 'employees.wage'."),
        (10, "There is no column 'employees.gross'."),
        (13, "There is no column 'employees.dept'. Did you mean 'dept_id'?"),
        (15, "There is no column 'left_on'."),
        (18, "Its question speaks from the present, and its SQL has a fixed date. Use a period parameter."),
        (19, "There is no column 'departments.title'."),
    ]
    assert "notes.yaml, line 3: warning" in await local("policy", "lint")
