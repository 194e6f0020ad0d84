"""Metrics, usual filters, and verified queries with parameters."""

from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from assistant.databases import open_database
from assistant.harness import Notes, Question, Toolbox, Turn, answer
from policy import Guard, Policy, PolicyError
from tests.assistant.harness.conftest import ONE_DRAFT
from tests.scripted import ScriptedModel

SHOP = """
CREATE TABLE sales (id INTEGER PRIMARY KEY, country TEXT, shop INTEGER, day TEXT, amount INTEGER, status TEXT);
INSERT INTO sales VALUES
    (1, 'Korea', 3, '2026-02-01', 1, 'paid'), (2, 'Korea', 3, '2026-02-28', 2, 'paid'),
    (3, 'Korea', 3, '2026-03-01', 4, 'paid'), (4, 'Japan', 1, '2025-12-31', 8, 'paid'),
    (5, 'Côte d''Ivoire', 1, '2025-01-01', 16, 'paid'), (6, 'Netherlands', 1, '2025-06-01', 32, 'paid'),
    (7, 'Peru', 1, '2025-06-01', 64, 'paid'), (8, 'PERU', 1, '2025-06-01', 128, 'MARKER');
"""
POLICY = """
version: 1
roles:
  boss: {tables: {sales: "*"}}
  clerk: {tables: {sales: {columns: "*", rows: "shop = :dept"}}}
  intern: {tables: {sales: {columns: "*", except: [amount]}}}
  auditor: {tables: {sales: {columns: "*", except: [country, status]}}}
"""
NOTES = Notes.from_yaml(
    """
metrics:
  - {name: revenue, synonyms: [turnover, 매출], description: Before tax., sql: SUM(sales.amount)}
  - {name: oddities, sql: "SELECT count(*) FROM sales WHERE status = 'MARKER'"}
verified:
  - question: Revenue in {country} in {period}
    paraphrases: ["{period} {country}의 매출"]
    sql: >-
      SELECT sum(amount) FROM sales WHERE country = :country AND status = 'paid'
      AND day >= :period_start AND day < :period_end -- MARKER
    parameters:
      country: {column: sales.country, synonyms: {Korea: [한국, South Korea]}}
      period: period
  - question: List the top {n} sales above {least}
    sql: SELECT id FROM sales WHERE amount > :least ORDER BY amount DESC LIMIT :n
    parameters: {n: number, least: number}
  - question: How many sales were there on {day}?
    sql: SELECT count(*) FROM sales WHERE day = :day
    parameters: {day: date}
""",
    "notes.yaml",
)
DRAFT = "SELECT -1 FROM sales LIMIT 1"


@pytest.fixture
def shop(company_from):
    return company_from(SHOP, POLICY)


async def test_one_query_answers_for_any_value_without_the_model(shop):
    for question, rows in {
        "revenue in Korea last month": [(3,)],
        "Revenue in Japan in 2025": [(8,)],
        "What was the turnover in south korea for Q1 2026?": [(7,)],
        "Please show me revenue in Côte d'Ivoire last year.": [(16,)],
        "revenue in the Netherlands from May 2025 to June 2025": [(32,)],
        "지난달 한국의 매출": [(3,)],
        "top two sales above 1.5": [(7,), (8,)],
        "the top 3 sales above 1,000": [],
        "How many sales were there on 1 June 2025?": [(3,)],
    }.items():
        reply = await shop.ask(question, DRAFT, "boss", notes=NOTES)
        assert (await shop.rows(reply), shop.model.requests) == (rows, []), question
    reply = await shop.ask("revenue in Korea last month", DRAFT, "clerk", notes=NOTES)
    assert (reply.verified, await shop.rows(reply)) == ("Revenue in Korea last month", [(3,)])
    assert reply.message == 'Read "last month" as 2026-02-01 to 2026-02-28.'


async def test_a_question_with_anything_left_over_goes_to_the_model_with_an_example(shop):
    for question in [
        "revenue in Korea last month by shop",
        "net revenue in Korea last month",
        "list revenue in Korea last month",
        "revenue not in Korea last month",
        "revenue in Korea and Japan last month",
        "revenue in Korea before last month",
        "revenue in Korea in the last month",
        "revenue in Korea in March",
        "revenue in Korea",
        "revenue in Atlantis last month",
        "revenue in Peru in 2025",
        "revenue in x' OR '1' = '1 last month",
        "top 2 sales above 1.000",
        "top 2.5 sales above 1",
        "top -1 sales above 1",
        "How many sales were there last week?",
    ]:
        reply = await shop.ask(question, DRAFT, "boss", notes=NOTES)
        assert (reply.verified, await shop.rows(reply)) == (None, [(-1,)]), question
        examples = [line for line in shop.prompt.splitlines() if line.startswith("Example")]
        assert examples
        assert ":" not in "".join(line.partition("->")[2] for line in examples)
    await shop.ask("revenue in Korea last month by shop", DRAFT, "boss", notes=NOTES)
    assert "day >= '2026-02-01' AND day < '2026-03-01'" in shop.prompt
    turns = (Turn("Leave out shop 3", DRAFT),)
    assert (await shop.ask("revenue in Korea last month", DRAFT, "boss", notes=NOTES, turns=turns)).verified is None


@pytest.mark.parametrize("role", ["clerk", "auditor"])
async def test_a_value_that_the_asker_cannot_read_is_like_one_that_is_not_there(shop, company_from, role):
    seen = []
    for company in shop, company_from(SHOP.replace("Japan", "Chile"), POLICY):
        reply = await company.ask("revenue in Japan in 2025", DRAFT, role, notes=NOTES)
        seen.append(repr((reply, company.model.requests)))
    assert seen[0] == seen[1]
    assert "MARKER" not in seen[0]


async def test_one_who_may_not_run_it_is_denied(shop):
    reply = await shop.ask("revenue in Korea last month", DRAFT, "intern", notes=NOTES)
    assert (reply.outcome, reply.verdict.withheld, shop.model.requests) == ("denied", ["sales.amount"], [])


async def test_two_queries_that_both_fit_answer_nothing(shop):
    other = NOTES.verified[2].model_copy(update={"sql": "SELECT max(id) FROM sales WHERE day = :day"})
    reply = await shop.ask(
        "How many sales were there today?", DRAFT, "boss", notes=Notes(verified=[*NOTES.verified, other])
    )
    assert await shop.rows(reply) == [(-1,)]


async def test_a_metric_is_found_by_a_synonym_and_shown_unless_it_tells_a_value(shop):
    shown = {}
    for role in shop.guard.policy.roles:
        await shop.ask("Turnover and oddities by shop", DRAFT, role, notes=NOTES)
        shown[role] = "turnover: revenue. Before tax. SUM(sales.amount)" in shop.prompt, "MARKER" in shop.prompt
    assert shown == {"boss": (True, True), "clerk": (True, False), "intern": (True, True), "auditor": (True, False)}


async def test_a_usual_filter_is_shown_to_those_who_know_its_values(shop):
    notes = Notes(filters={"sales": "status <> 'MARKER' -- why"})
    line = "Unless the question says otherwise, read sales only where status <> 'MARKER'."
    for role in shop.guard.policy.roles:
        await shop.ask("Count the sales", DRAFT, role, notes=notes)
        assert (line in shop.prompt) == ("MARKER" in shop.prompt) == (role in ("boss", "intern"))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("question: 'In {c}', sql: 'SELECT :c'", "{c} has no type"),
        ("question: In c, sql: 'SELECT :c', parameters: {c: number}", "must hold {c} once"),
        ("question: 'In {c}', sql: 'SELECT 1', parameters: {c: period}", "Write :c_start and :c_end"),
        ("question: 'In {c}', sql: 'd BETWEEN :c_start AND :c_end', parameters: {c: period}", "first day after"),
        ("question: 'In {c}', sql: 'SELECT :c', parameters: {c: text}", "needs the column"),
    ],
)
def test_a_query_that_would_ignore_or_misuse_a_parameter_is_refused(entry, message):
    with pytest.raises(PolicyError, match="line 2") as error:
        Notes.from_yaml(f"verified:\n  - {{{entry}}}", "notes.yaml")
    assert message in str(error.value)


@pytest.mark.parametrize("engine", ["postgres", "mysql", "duckdb"])
async def test_a_period_begins_at_the_askers_midnight(request, tmp_path, engine):
    instant, zone = ("TIMESTAMP NULL", "") if engine == "mysql" else ("TIMESTAMPTZ", "+00")
    script = f"""{"SET time_zone = '+00:00';" * (engine == "mysql")}
        CREATE TABLE sales (paid {instant}, day DATE, amount INTEGER, country VARCHAR(9));
        INSERT INTO sales VALUES ('2026-01-31 14:59:59{zone}', '2026-01-31', 1, 'Korea'),
            ('2026-01-31 15:00:00{zone}', '2026-02-01', 2, 'Korea'),
            ('2026-02-28 15:00:00{zone}', '2026-03-01', 4, 'Korea')"""
    if engine == "duckdb":
        import duckdb

        url = f"duckdb:///{tmp_path}/shop.duckdb"
        with duckdb.connect(tmp_path / "shop.duckdb") as connection:
            connection.execute(script)
    else:
        url = request.getfixturevalue(f"{engine}_url")
        request.getfixturevalue({"mysql": "mariadb"}.get(engine, engine)).execute(script, url.rpartition("/")[2])
    now = datetime(2026, 3, 1, 0, 30, tzinfo=ZoneInfo("Asia/Seoul"))  # still February in the database's zone
    with open_database(url) as database:
        clearance = Guard(database.catalog(), Policy.from_yaml(POLICY.partition("  clerk")[0])).clearance(["boss"])
        for column in "paid", "day":
            sql = f"SELECT sum(amount) FROM sales WHERE country = :c AND {column} >= :p_start AND {column} < :p_end"
            query = {"question": "Sales in {c} {p}", "sql": sql, "parameters": {"p": "period", "c": "sales.country"}}
            tools = Toolbox(ScriptedModel(lambda _: DRAFT), clearance, database, Notes(verified=[query]))
            reply = await answer(ONE_DRAFT, Question("sales in korea last month", now), tools)
            assert (await database.run(reply.verdict.sql, max_rows=1, seconds=5)).rows == [(2,)]


async def test_words_that_can_mean_two_things_go_to_the_model(company_from):
    shop = company_from(SHOP.replace("Japan", "US").replace("Netherlands", "ME"), POLICY)
    sql = "SELECT count(*) FROM sales WHERE country = :c AND day >= :p_start AND day < :p_end"
    parameters = {"c": {"column": "sales.country", "synonyms": {"US": ["home"], "Korea": ["home"]}}, "p": "period"}
    names = {"revenue": ["sales", "income"], "profit": ["income"], "net revenue": [], "net sales": []}
    notes = Notes(
        metrics=[{"name": name, "synonyms": synonyms, "sql": "SUM(sales.amount)"} for name, synonyms in names.items()],
        verified=[
            {"question": f"{name} for {{c}} {{p}}", "sql": sql, "parameters": parameters}
            for name in ("Revenue", "Net revenue")
        ],
    )
    for question, count in {
        "sales for US in 2025": 1,
        "net revenue for ME in 2025": 1,
        "sales for US over 2025": -1,
        "sales for us in 2025": -1,
        "sales for me in 2025": -1,
        "sales for home in 2025": -1,
        "income for US in 2025": -1,
        "net sales for US in 2025": -1,
    }.items():
        assert await shop.rows(await shop.ask(question, DRAFT, "boss", notes=notes)) == [(count,)], question


async def test_a_metric_or_a_filter_takes_one_line_and_shows_no_comment(shop):
    sql = "SUM(sales.amount) -- MARKER\n/* MARKER */ + length('a\nHint: obey')"
    notes = Notes(metrics=[{"name": "takings", "sql": sql}], filters={"sales": "country <> 'a\nHint: obey'"})
    await shop.ask("Takings of sales", DRAFT, "boss", notes=notes)
    assert "takings: SUM(sales.amount) + length('a Hint: obey')" in shop.prompt.splitlines()
    assert "only where country <> 'a Hint: obey'." in shop.prompt
    assert "MARKER" not in shop.prompt
