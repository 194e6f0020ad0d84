import pytest

from assistant.harness import Harness, Notes, Question, Toolbox, answer
from assistant.models import Completion, ContextOverflow
from tests.assistant.harness.conftest import NOW
from tests.scripted import ScriptedModel

RULES_ONLY = {"verify": {"repairs": 0}, "evidence": None}


@pytest.mark.parametrize(
    ("draft", "rows"),
    [
        ("SELECT títle FROM employées WHERE id = 2", [("Writer",)]),
        ("SELECT employees.title FROM employees AS e WHERE e.id = 2", [("Writer",)]),
        ("SELECT id FROM employees e JOIN (SELECT 2 AS n) AS two ON n = employees.id", [(2,)]),
        ("SELECT id FROM employees e JOIN departments d ON d.id = e.id WHERE city = 'Lisbon'", [(2,)]),
    ],
)
async def test_rules_repair_names_without_the_model(company, draft, rows):
    assert await company.rows(await company.ask("Which?", draft, stages=RULES_ONLY)) == rows
    assert len(company.model.requests) == 1


@pytest.mark.parametrize(
    ("draft", "hint"),
    [
        ("SELECT shoe_size FROM employees", "no column 'shoe_size'"),
        ("SELECT titel FROM employees", "Did you mean 'title'?"),
        ("SELECT title FROM employee", "Did you mean 'employees'?"),
        ("SELECT name FROM employees WHERE city = 'Lisbon'", "The schema has departments.city."),
        ("SELECT departments.name FROM employees", "departments is not in FROM"),
        ("SELECT e.city FROM employees e JOIN departments d ON d.id = e.dept_id", "Write d.city, not e.city."),
        ("SELECT name FROM employees e JOIN departments d ON d.id = e.dept_id", "ambiguous"),
        ("SELECT id FROM employees e LEFT JOIN departments d ON d.id = e.id", "ambiguous"),
        ("SELECT employees.name FROM employees a JOIN employees b ON a.id = b.dept_id", "no table 'employees'"),
        ("SELECT title FROM employees e JOIN departments d ON d.dept_id = e.dept_id", "ON e.dept_id = d.id"),
        ("SELECT title FROM employees JOIN employees ON employees.id = employees.dept_id", "stands twice"),
    ],
)
async def test_no_name_or_join_is_guessed(company, draft, hint):
    result = await company.ask("Which?", draft, stages=RULES_ONLY)
    assert (result.outcome, result.reason, result.verdict) == ("unanswerable", "no_working_query", None)
    assert hint in result.message


@pytest.mark.parametrize(
    ("draft", "join"),
    [
        ("SELECT city FROM employees", "JOIN departments ON employees.dept_id = departments.id"),
        ("SELECT 1 FROM (SELECT e.city FROM employees e) AS t", "JOIN departments ON e.dept_id = departments.id"),
        ("SELECT e.city FROM employees e JOIN departments d ON d.id = e.dept_id", None),
        ("SELECT city FROM employees a JOIN employees b ON a.id = b.id", None),
    ],
)
async def test_a_repair_is_told_the_join_that_it_lacks(company, draft, join):
    await company.ask("Which?", [draft, "SELECT city FROM departments"])
    told = company.model.requests[1].messages[-1].content
    assert f"Add {join}," in told if join else "JOIN" not in told


@pytest.mark.parametrize("draft", ["SELECT sálary FROM employees", "SELECT salary FROM departments"])
async def test_a_withheld_name_is_refused_however_it_is_written(company, draft):
    result = await company.ask("Pay?", [draft, "SELECT title FROM employees"])
    assert (result.outcome, result.verdict.withheld) == ("denied", ["employees.salary"])


async def test_no_repair_swaps_a_withheld_column_for_a_permitted_one(company):
    result = await company.ask("Pay?", ["SELECT salary, zzz FROM employees", "SELECT title FROM employees"])
    assert (result.outcome, result.reason) == ("denied", "column_withheld")
    assert len(company.model.requests) == 1


async def test_a_hidden_table_is_not_repaired_into_existence(company):
    result = await company.ask("Why?", "SELECT reason FROM layoff", stages=RULES_ONLY)
    assert result.outcome == "unanswerable"
    assert "layoffs" not in repr(result)


@pytest.mark.parametrize(
    ("draft", "error", "salted"),
    [("SELECT zzz FROM employees", "zzz", False), ("SELECT name FROM employees WHERE count(*) > 1", "aggregate", True)],
)
async def test_the_error_goes_back_to_the_model(company, draft, error, salted):
    result = await company.ask("How many?", [draft, "SELECT count(*) FROM employees"])
    assert await company.rows(result) == [(3,)]
    repair = company.model.requests[1]
    assert error in repair.messages[-1].content
    assert bool(repair.cache_salt) == salted


async def test_repairs_are_bounded(company):
    result = await company.ask("Which?", [f"SELECT zzz{n} FROM employees" for n in range(9)])
    assert (result.outcome, result.usage.calls) == ("unanswerable", 3)


async def test_a_query_that_was_cut_short_is_no_answer(company):
    result = await company.ask("Who is in Seoul?", [[Completion("SELECT name FROM employees", finished=False)]])
    assert (result.outcome, result.usage.malformed) == ("unanswerable", 1)


@pytest.mark.parametrize("draft", ["SELECT salary FROM employees", "SELECT 1 INTO x FROM orders", "DELETE FROM orders"])
async def test_a_harness_with_no_optional_stage_is_still_guarded(company, draft):
    bare = {"link": None, "evidence": None, "verify": None, "vote": None}
    result = await company.ask("Do it", draft, stages=bare)
    assert result.outcome in ("denied", "unanswerable")
    assert result.verdict is None or result.verdict.sql is None


async def test_a_column_of_a_cte_is_not_moved_to_a_table(company):
    sql = """WITH teams AS (SELECT id, name FROM departments)
    SELECT t.name, employees.name
    FROM orders o JOIN employees e ON e.id = o.employee_id JOIN teams t ON t.id = e.dept_id"""
    rows = await company.rows(await company.ask("Which?", sql, stages=RULES_ONLY))
    assert rows == [("Marketing", "Bo Quill"), ("Support", "Ada Vann")]


@pytest.mark.parametrize("draft", ["SELECT total_2024 FROM sales_2023", "SELECT total_2023 FROM sales_2024"])
async def test_a_name_with_other_digits_is_another_name(company_from, draft):
    shop = company_from("CREATE TABLE sales_2024 (total_2024);", 'version: 1\nroles: {staff: {tables: {"*": "*"}}}')
    assert (await shop.ask("Which?", draft, stages=RULES_ONLY)).outcome == "unanswerable"


async def test_no_repair_drops_an_attribute_that_the_caller_lacks(company):
    company.clearance = lambda role: company.guard.clearance([role], {})
    drafts = ["SELECT name FROM employees WHERE dept_id = :dept", "SELECT name FROM employees"]
    result = await company.ask("Who is in my team?", drafts)
    assert (result.outcome, result.reason) == ("denied", "attribute_missing")


async def test_a_repair_that_overflows_the_context_leaves_the_samples(company):
    def script(request):
        if len(request.messages) > 2:
            raise ContextOverflow("too long")
        return "SELECT count(*) FROM employees" if request.temperature else "SELECT zzz FROM employees"

    tools = Toolbox(ScriptedModel(script), company.clearance("staff"), company.database, Notes())
    assert await company.rows(await answer(Harness.load("default"), Question("How many?", NOW), tools)) == [(3,)]


async def test_reasoning_that_was_cut_short_is_no_answer(company):
    reasoning = Completion("Perhaps SELECT name FROM employees; no, that lacks", finished=False)
    assert (await company.ask("Who is in Seoul?", [[reasoning]])).outcome == "unanswerable"
