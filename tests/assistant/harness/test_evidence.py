import pytest

from assistant.harness import Notes, Turn


@pytest.mark.parametrize(
    ("condition", "hint"),
    [
        ("name = 'Bo Quil'", "employees.name: 'Bo Quil'. Did you mean 'Bo Quill'?"),
        ("name = 'Ada'", "employees.name: 'Ada'. Did you mean 'Ada Venn' or 'Ada Vann'?"),
        ("title = 'Lisbon'", "employees.title: 'Lisbon'. Did you mean 'Lisbon' in departments.city?"),
        ("dept_id = 'Marketing'", "employees.dept_id: 'Marketing'. Did you mean 'Marketing' in departments.name?"),
        ("title = 'marker-a'", "employees.title: 'marker-a'."),
    ],
)
async def test_an_absent_value_is_answered_as_asked_with_readable_suggestions(company, condition, hint):
    result = await company.ask("Who?", f"SELECT name FROM employees WHERE {condition}")
    assert (await company.rows(result), result.message) == ([], f"There is no such value in {hint}")


async def test_a_value_stays_in_the_column_that_the_question_names(company):
    result = await company.ask("Who has the title Support?", "SELECT name FROM employees WHERE title = 'Support'")
    assert await company.rows(result) == []


async def test_another_number_is_no_misspelling(company):
    result = await company.ask("Total of INV-1002?", "SELECT total FROM orders WHERE code = 'INV-1002'")
    assert await company.rows(result) == []


async def test_a_filtered_value_is_not_respelled_as_a_visible_one(company):
    result = await company.ask("Ada Venn's title?", "SELECT title FROM employees WHERE name = 'Ada Venn'", "lead")
    assert await company.rows(result) == []
    assert "no such value in what you may read of employees.name" in result.message


@pytest.mark.parametrize(
    ("question", "condition", "doubted"),
    [
        ("Orders over 100", "total > 100", False),
        ("Orders over two", "total > 2", False),
        ("Orders since last month", "order_date >= '2026-02-01'", False),
        ("Large orders", "total > 500", True),
    ],
)
async def test_a_literal_needs_the_question_or_the_date_behind_it(company, question, condition, doubted):
    result = await company.ask(question, f"SELECT id FROM orders WHERE {condition}")
    assert any("nothing in the question gives" in step.detail for step in result.trace) == doubted


async def test_a_join_of_two_different_keys_is_told_and_loses_the_vote(company):
    wrong, right = (
        f"SELECT name, total FROM employees JOIN orders ON orders.{key} = employees.id" for key in ("id", "employee_id")
    )
    result = await company.ask("Who sold what?", wrong)
    assert result.verdict.query == wrong
    assert result.message.endswith("follows no declared key. Did you mean orders.employee_id = employees.id?")
    stages = {"draft": {"samples": 2}, "verify": {"repairs": 0}}
    assert (await company.ask("Who sold what?", [wrong, right], stages=stages)).verdict.query == right


async def test_a_join_on_plain_columns_is_left_alone(company):
    sql = "SELECT e.id FROM employees AS e JOIN departments AS d ON e.title = d.name"
    assert (await company.ask("Whose job is a team?", sql)).verdict.query == sql


@pytest.mark.parametrize(
    "question", ["Who has the highest salary?", "연봉이 가장 높은 사람은?", "Who has the top comp?"]
)
async def test_a_draft_that_dodges_a_withheld_column_is_no_answer(company, question):
    notes = Notes(descriptions={"employees.salary": "연봉 (USD)"}, glossary={"comp": "employees.salary plus bonus"})
    dodge = "SELECT name FROM employees ORDER BY id DESC LIMIT 1"
    result = await company.ask(question, dodge, notes=notes)
    assert (result.outcome, result.verdict.withheld, result.verdict.sql) == ("denied", ["employees.salary"], None)
    assert (await company.ask(question, dodge, "hr", notes=notes)).outcome == "answered"


async def test_a_word_inside_a_value_names_no_column(company):
    result = await company.ask("Who is a 'Salary Clerk'?", "SELECT name FROM employees WHERE title = 'Salary Clerk'")
    assert result.outcome == "answered"


@pytest.mark.parametrize(
    ("question", "sql", "outcome"),
    [
        ("Which positions do the players from Duke have?", "SELECT position FROM picks", "answered"),
        ("List the players.", "SELECT id FROM picks", "denied"),
        ("What are the names of the cities with a team?", "SELECT city FROM teams", "answered"),
        ("How many picks has each team?", "SELECT team_id, COUNT(*) FROM picks GROUP BY 1", "answered"),
        ("Show each position and signing bonus.", "SELECT position FROM picks", "denied"),
        ("Which positions are picked this year?", "SELECT position FROM picks", "answered"),
    ],
)
async def test_a_word_in_passing_is_no_reason_to_refuse(company_from, question, sql, outcome):
    league = company_from(
        """CREATE TABLE teams (id INTEGER PRIMARY KEY, city TEXT, name TEXT);
        CREATE TABLE picks (
            id INTEGER PRIMARY KEY, player TEXT, position TEXT, signing_bonus INTEGER, team_id REFERENCES teams (id)
        );""",
        "version: 1\nroles: {staff: {tables: {teams: [city], picks: [id, position, team_id]}}}",
    )
    notes = Notes(descriptions={"picks.signing_bonus": "yearly, in dollars"})
    assert (await league.ask(question, sql, notes=notes)).outcome == outcome


COUNT, NAMES = (f"SELECT {shown} FROM customers WHERE active" for shown in ("count(*)", "name"))


async def test_only_a_question_that_asks_for_a_withheld_column_is_refused(company_from):
    shop = company_from(
        "CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, email TEXT, salary INT, active INT, visits INT);",
        "version: 1\nroles: {staff: {tables: {customers: [id, name, active, visits]}}}",
    )
    notes = Notes(descriptions={"customers.email": "이메일"})
    sound = {
        "How many customers should get our email campaign?": COUNT,
        "How many customers should get the email?": COUNT,
        "How many customers came to the salary review?": COUNT,
        "Email campaign: how many customers are active?": COUNT,
        "Which customers should we email?": NAMES,
        "Which customers can we invite by email?": NAMES,
        "List the customers for the email newsletter, best first.": f"{NAMES} ORDER BY visits DESC",
        "이메일 캠페인을 받을 고객은 몇 명인가요?": COUNT,
    }
    dodges = {
        "How many customers have an email?": COUNT,
        "How many customers earn a salary above 5000?": COUNT,
        "List the email addresses of active customers.": NAMES,
        "Show each customer's name and email.": NAMES,
        "What is Ada's salary?": "SELECT visits FROM customers",
        "Sort the customers by salary.": f"{NAMES} ORDER BY visits",
        "Average salary": "SELECT avg(visits) FROM customers",
    }
    for question, sql in (sound | dodges).items():
        result = await shop.ask(question, sql, notes=notes)
        assert result.outcome == ("answered" if question in sound else "denied"), question


async def test_names_are_quoted_only_where_they_must_be(company_from):
    shop = company_from(
        """CREATE TABLE Client (Id INTEGER PRIMARY KEY, Name TEXT);
        CREATE TABLE "order" (ClientId INTEGER REFERENCES Client (Id), "from" TEXT);""",
        'version: 1\nroles: {staff: {tables: {Client: "*", order: "*"}}}',
    )
    result = await shop.ask(
        "Who ordered, and from where?", 'SELECT náme, fróm FROM "order" JOIN Client ON ClientId = Id'
    )
    assert 'CREATE TABLE "order" (' in shop.prompt
    assert result.verdict.query == 'SELECT Client.Name, "order"."from" FROM "order" JOIN Client ON ClientId = Id'


@pytest.fixture
def claims(company_from):
    return company_from(
        """CREATE TABLE people (id INTEGER PRIMARY KEY, name TEXT);
        CREATE TABLE claims (id INTEGER PRIMARY KEY, owner REFERENCES people (id), approver INTEGER, state TEXT);
        INSERT INTO people VALUES (1, 'Ada'), (2, 'Bo');
        INSERT INTO claims VALUES (1, 1, 2, 'approved');""",
        'version: 1\nroles: {staff: {tables: {people: "*", claims: "*"}}}',
    )


@pytest.mark.parametrize(("column", "rows"), [("approver", [("Bo",)]), ("state", [])])
async def test_a_join_on_a_key_that_nobody_declared_stands(claims, column, rows):
    result = await claims.ask("Who?", f"SELECT name FROM claims JOIN people ON people.id = claims.{column}")
    assert (await claims.rows(result), "follows no declared key" in result.message) == (rows, not rows)


@pytest.mark.parametrize("question", ["Which claims are unapproved?", "Which claims are not approved?"])
async def test_a_value_is_not_repaired_into_its_opposite(claims, question):
    assert await claims.rows(await claims.ask(question, "SELECT id FROM claims WHERE state = 'unapproved'")) == []


@pytest.mark.parametrize(
    ("question", "sql", "role", "turns"),
    [
        ("Who is an Agent's boss?", "SELECT name FROM employees WHERE title = 'Director'", "lead", ()),
        ("And the 인턴?", "SELECT name FROM employees WHERE title = 'Intern'", "staff", (Turn("Any Agent?", ""),)),
        ("Agent and 인턴?", "SELECT sum(title = 'Agent'), sum(title = 'Intern') FROM employees", "staff", ()),
        ("How many in Lisbon?", "SELECT sum(title = 'Lisbon'), count(*) FROM employees", "staff", ()),
        (
            "Who is a writer?",
            "SELECT id FROM employees WHERE id IN (SELECT id FROM (SELECT id, lower(title) AS title FROM employees) "
            "AS lowered WHERE title = 'writer')",
            "staff",
            (),
        ),
        (
            "Any writer?",
            "SELECT lower(title) AS title FROM employees GROUP BY title HAVING title = 'writer'",
            "staff",
            (),
        ),
    ],
    ids=[
        "out of sight",
        "stated earlier",
        "stated for another literal",
        "outside a filter",
        "of a subquery",
        "of an alias",
    ],
)
async def test_a_literal_is_not_repaired_into_another_meaning(company, question, sql, role, turns):
    assert (await company.ask(question, sql, role, turns=turns)).verdict.query == sql
