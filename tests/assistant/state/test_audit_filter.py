"""Which records a filter finds, and that counts agree with lists."""

from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import event

from assistant.errors import BadRequest, NotFound
from assistant.state import AuditFilter, AuditRecord, State
from tests.assistant.state.test_audit import found

NOW = datetime(2026, 5, 2, 23, 30, tzinfo=UTC)
SALARY = "employees.salary"


def test_a_column_finds_those_who_were_refused_it_or_read_it(state):
    state.audit.write(
        AuditRecord("ask", "refused", "denied", reads=[SALARY, "employees.id"], withheld=[SALARY]),
        AuditRecord("ask", "holds it", "denied", reads=[SALARY, "products.cost"], withheld=["products.cost"]),
        AuditRecord("ask", "lacks an attribute", "denied", reads=[SALARY]),
        AuditRecord("check", "read it", "allowed", reads=[SALARY]),
        AuditRecord("check", "counted", "denied", withheld=["employees"]),
        AuditRecord("check", "elsewhere", "denied", withheld=[f"old.{SALARY}", f"{SALARY}_band"]),
    )
    assert found(state, column=SALARY, action="ask", outcome="denied") == ["refused"]
    for name in (SALARY, "salary", "Employees.Salary"):
        assert found(state, column=name) == ["elsewhere", "read it", "refused"]
    counts = state.audit.withheld(AuditFilter())
    assert len(counts) == 5
    assert counts == {name: len(found(state, withheld=name)) for name in counts}


def test_letter_case_is_ignored_in_any_script(state):
    for text in ("Staff", "Ärzte_Österreich", "Зарплата (у) Ивана", "급여 Top", "Длинный вопрос. " * 125):
        lists = {"roles": [text], "withheld": [text], "request_id": "abc"}
        state.audit.write(AuditRecord("ask", text, "denied", database=text, question=text, **lists))
        for name in ("caller", "role", "column", "withheld", "database", "question", "text"):
            assert found(state, **{name: text.swapcase()}) == [text], name
        assert found(state, role=text[1:]) == found(state, caller=text[1:]) == []
    assert len(found(state, outcome="Denied", action="ASK", request_id="ABC")) == 5
    with pytest.raises(NotFound):  # but not where it tells one caller from another
        state.feedback.asked_question("abc", "длинный вопрос. " * 125)


def test_each_question_has_one_result_and_is_counted_on_its_day(state):
    def asked(name, outcome, hours=0, **fields):
        time = NOW + timedelta(hours=hours)
        return AuditRecord("ask", name, outcome, request_id=name, time=time, **{"question": name} | fields)

    wrong, forgiven = asked("wrong", "answered"), asked("forgiven", "answered")
    state.audit.write(
        *(wrong, forgiven, asked("denied", "denied"), asked("forbidden", "forbidden"), asked("unclear", "unclear")),
        asked("unsure", "unanswerable", 1, reason="unsure", question="UNCLEAR"),
        *(asked("left", "cancelled", 1), asked("did not run", "answered", 1)),
        AuditRecord("execute", "did not run", "failed", request_id="did not run"),
    )
    state.feedback.add(wrong, helpful=False)
    state.feedback.review(state.feedback.add(forgiven, helpful=False).id, "admin", accept=False)
    day, next_day = NOW.date(), NOW.date() + timedelta(1)
    assert state.audit.results_by_day(AuditFilter(action="ask")) == {
        (day, "answered"): 1,
        (day, "wrong"): 1,
        (day, "refused"): 2,
        (day, "unanswered"): 1,
        (next_day, "unsure"): 1,
        (next_day, "failed"): 2,
    }
    assert found(state, result="Wrong,failed") == ["did not run", "left", "wrong"]
    [(question, times)] = state.audit.questions(AuditFilter(action="ask")).most_common(1)
    assert times == len(found(state, question=question)) == 2
    with pytest.raises(BadRequest, match="The results are"):
        found(state, result="rong")


def test_pages_neither_skip_nor_repeat_records_that_came_out_of_order(state):
    seconds = (2, 1, 1, 3, 1, 0)
    state.audit.write(*(AuditRecord("ask", str(n), time=NOW + timedelta(seconds=s)) for n, s in enumerate(seconds)))
    seen = []
    while page := state.audit.search(AuditFilter(), limit=2, before=seen[-1].id if seen else 0):
        seen += page
    assert "".join(record.caller for record in seen) == "304215"


def test_since_alone_uses_the_time_index_on_sqlite(tmp_path):
    plans = []

    def explain(connection, cursor, statement, parameters, *_):
        plans.append(str(cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters).fetchall()))

    with State(f"sqlite:///{tmp_path}/state.db") as state:
        event.listen(state.audit._store._engine, "before_cursor_execute", explain)
        for before in (0, 7):
            state.audit.search(AuditFilter(since=NOW), before=before)
    assert [("ix_audit_records_time (time>?" in plan, "SCAN" in plan, "B-TREE" in plan) for plan in plans] == [
        (True, False, False)
    ] * 2
