"""Code never changes what a draft means: the answer has the draft's own rows, or there is none."""

import json
from collections import Counter
from random import Random

import pytest

from assistant.harness import Harness
from assistant.models import Completion
from policy import Guard, Policy
from tests.assistant.databases.conftest import instance, on  # noqa: F401
from tests.assistant.harness.conftest import Company

SCHEMA = """
CREATE TABLE people (
    id INTEGER PRIMARY KEY, name VARCHAR(30), email VARCHAR(30), country VARCHAR(30), grade VARCHAR(30), hired_at DATE
);
CREATE TABLE trips (
    id INTEGER PRIMARY KEY, created_by INTEGER, approved_by INTEGER, paid_by INTEGER, seats INTEGER,
    origin VARCHAR(30), destination VARCHAR(30), status VARCHAR(30), FOREIGN KEY (created_by) REFERENCES people (id)
);
INSERT INTO people VALUES
    (1, 'Joan Smith', 'bob@a.com', 'Zambia', 'Class A', '2020-01-01'),
    (2, 'José', 'jo@a.com', 'Iceland', 'Class A', '2021-01-01'),
    (3, 'Jose', 'jose@a.com', ' Peru ', 'Class A', '2022-01-01');
INSERT INTO trips VALUES
    (1, 1, NULL, 2, 40, 'Seoul', 'São Paulo', 'shipped'), (2, 2, NULL, 3, 50, 'Seoul', 'Мой', 'paid'),
    (3, 2, NULL, NULL, 60, 'Oslo', 'バス', 'PAID');
"""
POLICY = 'version: 1\nroles: {staff: {tables: {"*": "*"}}}'
HARNESSES = {
    name: Harness.load(name).with_stages({"confidence": None})
    for name in ("default", "compact", "starter", "tool-loop")
}
HARNESSES["starter"] = HARNESSES["starter"].with_stages({"verify": {"repairs": 0}})  # so that only rules repair


@pytest.fixture
def travel(instance):  # noqa: F811
    instance.execute(SCHEMA)
    return Company(instance.database, Guard(instance.database.catalog(), Policy.from_yaml(POLICY)))


async def ask(company, question, sql, harness):
    if harness == "tool-loop":
        sql = f"<tool_call>{json.dumps({'name': 'final_answer', 'arguments': {'sql': sql}})}"
    return await company.ask(question, sql, harness=HARNESSES[harness])


RIGHT_DRAFTS = [
    ("How many are from Gambia?", "count(*) FROM people WHERE country = 'Gambia'", [(0,)], "Did you mean 'Zambia'?"),
    ("How many are from Ireland?", "count(*) FROM people WHERE country = 'Ireland'", [(0,)], "mean 'Iceland'?"),
    ("Where is John Smith from?", "country FROM people WHERE name = 'John Smith'", [], "mean 'Joan Smith'?"),
    ("Who is rob@a.com?", "name FROM people WHERE email = 'rob@a.com'", [], "mean 'bob@a.com'"),
    ("How many are waiting to be shipped?", "count(*) FROM trips WHERE status = 'pending'", [(0,)], "no such value"),
    ("How many are not in Class B?", "count(*) FROM people WHERE grade <> 'Class B'", [(3,)], "mean 'Class A'?"),
    ("How many go to Seoul?", "count(*) FROM trips WHERE destination = 'Seoul'", [(0,)], "'Seoul' in trips.origin?"),
    ("How many are approved?", "count(*) FROM trips JOIN people ON people.id = trips.approved_by", [(0,)], ""),
]


async def test_a_right_draft_keeps_its_rows(travel):
    for harness in "default", "starter":
        for question, draft, rows, remark in RIGHT_DRAFTS:
            result = await ask(travel, question, f"SELECT {draft}", harness)
            assert await travel.rows(result) == rows, draft
            assert remark in result.message if remark else not result.message
        for column in (
            "fired_at",
            "people.fired_at",
            "`fired_at`" if travel.database.dialect == "mysql" else '"fired_at"',
        ):
            result = await ask(travel, "How many were fired?", f"SELECT count({column}) FROM people", harness)
            assert (result.outcome, result.verdict) == ("unanswerable", None)
            assert "Did you mean 'hired_at'?" in result.message


# For each column: literals that must stay as they are, and those that differ from one stored value in spelling alone.
LITERALS = {
    "people.name": (["Joan Smith", "John Smith", "Joan", "José", "Jose", "jose", "Josè"], {"joan smith": "Joan Smith"}),
    "people.email": (["bob@a.com", "rob@a.com", "Zambia"], {"BOB@A.COM": "bob@a.com"}),
    "people.country": (["Zambia", "Gambia", "Ireland", "Chad", "Oslo"], {"Peru": " Peru ", "Íceland ": "Iceland"}),
    "people.grade": (["Class A", "Class B", "Class", "ClassA"], {"class a": "Class A"}),
    "trips.origin": (["Seoul", "Soul", "São Paulo", "Oslo"], {" seoul": "Seoul"}),
    "trips.destination": (["Seoul", "Мои", "ハス", "Sáo Paulo", "バス"], {"sao paulo": "São Paulo", "мой": "Мой"}),
    "trips.status": (["shipped", "unshipped", "pending", "paid", "PAID", "Paid"], {"Shipped": "shipped"}),
}
REPAIRABLE = ["{0} = '{1}'", "'{1}' = {0}", "{0} <> '{1}'", "{0} IN ('{1}', 'Mars')", "{0} NOT IN ('Mars', '{1}')"]
FIXED = ["{0} LIKE '{1}%'", "{0} > '{1}'", "lower({0}) = '{1}'", "(lower({0}) = lower('{1}') AND {0} <> '{1}')"]
SHAPES = [
    "SELECT count(*) FROM {0} WHERE {1}",
    "SELECT people.id, trips.id FROM {0} WHERE {1}",
    "SELECT sum(CASE WHEN {1} THEN 1 ELSE 0 END) FROM {0}",
    "SELECT people.name, count(*) FROM {0} WHERE {1} GROUP BY people.id",
    "SELECT who.id FROM people AS who WHERE who.id NOT IN (SELECT people.id FROM {0} WHERE {1})",
]


def random_draft(random):
    """A question, a valid draft, and the draft with each literal spelled as it is stored."""
    asked, written, meant = [], [], []
    for column in random.sample(list(LITERALS), random.randint(1, 2)):
        kept, respelled = LITERALS[column]
        literal, form = random.choice([*kept, *respelled]), random.choice(REPAIRABLE + FIXED[: random.randint(0, 4)])
        asked.append(random.choice([literal, *kept]))
        written.append(form.format(column, literal))
        meant.append(form.format(column, respelled.get(literal, literal) if form in REPAIRABLE else literal))
    key = random.choice(["created_by", "approved_by", "paid_by", "seats", "id"])
    tables = f"people {random.choice(['JOIN', 'LEFT JOIN'])} trips ON trips.{key} = people.id"
    shape, joiner = random.choice(SHAPES), random.choice([" AND ", " OR "])
    return f"Which for {' and '.join(asked)}?", *(
        shape.format(tables, joiner.join(parts)) for parts in (written, meant)
    )


@on("sqlite", "postgres")
async def test_random_drafts_keep_their_rows(instance, travel):  # noqa: F811
    random, repaired = Random(7), 0
    for harness in list(HARNESSES) * 25:
        question, written, meant = random_draft(random)
        result = await ask(travel, question, written, harness)
        assert result.outcome == "answered", (harness, written)
        repaired += (is_repaired := result.verdict.query != written)
        if is_repaired:
            assert result.verdict.query == meant
            assert "Read '" in result.message
        assert Counter(await instance.rows(result.verdict.sql)) == Counter(
            await instance.rows(meant if is_repaired else written)
        )
    assert repaired > 5


@on("sqlite", "postgres", "duckdb")
async def test_case_padding_and_accents_are_repaired(instance, travel):  # noqa: F811
    for column, (_, respelled) in LITERALS.items():
        for written, stored in respelled.items():
            draft = f"SELECT id FROM {column.partition('.')[0]} WHERE {column} = "
            result = await ask(travel, f"Which is {written}?", f"{draft}'{written}'", "starter")
            assert (result.verdict.query, result.message) == (f"{draft}'{stored}'", f"Read {written!r} as {stored!r}.")


@on("sqlite")
async def test_among_very_many_values_only_case_and_padding_are_repaired(instance, travel):  # noqa: F811
    instance.execute(f"INSERT INTO trips (id, destination) VALUES {', '.join(f'({n}, {n})' for n in range(10, 1200))}")
    instance.execute("INSERT INTO trips (id, destination) VALUES (2000, 'Lima'), (2001, 'Sao Páulo')")
    for written, rows in ("lima", [(2000,)]), ("Sao Paulo", []):
        result = await ask(travel, "Which?", f"SELECT id FROM trips WHERE destination = '{written}'", "starter")
        assert await travel.rows(result) == rows


@on("sqlite")
async def test_a_draft_that_finds_nothing_is_not_outvoted_for_that(travel):
    for shown, rows in ("count(*)", [(0,)]), ("name", []):
        right, reworded, wrong = (
            Completion(f"SELECT {shown} FROM people WHERE {condition}")
            for condition in ("country = 'Gambia'", "country IN ('Gambia')", "country = 'Zambia'")
        )
        replies = [[right], [wrong, wrong, reworded]]
        result = await travel.ask("From Gambia?", replies, stages={"draft": {"samples": 4}, "verify": {"repairs": 0}})
        assert await travel.rows(result) == rows


@on("sqlite")
@pytest.mark.parametrize(
    ("second", "rows", "is_rewritten"),
    [
        ("SELECT id FROM people WHERE country = 'Zambia'", [(1,)], True),
        ("SELECT id FROM people WHERE country = 'Zambai'", [], False),
        ("SELECT people.id FROM people WHERE country = 'Zambai'", [], False),
        ("SELECT zzz FROM people", [], False),
        ("UNANSWERABLE", [], False),
        ([Completion("SELECT id FROM people;\nWait, I", finished=False)], [], False),
    ],
)
async def test_a_finding_goes_to_the_model_and_the_asker_is_told(travel, second, rows, is_rewritten):
    result = await travel.ask("Who is from Zambai?", ["SELECT id FROM people WHERE country = 'Zambai'", second])
    finding = "There is no such value in people.country: 'Zambai'. Did you mean 'Zambia'?"
    repair = travel.model.requests[1]
    assert finding in repair.messages[-1].content
    assert repair.cache_salt
    assert await travel.rows(result) == rows
    assert result.message == finding + " The model was told so, and changed its query." * is_rewritten


@on("postgres")
async def test_names_are_repaired_only_in_spelling(instance):  # noqa: F811
    instance.execute(
        """CREATE TABLE "Client" ("Id" int PRIMARY KEY, "Name" text, "Année" int, "Tag" text, "TAG" text);
        CREATE SCHEMA sales; CREATE TABLE sales.deals (n int);
        INSERT INTO "Client" VALUES (1, 'Kimiko', 2020, 'a', 'b'); INSERT INTO sales.deals VALUES (5)"""
    )
    policy = Policy.from_yaml('version: 1\nroles: {staff: {tables: {"public.*": "*", "sales.*": "*"}}}')
    shop = Company(instance.database, Guard(instance.database.catalog(), policy))
    for draft, rows in {
        "SELECT client.name, annee FROM client": [("Kimiko", 2020)],
        "SELECT client.id FROM client AS c": [(1,)],
        "SELECT n FROM deals": [(5,)],
        'SELECT id FROM client WHERE "Name" = "Kimiko"': [(1,)],
        "SELECT tag FROM client": None,
        "SELECT n FROM public.deals": None,
        'SELECT id FROM client WHERE "fired" IS NOT NULL': None,
        'SELECT id FROM client WHERE "Name" <> "nickname"': None,
    }.items():
        result = await ask(shop, "Is Kimiko fired, and what is her nickname?", draft, "starter")
        assert (await shop.rows(result) if result.verdict else None) == rows, draft


async def test_sqlite_takes_no_missing_column_for_text(company):
    for draft, outcome in {
        'SELECT "full name" FROM employees': "unanswerable",
        'SELECT id FROM employees WHERE "fired" IS NOT NULL': "unanswerable",
        "SELECT id FROM employees WHERE strftime('%Y', \"fired\") > '2020'": "unanswerable",
        'SELECT id FROM employees ORDER BY "rank"': "unanswerable",
        'SELECT "name" AS "who" FROM employees WHERE "title" IN ("Agent", "Writer") ORDER BY "who"': "answered",
        'SELECT CASE WHEN id > 1 THEN "yes" END, date("now"), name || " " || title FROM employees': "answered",
        'SELECT CASE title WHEN "Agent" THEN 1 END, coalesce(title, "none") FROM employees': "answered",
        'SELECT strftime("%Y", order_date) FROM orders WHERE ship_date > "2026-02-03"': "answered",
        'SELECT group_concat(name, ", ") FROM employees WHERE "Agent" = title OR lower(name) LIKE "ada%"': "answered",
        'SELECT "count(*)" FROM (SELECT count(*) FROM employees)': "answered",
        'SELECT "fired" AS day FROM employees': "unanswerable",
        'SELECT "fired" AS fired FROM employees': "unanswerable",
        'SELECT "Price ($)" FROM orders': "unanswerable",
        'SELECT sum("2020") FROM orders': "unanswerable",
        'SELECT avg(CAST("price" AS real)) FROM orders': "unanswerable",
        'SELECT julianday("paid_at") - julianday(order_date) FROM orders': "unanswerable",
        'SELECT id FROM orders WHERE order_date < "paid_at"': "unanswerable",
        'SELECT id FROM orders WHERE "state" = "paid"': "unanswerable",
        'SELECT id FROM orders WHERE total > 0 AND "is_paid"': "unanswerable",
        "SELECT strftime('%Y', \"paid_at\") FROM orders": "unanswerable",
        'SELECT "n" FROM (SELECT count(*) AS n FROM employees)': "answered",
    }.items():
        assert (await ask(company, "Which?", draft, "starter")).outcome == outcome, draft


async def test_a_withheld_column_that_the_question_leaves_out_is_no_reason_to_deny(company):
    for question, outcome in {
        "List the employees, without their salary": "answered",
        "List the employees, but don't show their salary.": "answered",
        "List the employees regardless of their salary": "answered",
        "List the employees without a salary": "denied",
        "List the employees who do not have a salary": "denied",
        "List the employees, excluding salary above 100": "denied",
    }.items():
        assert (await ask(company, question, "SELECT name FROM employees", "default")).outcome == outcome, question


CUT_OFF = "```sql\nSELECT count(*) FROM orders\n```\nNo, that counts refunds too. I need"
CUT_OFF_CALL = '<tool_call>{"name": "final_answer", "arguments": {"sql": "SELECT 1"}}\nNo, I need'


@pytest.mark.parametrize(
    ("harness", "first", "reply"),
    [
        ("default", [], CUT_OFF),
        ("default", ["SELECT zzz FROM orders"], CUT_OFF),
        ("starter", ["SELECT zzz FROM orders"], "SELECT count(*) FROM orders; No, I"),
        ("tool-loop", [], CUT_OFF_CALL),
    ],
    ids=["first draft", "repair", "samples", "tool loop"],
)
async def test_a_reply_that_was_cut_off_answers_nothing(company, harness, first, reply):
    replies = [*first, [Completion(reply, finished=False)]]
    result = await company.ask("How many sales?", replies, harness=HARNESSES[harness])
    assert (result.outcome, result.verdict) == ("unanswerable", None)
    assert first or "cut off" in result.message
