from dataclasses import replace

import pytest

from assistant.errors import Conflict
from assistant.state import AuditFilter, AuditRecord, State
from assistant.state.audit import write_records
from assistant.state.proposals import NoteProposal
from assistant.state.review import FEWEST, Mark, ReviewAnswer, ReviewQuestion, counted_for_gate
from assistant.state.tables import corrections
from tests.assistant.state.test_feedback_migration import old_store


def question(text, *marks, source="audit", answers=("SELECT 1",), **more) -> ReviewQuestion:
    fields = {"database": "shop", "now": "2026-03-14T09:00:00+09:00", "roles": ("boss",), "attributes": {}} | more
    return ReviewQuestion(
        source=source,
        question=text,
        answers=tuple(ReviewAnswer(answer) if isinstance(answer, str) else answer for answer in answers),
        marks=tuple(Mark(mark, "admin") if isinstance(mark, str) else mark for mark in marks),
        **fields,
    )


def test_a_0007_store_keeps_its_records_and_takes_reviews_and_proposals(url):
    with old_store(url, "0007") as connection:
        write_records(connection, AuditRecord("ask", "user:ada", "answered", question="Who?"))
        connection.execute(
            corrections.insert(), {"database": "shop", "kind": "description", "subject": "t", "text": "Mine"}
        )

    with State(url) as state:
        assert [record.question for record in state.audit.search(AuditFilter())] == ["Who?"]
        assert (state.review.of("shop"), state.review.target("shop")) == ([], FEWEST)
        odd = question("누구\0?", turns=({"question": "And?", "query": "SELECT 2"},), attributes={"dept": [1]})
        assert state.review.offer(odd) and state.review.offer(question("Other")) and not state.review.offer(odd)
        [stored] = (found for found in state.review.of("shop") if found.turns)
        assert stored == replace(odd, version=1)

        state.review.mark(stored, mark := Mark("corrected", "user:root", "SELECT 3"))
        with pytest.raises(Conflict):
            state.review.mark(stored, Mark("wrong", "user:late"))
        state.review.withdraw("shop", [found.id for found in state.review.of("shop")])
        assert [found.marks for found in state.review.of("shop")] == [(mark,)]

        # Undoing brings back the admin's own text, and a rejected subject is not proposed again.
        assert state.proposals.add("shop", [NoteProposal("description", "t", "Theirs")]) == 1
        state.proposals.accept("shop", "description", "t", "Edited", "user:root")
        assert state.corrections.of("shop").descriptions == (("t", "Edited"),)
        state.proposals.undo("shop", "description", "t", "user:root")
        state.proposals.reject("shop", "description", "t", "user:root")
        assert state.corrections.of("shop").descriptions == (("t", "Mine"),)
        assert state.proposals.add("shop", [NoteProposal("description", "t", "Again")]) == 0


def test_generated_questions_count_only_beside_as_many_real_ones():
    generated = [question(f"G{n}", "right", source="generated") for n in range(9)]
    real = [question("A", "right"), question("B", "wrong"), question("C", "unanswerable", source="typed")]
    neither = [question("D", "skipped"), question("E"), question("F", "right", gate="spent")]
    assert counted_for_gate(generated) == 0
    assert counted_for_gate([*real, *neither, question("H", "wrong", source="generated")]) == 3
    assert counted_for_gate([*real, *generated]) == 6
