"""Each call of AssistantService, through a real channel."""

import asyncio
import math
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import pytest
from google.protobuf.json_format import ParseDict

from assistant.client import Client
from assistant.errors import BadRequest, NotFound, RolesqlError
from assistant.messages import Reply
from assistant.models import Completion
from assistant.state import State
from assistant.v1 import assistant_pb2 as pb
from assistant.v1.assistant_pb2_grpc import AssistantServiceStub
from tests.assistant.server.installation import NAMES, SALARIES

MANAGER = {"roles": ["manager"], "attributes": {"dept": 2}}


async def test_a_question_is_answered_for_one_role_and_refused_for_another(site, client):
    answered = await client.ask("What does each earn?", roles=["hr"], execute=True, max_rows=2)
    assert (answered.outcome, answered.dialect, answered.policy_revision) == ("answered", "sqlite", 1)
    assert (answered.columns, answered.rows) == (["name", "salary"], [("Ada", 9100), ("Bo", 7200)])
    assert answered.truncated

    denied = await client.ask("What does each earn?", roles=["staff"], execute=True)
    assert (denied.outcome, denied.reason, denied.withheld) == ("denied", "column_withheld", ["employees.salary"])
    assert (denied.query, denied.sql, denied.rows) == (None, None, [])

    refusal, answer = site.audit(action="ask")
    assert (answer.request_id, answer.release, answer.revision) == (answered.request_id, answered.release, 1)
    assert (answer.question, answer.roles) == ("What does each earn?", ["hr"])
    assert "employees.salary" in answer.reads
    assert "9100" not in repr(answer)
    assert (refusal.request_id, refusal.withheld) == (denied.request_id, ["employees.salary"])
    assert "salary" in refusal.query
    assert refusal.rules


async def test_turns_and_the_callers_date_reach_the_model(site, client):
    late = datetime(2031, 3, 31, 20, tzinfo=UTC)
    turns = [("Which departments are there?", "SELECT name FROM departments")]
    await client.ask("Who joined today?", roles=["staff"], turns=turns, now=late, time_zone="Asia/Seoul")
    prompt = "\n".join(message.content for message in site.model.requests[0].messages)
    assert "2031-04-01" in prompt
    assert "Which departments are there?" in prompt


async def test_unclear_and_unanswerable_questions_run_nothing(site, client):
    readings = ["SELECT id FROM employees", "SELECT dept_id FROM employees"]
    site.model.script = lambda request: [Completion(f"```sql\n{readings[request.n > 1]}\n```", (-2.0,))]
    unclear = await client.ask("List the id for employees", roles=["staff"], execute=True)
    assert (unclear.outcome, sorted(unclear.readings)) == ("unclear", sorted(readings))
    site.model.script = lambda _: "I cannot tell."
    unanswerable = await client.ask("What is the weather?", roles=["staff"], execute=True)
    assert unanswerable.outcome == "unanswerable"
    for reply in (unclear, unanswerable):
        assert (reply.query, reply.sql, reply.columns) == (None, None, [])


async def test_stream_ask_gives_stages_and_then_the_reply(client):
    *stages, reply = [event async for event in client.stream_ask("Who works here?", roles=["staff"], execute=True)]
    assert (stages[0], stages[-1]) == ("queue", "execute")
    assert "draft" in stages
    assert reply.rows == [("Ada",), ("Bo",), ("Cy",)]


def test_stream_ask_takes_the_fields_of_ask():
    def shape(message):
        return [(field.name, field.number, field.type) for field in message.DESCRIPTOR.fields]

    assert shape(pb.StreamAskRequest) == shape(pb.AskRequest)


@pytest.mark.parametrize("runs_sql", [False, True])
async def test_filters_and_masks_are_shown_only_to_those_who_run_sql(site, runs_sql):
    site.configure(identity={"anonymous": {"runs_sql": runs_sql}})
    async with site.client() as client:
        assert (await client.check(NAMES, roles=["staff"])).sql
        checked = await client.check("SELECT email FROM employees", **MANAGER)
        assert (checked.filtered, checked.masked) == (["employees"], ["employees.email"])
        for reply in (checked, await client.ask("Who?", **MANAGER), await client.execute(NAMES, **MANAGER)):
            assert "dept_id" not in reply.query
            assert "dept_id" in reply.sql if runs_sql else reply.sql is None


async def test_execute_checks_first_and_applies_the_row_filter(client):
    assert (await client.execute(SALARIES, **MANAGER)).rows == [("Bo", 7200), ("Cy", 6300)]
    assert (await client.execute(SALARIES, roles=["manager"], attributes={"dept": 1})).rows == [("Ada", 9100)]
    [denied] = [batch async for batch in client.stream_execute(SALARIES, roles=["staff"])]
    assert (denied.outcome, denied.columns) == ("denied", [])
    assert (await client.execute("DELETE FROM employees", roles=["hr"])).outcome == "denied"
    assert (await client.execute("SELEC 1 1", roles=["hr"])).outcome == "invalid"
    empty = await client.execute("SELECT id, id FROM employees WHERE id < 0", roles=["staff"])
    assert (empty.columns, empty.rows, empty.truncated) == (["id", "id"], [], False)


async def test_cells_arrive_exact_and_distinct(site):
    with duckdb.connect(site.folder / "values.duckdb") as connection:
        connection.execute(
            """CREATE TABLE cells AS SELECT 0.10::DECIMAL(4, 2) a, 'NaN'::DOUBLE b, NULL::INT c, '\\xFF\\x00'::BLOB d,
            TIMESTAMPTZ '2024-02-29 09:30:00.000001+09' e, 9007199254740993 f, (2::HUGEINT << 100) g, '' h, false i,
            0 j, DATE '2024-02-29' k, [9007199254740993, NULL] l, 'NaN' m"""
        )
    site.policy.write_text("version: 1\nroles: {all: {tables: {cells: '*'}}}")
    site.configure(database={"url": "duckdb:///values.duckdb"})
    async with site.client() as client:
        [(decimal, nan, *rest)] = (await client.execute("SELECT * FROM cells", roles=["all"])).rows
    assert repr(decimal) == repr(Decimal("0.10"))
    assert math.isnan(nan)
    moment = datetime(2024, 2, 29, 0, 30, 0, 1, UTC)
    expected = [None, b"\xff\x00", moment, 2**53 + 1, 2**101, "", False, 0, date(2024, 2, 29), [2**53 + 1, None], "NaN"]
    assert rest == expected
    assert list(map(type, rest)) == list(map(type, expected))


async def test_rows_come_in_batches_and_stop_at_the_servers_caps(site):
    site.configure(limits={"max_rows": 2500, "max_bytes": 100_000})
    numbers = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT i{} FROM n"
    async with site.client() as client:
        _, *batches = [
            batch async for batch in client.stream_execute(numbers.format(""), roles=["staff"], max_rows=9999)
        ]
        wide = await client.execute(numbers.format(f", '{'x' * 1000}'"), roles=["staff"])
    assert [row for batch in batches for row in batch.rows] == [(i,) for i in range(1, 2501)]
    assert [batch.truncated for batch in batches] == [False, False, True]
    assert wide.truncated
    assert 90 < len(wide.rows) <= 100


async def test_the_listing_holds_only_what_the_caller_may_read(site):
    notes = "descriptions: {employees.name: As on the badge, employees.salary: Yearly, employees: Joins payroll}"
    (site.folder / "notes.yaml").write_text(notes)
    site.configure(database={"notes": "notes.yaml"})
    async with site.client() as client:
        staff = await client.describe_schema(roles=["staff"])
        [managed] = (await client.describe_schema(**MANAGER)).tables
    assert {table.name: [column.name for column in table.columns] for table in staff.tables} == {
        "departments": ["id", "name"],
        "employees": ["id", "name", "dept_id"],
    }
    assert "As on the badge" in repr(staff)
    assert not any(word in repr(staff) for word in ("salary", "Yearly", "payroll"))
    assert managed.filtered
    assert [column.name for column in managed.columns if column.masked] == ["email"]


async def test_a_correction_passes_the_guard_and_waits_for_review(site, client):
    asked = await client.ask("Who works here?", roles=["staff"])
    refused = await client.send_feedback(asked.request_id, helpful=False, corrected_sql=SALARIES)
    assert refused.withheld == ["employees.salary"]
    with State(site.config.state) as state:
        assert state.feedback.search() == []
        assert await client.send_feedback(asked.request_id, helpful=True) is None
        assert (
            await client.send_feedback(asked.request_id, helpful=False, corrected_sql="SELECT id FROM employees")
        ).ok
        [kept] = state.feedback.search()
    assert (kept.status, kept.question, kept.correction) == ("pending", "Who works here?", "SELECT id FROM employees")
    with pytest.raises(NotFound):
        await client.send_feedback("no-such-request", helpful=True)


async def test_the_blocking_client_makes_the_same_calls(client):
    def use() -> None:
        with Client(str(client.address)) as blocking:
            asked = blocking.ask("Who?", execute=True, **MANAGER)
            assert asked.rows == blocking.execute(asked.query, **MANAGER).rows == [("Bo",), ("Cy",)]
            assert isinstance(list(blocking.stream_ask("Who?", roles=["staff"]))[-1], Reply)
            assert blocking.check(SALARIES, roles=["staff"]).outcome == "denied"
            assert len(blocking.describe_schema(roles=["hr"]).tables) == 3
            assert blocking.send_feedback(asked.request_id, helpful=False, corrected_sql=NAMES).ok
            with pytest.raises(BadRequest, match="empty"):
                blocking.ask("", roles=["staff"])

    await asyncio.to_thread(use)


async def test_bad_requests_name_their_cause(site, client):
    stub = AssistantServiceStub(client.channel)
    for change, kind, words in [
        ({"question": " \n"}, BadRequest, "empty"),
        ({"question": "why? " * 1000}, BadRequest, "5,000 characters, and the limit is 4,000"),
        ({"turns": [{"question": "q"}] * 21}, BadRequest, "last 20"),
        ({"turns": [{"query": "q" * 30_000}]}, BadRequest, "earlier query"),
        ({"roles": ["staf"]}, BadRequest, "staff"),
        ({"roles": ["역" * 100_000]}, BadRequest, "role"),
        ({"roles": []}, BadRequest, "at least one role"),
        ({"database": "compny"}, NotFound, "company"),
        ({"time_zone": "../etc"}, BadRequest, "Asia/Seoul"),
        ({"now": "9999-12-31T23:59:59Z", "time_zone": "Asia/Seoul"}, BadRequest, "year 9999"),
        ({"attributes": {"dept": 2.0**53}}, BadRequest, "as a string"),
        ({"attributes": {"dept": "x" * 600_000}}, BadRequest, "attributes are longer"),
        ({"attributes": {"dept": {"id": 1}}}, BadRequest, "'dept' must be"),
    ]:
        request = ParseDict({"question": "Who?", "roles": ["staff"]} | change, pb.AskRequest())
        with pytest.raises(kind, match=words), client.errors():
            await stub.Ask(request)
    assert site.model.requests == []


async def test_an_unexpected_errors_text_stays_in_the_log(site, client, caplog):
    def broken(_):
        raise RuntimeError("password=hunter2")

    site.model.script = broken
    for call in (client.ask("Who?", roles=["staff"]), _drain(client.stream_ask("Who?", roles=["staff"]))):
        with pytest.raises(RolesqlError, match="The server failed") as raised:
            await call
        assert "hunter2" not in str(raised.value)
        assert caplog.records[-1].fields["fault"] in str(raised.value)


async def _drain(events):
    return [event async for event in events]
