import pytest

from assistant.harness import Notes, Turn

CLUB = """
CREATE TABLE events (id INTEGER PRIMARY KEY, title TEXT, status TEXT, held_on TEXT, seats INTEGER, country TEXT);
CREATE TABLE guests (id INTEGER PRIMARY KEY, event_id INTEGER REFERENCES events (id), sex TEXT, active INTEGER);
INSERT INTO events VALUES
    (1, 'Gala', 'Open', '2026-01-05', 40, 'Canada'), (2, 'Quiz', 'Cancelled', '2026-02-09', 900, 'United States');
INSERT INTO guests VALUES (1, 1, 'F', 1), (2, 2, 'M', 0);
"""
POLICY = 'version: 1\nroles: {staff: {tables: {events: "*", guests: "*"}}}'
EVENTS, GUESTS = "SELECT count(*) FROM events", "SELECT count(*) FROM guests"
UNASKED = "The question does not ask for"


@pytest.fixture
def club(company_from):
    return company_from(CLUB, POLICY)


@pytest.mark.parametrize(
    "condition",
    [
        "status = 'Open'",
        "status = 'Pending'",
        "status IN ('Open', 'Cancelled')",
        "status <> 'Cancelled'",
        "held_on BETWEEN '2026-01-01' AND '2026-01-31'",
        "held_on >= CURRENT_DATE",
        "seats > 100",
    ],
)
async def test_a_condition_from_nowhere_is_told_and_left_in_place(club, condition):
    sql = f"{EVENTS} WHERE {condition}"
    result = await club.ask("How many events are there?", sql)
    assert (result.verdict.query, result.message) == (sql, f"{UNASKED} `{condition}`: remove that condition.")


async def test_the_model_is_told_and_may_remove_it(club):
    result = await club.ask("How many events are there?", [f"{EVENTS} WHERE status = 'Open'", EVENTS])
    assert UNASKED in club.model.requests[1].messages[-1].content
    assert await club.rows(result) == [(2,)]


async def test_a_draft_without_it_wins_the_vote(club):
    stages = {"draft": {"samples": 2}, "verify": {"repairs": 0}}
    result = await club.ask("How many events are there?", [f"{EVENTS} WHERE status = 'Open'", EVENTS], stages=stages)
    assert result.verdict.query == EVENTS


@pytest.mark.parametrize(
    ("question", "sql"),
    [
        ("How many events are open?", f"{EVENTS} WHERE status = 'Open'"),
        ("How many events were canceled?", f"{EVENTS} WHERE status = 'Cancelled'"),
        ("How many events were called off?", f"{EVENTS} WHERE status = 'Cancelled'"),
        ("How many Canadian events are there?", f"{EVENTS} WHERE country = 'Canada'"),
        ("How many events are in the US?", f"{EVENTS} WHERE country = 'United States'"),
        ("취소된 events 수는?", f"{EVENTS} WHERE status = 'Cancelled'"),
        ("Wie viele Events sind abgesagt?", f"{EVENTS} WHERE status = 'Cancelled'"),
        ("How many events were held last month?", f"{EVENTS} WHERE held_on >= '2026-02-01'"),
        ("How many events are upcoming?", f"{EVENTS} WHERE held_on > CURRENT_DATE"),
        ("How many big events are there?", f"{EVENTS} WHERE seats > 100"),
        ("How many events have a title?", f"{EVENTS} WHERE title <> ''"),
        ("How many guests are women?", f"{GUESTS} WHERE sex = 'F'"),
        ("How many guests are active?", f"{GUESTS} WHERE active = 1"),
    ],
)
async def test_other_words_may_ask_for_it(club, question, sql):
    result = await club.ask(question, sql)
    assert (result.outcome, UNASKED in result.message) == ("answered", False)


@pytest.mark.parametrize(
    "source",
    [
        {"turns": (Turn("List the open events.", ""),)},
        {"notes": Notes(glossary={"events": "those whose status is 'Open'"})},
        {"notes": Notes(filters={"events": "status = 'Open'"})},
        {"notes": Notes(descriptions={"events": "Only open ones count."})},
    ],
    ids=["earlier turn", "glossary", "usual filter", "description"],
)
async def test_notes_and_earlier_turns_may_ask_for_it(club, source):
    assert (await club.ask("How many events are there?", f"{EVENTS} WHERE status = 'Open'", **source)).message == ""


async def test_a_value_that_the_prompt_lists_is_not_thereby_asked_for(club):
    notes = Notes(descriptions={"events.status": "'Open' or 'Cancelled'"})
    sql = "SELECT status, count(*) FROM events WHERE status = 'Open' GROUP BY status"
    result = await club.ask("How many events are in each status?", sql, notes=notes)
    assert "'Open'" in club.prompt
    assert result.message.startswith(UNASKED)
