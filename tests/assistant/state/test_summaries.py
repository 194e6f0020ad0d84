"""What is drawn from feedback."""

from assistant.state import AuditRecord


def test_accepted_feedback_is_found_only_as_its_sender_acted(state):
    asked = AuditRecord(
        "ask",
        "ada",
        "answered",
        database="db",
        roles=("a", "b"),
        attributes={"n": [1]},
        question="Who? 누구",
        query="SELECT 1",
    )
    sent = state.feedback.add(asked, helpful=True)
    same = "db", "who? 누구", ("a", "b"), {"n": [1]}
    assert not state.feedback.verified(*same)
    state.feedback.review(sent.id, "admin", accept=True)
    assert state.feedback.verified(*same).right_sql == "SELECT 1"
    for place, other in enumerate(["other", "who?", ("a",), {"n": [2]}]):
        assert not state.feedback.verified(*same[:place], other, *same[place + 1 :])
