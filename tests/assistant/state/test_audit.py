"""The audit log, and the feedback that hangs on it."""

import asyncio
import csv
import io
import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta, timezone

import pytest

from assistant.errors import BadRequest, Conflict, NotFound
from assistant.state import AuditFilter, AuditRecord, State, audit
from assistant.state.audit_export import write_csv, write_json_lines

AWKWARD = ["\0", "a\ud800b", "\\u0000", "\\", "\\\0", "'; DROP TABLE x; --", "%_", ":name", "급여 😀", "x" * 100_000]
NOW = datetime.now(UTC)


def found(state, **wanted):
    return [record.caller for record in state.audit.search(AuditFilter(**wanted))]


async def test_any_text_is_kept_exactly_and_can_be_found(state):
    for text in AWKWARD:
        lists = {name: [text] for name in ("roles", "reads", "withheld", "rules")}
        texts = dict.fromkeys(("caller", "question", "query", "reason", "database"), text)
        sent = AuditRecord("ask", attributes={text: [text, 2**70]}, detail={"a": text}, **lists, **texts)
        await state.audit.append(sent)
        [kept] = state.audit.search(AuditFilter(caller=text, role=text, column=text, text=text))
        assert kept == replace(sent, id=kept.id)


async def test_records_share_commits_and_are_durable_when_append_returns(url, state, monkeypatch):
    commits, write = [], state.audit.write
    monkeypatch.setattr(state.audit, "write", lambda *entries: (commits.append(len(entries)), write(*entries)))
    appends = [asyncio.create_task(state.audit.append(AuditRecord("check", str(n)))) for n in range(60)]
    await asyncio.sleep(0)
    appends.pop(0).cancel()  # A client that leaves takes nobody's record with it, not even its own.
    await asyncio.gather(*appends)
    assert commits == [60]
    with State(url) as other:
        assert found(other) == [str(n) for n in reversed(range(60))]


def test_search_paging_and_retention(state, monkeypatch):
    seoul = timezone(timedelta(hours=9))
    state.audit.write(
        AuditRecord("ask", "old", time=NOW - timedelta(31)),
        AuditRecord("ask", "older", time=NOW - timedelta(32)),
        AuditRecord("ask", "a", "denied", roles=["hr"], withheld=["emp.salary"], question="Top Salary?", time=NOW),
        AuditRecord("check", "b", roles=["hr_eu", "HR"], reads=["emp.salary_band"], query="SELECT 100%", time=NOW),
        AuditRecord("check", "c", database="shop", reads=["employees"], request_id="r", time=NOW + timedelta(hours=1)),
    )
    assert found(state, role="hr") == ["b", "a"]
    assert found(state, column="emp.salary") == found(state, text="top sal") == ["a"]
    assert found(state, column="emp") == ["b", "a"]
    assert found(state, column="employees") == found(state, database="shop") == found(state, request_id="r") == ["c"]
    assert found(state, text="%") == ["b"]
    assert found(state, action="ask", outcome="denied") == ["a"]
    assert found(state, since=NOW.astimezone(seoul), until=(NOW + timedelta(hours=1)).astimezone(seoul)) == ["b", "a"]
    first = state.audit.search(AuditFilter(), limit=2)
    assert [record.caller for record in state.audit.search(AuditFilter(), limit=2, before=first[-1].id)] == [
        "a",
        "old",
    ]

    monkeypatch.setattr(audit, "PRUNE_BATCH", 1)
    assert [state.audit.prune(days) for days in (None, 30, 30)] == [0, 2, 0]
    assert found(state) == ["c", "rolesql", "rolesql", "b", "a"]


def test_feedback_is_the_askers_alone_and_is_reviewed_once(state):
    asked = AuditRecord("ask", "user:ada", database="company", roles=["hr"], question="Who?", query="SELECT 1")
    checked = AuditRecord("check", "user:ada")
    state.audit.write(asked, checked)
    for request_id, caller in ((asked.request_id, "user:bo"), (checked.request_id, "user:ada"), ("\0", "user:ada")):
        with pytest.raises(NotFound):
            state.feedback.asked_question(request_id, caller)
    with pytest.raises(BadRequest):
        state.feedback.asked_question("", "user:ada")

    subject = state.feedback.asked_question(asked.request_id, "user:ada")
    read_by_the_admin = state.feedback.add(subject, helpful=True)
    swapped_in = state.feedback.add(subject, helpful=False, comment="\0", correction="SELECT 2")
    assert state.feedback.search(status="pending", database="company") == [swapped_in]
    assert (swapped_in.question, swapped_in.roles, swapped_in.correction) == ("Who?", ["hr"], "SELECT 2")
    with pytest.raises(NotFound):
        state.feedback.review(read_by_the_admin.id, "user:root", accept=True)

    accepted = state.feedback.review(swapped_in.id, "user:root", accept=True)
    with pytest.raises(Conflict, match="already accepted by user:root"):
        state.feedback.review(accepted.id, "user:other", accept=False)
    with pytest.raises(Conflict):
        state.feedback.add(subject, helpful=True)
    assert state.feedback.search(status="accepted") == [accepted]
    assert found(state, action="feedback.accept") == ["user:root"]


def exported(write, text):
    out = io.StringIO(newline="")
    write([vars(AuditRecord("ask", "user:ada", question=text, roles=["영업"], id=7))], out)
    return out.getvalue().encode().decode("utf-8-sig")


@pytest.mark.parametrize(
    ("text", "cell"),
    [
        *((text, f"'{text}") for text in ("=1+1", "+1", "-1", "@SUM(A1)", "\t=1", "\r=1", " =1", "＝1", "'a", '"=1')),
        *((text, f"'{text}") for text in ("007", "1234567890e12", "1/2", "50%", "TRUE", "1 Jan", "$5", "#N/A")),
        *((text, f"'{text}") for text in ("May 2026", "Jan-26", "janv. 26", "Май 2026", "Tue, May 5, 2026 3:00 PM")),
        *((text, text) for text in ("user:42", "Who left in May 2026?", "abc123456789", "employees.salary")),
        *((text, text) for text in ("", 'a,"b"\n=c', "급여", "Who earns 5?", "9a542665c1ba", "2026-01-31T09:00:00Z")),
        ("a\0\x1b\ud800", r"a\x00\x1b\ud800"),
    ],
)
def test_exports_keep_text_as_text(text, cell):
    [row] = csv.DictReader(io.StringIO(exported(write_csv, text), newline=""))
    assert (row["question"], row["roles"], row["id"]) == (cell, '["영업"]', "7")
    [line] = exported(write_json_lines, text).splitlines()
    assert json.loads(line)["question"] == text


def test_a_cell_is_cut_to_what_excel_holds_and_says_so():
    for text, is_cut in (
        ("x" * 32_767, False),
        ("x" * 32_768, True),
        ("x" + "😀" * 16_384, True),
        ("1" * 32_767, True),
    ):
        [row] = csv.DictReader(io.StringIO(exported(write_csv, text), newline=""))
        assert 32_766 <= len(row["question"].encode("utf-16-le")) / 2 <= 32_767
        assert ("cut short" in row["question"]) == is_cut
