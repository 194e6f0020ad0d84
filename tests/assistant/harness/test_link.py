import re
import unicodedata

import pytest

from assistant.harness import Harness, Notes, Turn

NAMES = "SELECT name FROM employees"
EVERYTHING = "version: 1\nroles: {staff: {tables: {'main.*': '*'}}}"
NOTES = Notes(
    descriptions={"employees.title": "직급", "orders": "Sales. Some stop after layoffs."},
    glossary={"매출": "SUM(orders.total)", "leaver": "somebody in layoffs", "veteran": "employees.id < 3"},
    verified=[
        {"question": "How many employees work in each city?", "sql": "SELECT city, 0 FROM departments"},
        {"question": "How many employees are leaving?", "sql": "SELECT count(*) FROM layoffs"},
        {"question": "Who earns most?", "sql": "SELECT name FROM employees ORDER BY salary DESC LIMIT 1"},
    ],
)


@pytest.mark.parametrize("count", [600, 2000])
async def test_a_schema_larger_than_the_context_is_cut_to_what_matters(company_from, count):
    filler = ", ".join(f"field_{n} TEXT" for n in range(14))
    script = "".join(f"CREATE TABLE ledger_{n} (id INTEGER PRIMARY KEY, {filler});" for n in range(count - 1))
    script += f"CREATE TABLE zebra_sightings (book INTEGER REFERENCES ledger_417 (id), {filler});"
    company = company_from(script, EVERYTHING)
    sql = "SELECT count(*) FROM zebra_sightings"
    await company.ask("How many zebras were sighted?", sql, stages={"link": {"schema_tokens": 500}})
    assert "CREATE TABLE zebra_sightings" in company.prompt
    assert "CREATE TABLE ledger_417" in company.prompt
    assert len(shown_schema(company)) <= 500 * 3


async def test_a_table_wider_than_the_budget_keeps_the_columns_that_are_asked_for(company_from):
    columns = ", ".join(f"field_{n} TEXT" for n in range(900))
    company = company_from(f"CREATE TABLE wide (id INTEGER PRIMARY KEY, {columns}, rainfall INT);", EVERYTHING)
    await company.ask("Total rainfall?", "SELECT sum(rainfall) FROM wide", stages={"link": {"schema_tokens": 300}})
    assert "rainfall INT" in company.prompt
    assert len(shown_schema(company)) <= 300 * 3


async def test_the_first_request_does_not_depend_on_the_role(company):
    await company.ask("Who joined my team today?", NAMES, "staff", stages={"draft": {"grammar": True}})
    (for_staff,) = company.model.requests
    await company.ask("Who joined my team today?", NAMES, "lead", stages={"draft": {"grammar": True}})
    assert company.model.requests == [for_staff]
    assert "salary" in company.prompt
    assert "Saturday 2026-03-14" in company.prompt
    assert ":dept" in company.prompt


async def test_notes_that_match_are_recalled_in_korean_too(company):
    await company.ask("지난달 매출은 얼마야?", "SELECT sum(total) FROM orders", notes=NOTES)
    assert "매출: SUM(orders.total)" in company.prompt
    assert "직급" in company.prompt
    assert "veteran" not in company.prompt


@pytest.mark.parametrize("schema_format", ["compact", "ddl", "outline"])
async def test_a_hidden_name_is_in_no_part_of_the_request(company, schema_format):
    stages = {"draft": {"schema_format": schema_format, "grammar": True}}
    await company.ask("How many employees are leavers?", NAMES, "staff", notes=NOTES, stages=stages)
    assert "layoffs" not in repr(company.model.requests)
    await company.ask("How many employees are leavers?", NAMES, "hr", notes=NOTES, stages=stages)
    assert "leaver: somebody in layoffs" in company.prompt


async def test_a_verified_question_needs_no_model_and_still_meets_the_guard(company):
    answered = await company.ask("who earns most", NAMES, "hr", notes=NOTES)
    assert (answered.verified, company.model.requests) == ("Who earns most?", [])
    refused = await company.ask("who earns most", NAMES, "staff", notes=NOTES)
    assert (refused.outcome, refused.verified, refused.verdict.withheld) == ("denied", None, ["employees.salary"])


async def test_a_reply_says_when_the_model_took_a_verified_query(company):
    answered = await company.ask("Employees by city", "select city, 0 from departments", notes=NOTES)
    assert answered.verified == "How many employees work in each city?"


async def test_an_excluded_example_is_out_of_reach(company):
    answered = await company.ask(
        "Who earns most?", NAMES, "hr", notes=NOTES, exclude=lambda example: "earns" in example.question
    )
    assert answered.verified is None
    assert "ORDER BY salary" not in company.prompt


async def test_a_playbook_entry_stays_with_its_database(company):
    playbook = """
        lessons:
          - {text: Count employees by id.}
          - {text: Employees of Acme are in two tables., database: acme}
        examples:
          - {question: List employees, sql: SELECT title FROM employees, database: ours}
    """
    harness = Harness({**Harness.load("default").files, "playbook.yaml": playbook})
    await company.ask("Which employees?", NAMES, harness=harness, name="ours")
    assert "by id" in company.prompt
    assert "SELECT title" in company.prompt
    assert "Acme" not in company.prompt


async def test_earlier_turns_are_shown_and_lend_no_rights(company):
    turns = (Turn("Salaries?", "SELECT name, salary FROM employees"),)
    refused = await company.ask("Only the top one", f"{turns[0].query} ORDER BY 2 DESC LIMIT 1", turns=turns)
    (request,) = company.model.requests
    assert [message.role for message in request.messages] == ["system", "user", "assistant", "user"]
    assert request.cache_salt
    assert refused.outcome == "denied"


async def test_a_hidden_column_stays_out_of_the_prompt_though_another_table_has_its_name(company_from):
    clinic = company_from(
        "CREATE TABLE people (id, risk); CREATE TABLE projects (id, risk);",
        'version: 1\nhidden: [people.risk]\nroles: {staff: {tables: {"*": "*"}}}',
    )
    notes = Notes(
        descriptions={"people.id": "see people.risk"},
        glossary={"leavers": "people.risk > 3"},
        verified=[{"question": "Who are the leavers now?", "sql": "SELECT id FROM people WHERE risk > 3"}],
    )
    await clinic.ask("Who are the leavers?", "SELECT id FROM people", notes=notes)
    assert clinic.prompt.count("risk") == 1


async def test_a_verified_question_is_known_in_decomposed_hangul(company):
    notes = Notes(verified=[{"question": "직원은 몇 명?", "sql": "SELECT count(*) FROM employees"}])
    result = await company.ask(unicodedata.normalize("NFD", "직원은 몇 명"), "UNANSWERABLE", notes=notes)
    assert await company.rows(result) == [(3,)]


def shown_schema(company):
    return company.model.requests[0].messages[0].content.partition("The database:\n")[2]


def shown_tables(company):
    return re.findall(r"CREATE [A-Z]+ (\w+)", company.prompt)


WAREHOUSE = """
CREATE TABLE kind (id INTEGER PRIMARY KEY, name TEXT);
CREATE TABLE model (id INTEGER PRIMARY KEY, k INT REFERENCES kind);
CREATE TABLE item (id INTEGER PRIMARY KEY, m INT REFERENCES model);
CREATE TABLE goodsinventory (i INT REFERENCES item, quantity INT);
CREATE TABLE goodsinventory_old (i INT REFERENCES item, quantity INT);
CREATE VIEW inventory AS SELECT * FROM goodsinventory;
INSERT INTO kind VALUES (1, 'Helmets'), (2, 'Gloves');
""" + "".join(f"CREATE TABLE a_{n} (id INTEGER PRIMARY KEY, size INT);" for n in range(40))


async def test_a_value_and_part_of_a_name_find_tables_and_the_path_between_them(company_from, tmp_path):
    company = await company_from(WAREHOUSE, EVERYTHING).profiled(tmp_path)
    await company.ask("Quantity of goods that are helmets", "SELECT 1", stages={"link": {"schema_tokens": 135}})
    assert shown_tables(company) == ["goodsinventory", "item", "kind", "model"]
    assert company.model.requests[0].cache_salt
    assert not company.model.requests[0].shares_system


async def test_the_budget_is_filled_with_anything_but_copies_and_aliases_that_nobody_named(company_from, tmp_path):
    company = await company_from(WAREHOUSE, EVERYTHING).profiled(tmp_path)
    stages = {"link": {"schema_tokens": 500}}
    await company.ask("Quantity of goods", "SELECT 1", stages=stages)
    assert {"goodsinventory", "goodsinventory_old", "inventory"} & {*shown_tables(company)} == {"goodsinventory"}
    assert 1400 < len(shown_schema(company)) <= 1500
    await company.ask("Quantity in goodsinventory_old", "SELECT 1", stages=stages)
    assert "goodsinventory_old" in shown_tables(company)


async def test_unlikely_tables_give_up_their_descriptions_to_make_room(company_from):
    notes = Notes(descriptions={"kind.name": "as on the box"} | {f"a_{n}.size": "in metres " * 15 for n in range(40)})
    company = company_from(WAREHOUSE, EVERYTHING)
    await company.ask("Name each kind", "SELECT 1", notes=notes, stages={"link": {"schema_tokens": 600}})
    assert "as on the box" in company.prompt
    assert len(shown_tables(company)) > 15


async def test_the_table_that_holds_a_name_is_not_crowded_out(company_from, tmp_path):
    script = "".join(f"CREATE TABLE parcel_route_{n} (id INTEGER PRIMARY KEY, stop INT);" for n in range(12))
    script += "".join(f"CREATE TABLE a_{n} (size INT);" for n in range(40))
    script += "CREATE TABLE staff (name TEXT); INSERT INTO staff VALUES ('Ada Venn');"
    company = await company_from(script, EVERYTHING).profiled(tmp_path)
    await company.ask("Parcel route stops of Ada Venn", "SELECT 1", stages={"link": {"schema_tokens": 80}})
    assert "staff.name: 'Ada Venn'" in company.prompt


async def test_staging_tables_that_no_role_reads_stay_out_of_the_prefix_that_all_share(company_from):
    tables = "orders raw_orders stg_orders raw_materials payroll".split()  # noqa: SIM905
    script = "".join(f"CREATE TABLE {name} (id INT);" for name in tables)
    policy = "version: 1\nroles: {staff: {tables: {orders: '*'}}, buyer: {tables: {raw_materials: '*'}}}"
    company, systems = company_from(script, policy), set()
    for role, question in ("staff", "How many orders?"), ("buyer", "How many rows has stg_orders?"):
        reply = await company.ask(question, "SELECT count(*) FROM stg_orders", role)
        assert (reply.outcome, sorted(shown_tables(company))) == ("denied", ["orders", "payroll", "raw_materials"])
        assert company.model.requests[0].shares_system
        systems.add(company.model.requests[0].messages[0])
    assert len(systems) == 1


async def test_a_table_that_no_role_reads_gives_way_unless_the_question_is_about_it(company_from):
    tables = "a_orders", "b_orders", "c_orders", "d_payroll"
    script = "".join(f"CREATE TABLE {name} (id INT, amount INT, created TEXT);" for name in tables)
    company = company_from(script, "version: 1\nroles: {staff: {tables: {c_orders: '*'}}, guest: {}}")
    for question, table in ("Amount of orders", "c_orders"), ("Amount of payroll", "d_payroll"):
        for role in "staff", "guest":
            await company.ask(question, "SELECT 1", role, stages={"link": {"schema_tokens": 50}})
            assert table in shown_tables(company)
            assert len(shown_tables(company)) == 2
