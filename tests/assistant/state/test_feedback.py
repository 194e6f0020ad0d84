"""Which accepted feedback is in force."""

import pytest

from assistant.state import AuditRecord


def test_each_conversation_and_identity_has_the_entry_that_was_accepted_last(state):
    def send(**other):
        asked = {"database": "db", "roles": ("a", "b"), "attributes": {"n": [1], "m": 2}, "question": "Who? 누구"}
        return state.feedback.add(
            AuditRecord("ask", "ada", "answered", query="SELECT 1", **asked | other), helpful=True
        )

    def in_force():
        return [feedback.id for feedback in state.feedback.in_force("db")]

    older, newer = send(), send(question=" who?  누구?", attributes={"m": 2, "n": [1]})
    others = [send(question="Who?"), send(roles=("a",)), send(attributes={"n": [2]})]
    assert in_force() == []
    for feedback in (*others, newer, older, send(database="other")):
        state.feedback.review(feedback.id, "admin", accept=True)
    assert in_force() == [older.id, *(feedback.id for feedback in reversed(others))]
    assert state.feedback.in_force("db") is state.feedback.in_force("db")
    state.feedback.pass_wording(older.id, "admin", ["Who is it?"])
    assert state.feedback.in_force("db")[0].wording == ["Who is it?"]
    state.feedback.undo(older.id, "admin")
    assert in_force()[0] == newer.id


@pytest.mark.parametrize("sent", ["SELECT 2", ""])
def test_undoing_a_review_restores_the_senders_sql(state, sent):
    asked = AuditRecord("ask", "ada", "answered", database="db", query="SELECT 1")
    feedback = state.feedback.add(asked, helpful=False, correction=sent)
    assert state.feedback.review(feedback.id, "admin", accept=True, correction="SELECT 3").right_sql == "SELECT 3"
    assert state.feedback.undo(feedback.id, "admin").right_sql == sent
