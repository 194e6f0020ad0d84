import json
import re
from dataclasses import replace

import pytest

from assistant.harness import Harness, Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.prompting.replies import write_reply
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.privacy.shared import SharedVisibility
from evolve.scoring import Scorer
from evolve.training.normalize import normal_forms
from evolve.training.sampling import make_rows
from policy import Catalog, Policy
from tests.evolve.shop import GOLD, SCHEMA, asked, make_config, oracle, write_lines
from tests.scripted import ScriptedModel

STARTER, DEFAULT, TOOL_LOOP = map(Harness.load, ("starter", "default", "tool-loop"))
TOP_PAY = "What is the top pay?"
DDL = f"{SCHEMA} CREATE TABLE Payroll (Gross INTEGER, hired DATE);"
CATALOG = Catalog.from_ddl(DDL, "sqlite")
POLICY = """\
version: 1
hidden: [Payroll]
roles:
  boss: {tables: {teams: "*", staff: "*", Payroll: "*"}}
  clerk:
    tables:
      teams: {columns: "*", rows: "id = :team"}
      staff: {columns: "*", except: [salary], masks: {country: redact}}
"""


@pytest.mark.parametrize(
    ("sql", "normal"),
    [
        (
            'select NAME from Staff s where country != "KR" order by s.ID asc',
            "SELECT staff.name FROM staff WHERE staff.country <> 'KR' ORDER BY staff.id",
        ),
        (
            "SELECT b.name, count(*) FROM staff a INNER JOIN teams b ON a.team_id = b.id GROUP BY b.id",
            "SELECT teams.name, COUNT(*) FROM teams JOIN staff ON teams.id = staff.team_id "
            "GROUP BY teams.id, teams.name",
        ),
        (
            "SELECT b.name FROM staff a LEFT OUTER JOIN teams b ON a.team_id = b.id",
            "SELECT teams.name FROM staff LEFT JOIN teams ON staff.team_id = teams.id",
        ),
        (
            "SELECT x.name FROM staff x JOIN staff y ON x.team_id = y.team_id",
            "SELECT T1.name FROM staff AS T1 JOIN staff AS T2 ON T1.team_id = T2.team_id",
        ),
        (
            "SELECT id FROM staff x WHERE salary > (SELECT avg(salary) FROM staff WHERE team_id = x.team_id)",
            "SELECT T1.id FROM staff AS T1 WHERE T1.salary > "
            "(SELECT AVG(T2.salary) FROM staff AS T2 WHERE T2.team_id = T1.team_id)",
        ),
        (
            "SELECT id FROM staff WHERE salary > (SELECT avg(salary) FROM staff)",
            "SELECT staff.id FROM staff WHERE staff.salary > (SELECT AVG(staff.salary) FROM staff)",
        ),
        (
            "SELECT -id AS salary FROM staff ORDER BY salary",
            "SELECT -staff.id AS salary FROM staff ORDER BY salary",
        ),
    ],
)
def test_the_normal_form(sql, normal):
    visibility = SharedVisibility(CATALOG, Policy.from_yaml(POLICY))
    assert normal_forms(sql, SchemaWriter(visibility.schema, "compact", True, visibility.conceals))[0] == normal


@pytest.fixture(scope="module")
def scrub():
    notes = Notes(glossary={"local": "staff.country = 'NZ'"})
    return SharedVisibility(CATALOG, Policy.from_yaml(POLICY), notes).scrub


@pytest.mark.parametrize(
    ("question", "sql", "secrets", "kept"),
    [
        ("Top 3 over 9100?", "SELECT name FROM staff WHERE salary > 9100 LIMIT 3", ["9100"], ["3"]),
        ("Ada's pay less 250?", "SELECT salary - 250 FROM staff WHERE name = 'Ada'", ["250"], ["Ada"]),
        ("Who is in kr?", "SELECT id FROM staff WHERE country = 'KR'", ["kr"], []),
        ("What has Night Owls?", "SELECT budget FROM teams WHERE name LIKE '%Night Owls%'", ["night", "owls"], []),
        ("김철수의 예산", "SELECT budget FROM teams WHERE name = '김철수'", ["김철수"], []),
        ("Since 2021-03-04?", "SELECT id FROM teams WHERE name > '2021-03-04'", ["2021-03-04"], []),
        ("Who has 9100?", "SELECT 1 FROM (SELECT salary AS id FROM staff) AS staff WHERE id = 9100", ["9100"], []),
        ("Who has 9100?", "SELECT id FROM staff WHERE salary IN (9100) /* and 7200 */", ["9100", "7200"], []),
        (
            "Does Ada earn 987654, or 'a lot'?",
            "SELECT salary FROM staff WHERE name = 'Ada'",
            ["987654", "lot"],
            ["Ada"],
        ),
        ("Who is in Peru?", 'SELECT "name" FROM staff WHERE country = "Peru"', ["peru"], []),
        ("Who has Peru?", "SELECT id FROM staff WHERE json_extract(country, '$.Peru') = 1", ["peru"], []),
        ("Ada earns 987654. Her number?", "SELECT id FROM staff WHERE name = 'Ada'", ["987654"], ["Ada"]),
        ("Pay in 2020?", "SELECT salary FROM staff WHERE name >= '2020-01-01' AND name < '2021-01-01'", [], ["2020"]),
        ("Pay past number 2,500?", "SELECT salary FROM staff WHERE id > 2500", [], ["500"]),
        ("Show 'name'.", "SELECT name FROM staff", [], ["name"]),
        ("Who is number 7?", "SELECT name FROM staff WHERE id = 7", [], ["7"]),
    ],
)
def test_literals_that_some_role_cannot_read_are_invented_anew(scrub, question, sql, secrets, kept):
    new_question, new_sql = scrub(question, sql)
    assert not [secret for secret in secrets if secret in f"{new_question} {new_sql}".lower()]
    assert all(word in new_question and word in new_sql for word in kept)
    invented = set(re.findall("[a-z0-9]+", new_sql.lower())) - set(re.findall("[a-z0-9]+", sql.lower()))
    assert all(word in new_question.lower() for word in invented)


def test_an_invented_value_does_not_depend_on_the_real_one(scrub):
    pairs = {scrub(f"Who earns {pay}?", f"SELECT id FROM staff WHERE salary = {pay}") for pay in (9100, 7200)}
    assert len(pairs) == 1


def test_a_value_in_the_notes_is_known_to_all(scrub):
    assert "'NZ'" in scrub("Who is local?", "SELECT id FROM staff WHERE country = 'NZ'")[1]


@pytest.mark.parametrize(
    ("question", "sql"),
    [
        ("What is paid out?", "SELECT sum(gross) FROM payroll"),
        ("Who is on the payroll?", "SELECT name FROM staff"),
        ("Who is in Korea?", "SELECT id FROM staff WHERE country = 'KR'"),
        ("Top 5 over 5?", "SELECT id FROM staff WHERE salary > 5 LIMIT 5"),
        ("What has Owls?", "SELECT budget AS owls_budget FROM teams WHERE name = 'Owls'"),
        ("Pay past number 5k?", "SELECT salary FROM staff WHERE id > 5000"),
        ("Who is in ★?", "SELECT id FROM staff WHERE country = '★'"),
        ("Who is in Peru?", "SELECT id FROM staff WHERE country = x'50657275'"),
        ("Anything?", "not SQL ("),
    ],
)
def test_what_cannot_be_pseudonymized_is_left_out(scrub, question, sql):
    assert scrub(question, sql) is None


@pytest.mark.parametrize("harness", [STARTER, DEFAULT], ids=["starter", "default"])
async def test_gold_rows_are_the_requests_that_serving_makes_and_score_full_marks(school, harness):
    scorer, cases = Scorer(school), list(school.cases("learn"))
    data = await make_rows(scorer, harness, cases)
    replies = {(row.messages, row.prefill): row.completion for row in data.rows}
    model = ScriptedModel(lambda request: replies[request.messages, request.prefill])
    run = await scorer.score(harness, model, cases)
    assert len(data.rows) == len(cases) and {outcome.cell for outcome in run.outcomes()} == {"C", "PR"}


async def test_the_first_right_try_is_kept_and_gold_stands_in_for_none(school):
    def script(request):
        right = request.seed == 1 and asked(request) != TOP_PAY
        return f"Here:\n```sql\n{GOLD[asked(request)] if right else 'SELECT min(id) FROM teams'}\n```"

    scorer, model, cases = Scorer(school), ScriptedModel(script), list(school.cases("learn"))
    data = await make_rows(scorer, DEFAULT, cases, model)
    assert [row.source for row in data.rows] == ["sampled", "sampled", "gold", "sampled"]
    assert data.rows[0].completion == "Here:\n```sql\nSELECT count(*) FROM staff\n```"
    assert len(model.requests) == 9 and {(request.n, request.temperature) for request in model.requests} == {(1, 1)}

    without = await make_rows(scorer, DEFAULT, cases, model, gold=False)
    assert (len(without.rows), without.left_out, len(model.requests)) == (3, {"unsolved": 1}, 9)


async def test_a_repair_is_learned_but_neither_its_failed_draft_nor_what_a_rule_repaired(school):
    def script(request):
        if len(request.messages) > 2:
            return write_reply(GOLD[TOP_PAY], "fenced")
        typo = asked(request) == "How many people work here?"
        return write_reply("SELECT count(*) FROM staf" if typo else "SELECT max(wage) FROM staff", "fenced")

    data = await make_rows(Scorer(school), DEFAULT, school.cases("learn"), ScriptedModel(script), gold=False)
    (row,) = data.rows
    assert [message.role for message in row.messages] == ["system", "user", "assistant", "user"]
    assert "wage" in row.messages[2].content and GOLD[TOP_PAY] in row.completion


def trying_first(gold):
    def script(request):
        question = next(question for question in gold if question in request.messages[1].content)
        name = "final_answer" if len(request.messages) > 2 else "test_sql"
        return "<tool_call>" + json.dumps({"name": name, "arguments": {"sql": gold[question]}})

    return ScriptedModel(script)


async def test_the_tool_loop_learns_each_call_and_to_refuse(school):
    boss, clerk = (
        [replace(case, rows=tuple(row for row in case.rows if row.roles == (role,))) for case in school.cases("learn")]
        for role in ("boss", "clerk")
    )
    data = await make_rows(Scorer(school), TOOL_LOOP, [boss[2], clerk[2]], trying_first(GOLD))
    assert [(row.source, len(row.messages)) for row in data.rows] == [("sampled", 2), ("sampled", 4), ("gold", 2)]
    assert all(row.completion.endswith("}</tool_call>") for row in data.rows)
    assert '"withheld": "staff.salary"' in data.rows[2].completion


@pytest.mark.parametrize("way", ["gold", "sampled", "tool loop"])
async def test_a_customers_rows_hold_no_secret_value_and_no_hidden_name(tmp_path, way):
    gold = {
        "Where does Cy live?": "SELECT country FROM staff WHERE name = 'Cy'",
        "What can each group spend?": "SELECT name, budget FROM teams",
    }
    records = [
        {"question": q, "sql": sql, "split": "learn", "attributes": {"country": "KR"}} for q, sql in gold.items()
    ]
    source = read_own(write_lines(tmp_path / "ours.jsonl", records), make_config(tmp_path), None, {})
    dataset = await build_dataset(source, tmp_path / "ours")
    harness, model = {
        "gold": (DEFAULT, None),
        "sampled": (DEFAULT, oracle(gold)),
        "tool loop": (TOOL_LOOP, trying_first(gold)),
    }[way]
    data = await make_rows(Scorer(dataset), harness, dataset.cases("learn"), model)
    (row,) = data.rows
    assert (data.public, data.left_out, row.source) == (False, {"hidden_name": 1}, "sampled" if model else "gold")
    assert not re.search(r"\bCy\b|KR|teams|budget", repr(row))
    assert f"'{re.search('Where does (.+) live', row.messages[-1].content)[1]}'" in row.completion


@pytest.mark.parametrize(("name", "sql"), [("Cy", "name = 'Cy'"), ("9100", "id <\n9100"), ("철수", "name > '철수'")])
async def test_a_secret_behind_an_escape_in_a_tool_call_gives_no_row(tmp_path, name, sql):
    gold = {f"Where does {name} live?": f"SELECT country FROM staff WHERE {sql}"}
    records = [{"question": q, "sql": s, "split": "learn", "attributes": {"country": "KR"}} for q, s in gold.items()]
    source = read_own(write_lines(tmp_path / "ours.jsonl", records), make_config(tmp_path), None, {})
    dataset = await build_dataset(source, tmp_path / "ours")
    data = await make_rows(Scorer(dataset), TOOL_LOOP, dataset.cases("learn"), trying_first(gold))
    assert (len(data.rows), data.left_out) == ((1, {}) if name == "Cy" else (0, {"secret": 1}))


@pytest.mark.parametrize("pattern", [r"\mPeru", r"Peru\M"])
def test_a_string_with_a_backslash_is_a_literal_too(pattern):
    visibility = SharedVisibility(Catalog.from_ddl(DDL, "postgres"), Policy.from_yaml(POLICY))
    assert visibility.scrub("Who is in Peru?", "SELECT id FROM staff WHERE country ~ 'Peru'")
    assert visibility.scrub("Who is in Peru?", f"SELECT id FROM staff WHERE country ~ '{pattern}'") is None


async def test_a_target_that_the_grammar_forbids_is_left_out(school):
    case = replace(next(school.cases("learn")), sql="SELECT count(*) AS heads FROM staff")
    assert (await make_rows(Scorer(school), STARTER, [case])).left_out == {"not_in_grammar": 1}
