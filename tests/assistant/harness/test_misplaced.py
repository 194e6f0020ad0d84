import pytest

from policy import Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.harness.conftest import Company

APART = "orders and departments have no key in common. Replace that join with:"


@pytest.mark.parametrize(
    ("draft", "error"),
    [
        (
            "SELECT city FROM orders JOIN departments ON orders.dept_id = departments.id",
            f"{APART} JOIN employees ON orders.employee_id = employees.id "
            "JOIN departments ON employees.dept_id = departments.id.",
        ),
        (
            "SELECT 1 FROM orders o JOIN employees e ON e.id = o.employee_id LEFT JOIN departments d ON d.id = o.dept",
            f"{APART} LEFT JOIN departments AS d ON e.dept_id = d.id.",
        ),
        (
            "SELECT title FROM employees e JOIN departments d ON d.dept_id = e.department",
            "employees and departments are not joined by those columns. "
            "Replace that join with: JOIN departments AS d ON e.dept_id = d.id.",
        ),
        ("SELECT e.city FROM employees e JOIN departments d ON d.id = e.dept_id", "Write d.city, not e.city."),
        (
            "SELECT employees.title FROM employees JOIN employees ON employees.id = employees.dept_id",
            "The name employees stands twice in FROM and JOIN. Join each table once, or give each its own alias.",
        ),
    ],
)
async def test_the_error_says_only_what_to_write(company, draft, error):
    result = await company.ask("Which?", draft, stages={"verify": {"repairs": 0}})
    assert result.message.endswith(f"The error: {error}")


async def test_a_misplaced_withheld_column_is_still_refused(company):
    draft = "SELECT d.salary FROM employees e JOIN departments d ON d.id = e.dept_id"
    assert (await company.ask("Which?", draft)).outcome == "denied"


@on("postgres")
async def test_a_table_in_the_place_of_a_column_is_told(instance):  # noqa: F811
    instance.execute("CREATE TABLE category (id INT, name TEXT); CREATE TABLE tag (tag TEXT)")
    policy = Policy.from_yaml('{version: 1, roles: {staff: {tables: {"*": "*"}}}}')
    shop = Company(instance.database, Guard(instance.database.catalog(), policy))
    result = await shop.ask("Which?", "SELECT category, count(*) FROM category GROUP BY category")
    assert "category is a table, not a column: use a column such as category.name." in result.message
    assert (await shop.ask("Which?", "SELECT tag FROM tag")).message == ""
