"""One caller's accepted correction, as other callers meet it."""

from threading import current_thread

import pytest

from assistant.harness.retrieval import corrections
from assistant.state import State
from tests.assistant.server.installation import NAMES

QUESTION = "Since Ada has flu, what is the top salary?"
TOP = "SELECT MAX(salary) FROM employees"
SENDER, COLLEAGUE = ({"roles": ["manager"], "attributes": {"dept": dept}} for dept in (1, 2))


class Office:
    def __init__(self, site, client):
        self.site, self.client = site, client

    async def accept(self, question, sql, asker=SENDER, passed=None):
        asked = await self.client.ask(question, **asker)
        await self.client.send_feedback(asked.request_id, helpful=False, corrected_sql=sql)
        with State(self.site.config.state) as state:
            [pending] = state.feedback.search(status="pending")
            state.feedback.review(pending.id, "admin", accept=True)
            if passed:
                state.feedback.pass_wording(pending.id, "admin", [passed])

    async def ask(self, question, asker=COLLEAGUE):
        """The reply, and the examples that the model was shown."""
        self.site.model.requests.clear()
        reply = await self.client.ask(question, execute=True, **asker)
        prompts = [request.messages[-1].content for request in self.site.model.requests[:1]]
        return reply, [line for prompt in prompts for line in prompt.splitlines() if line.startswith("Example")]


@pytest.fixture
async def office(site):
    async with site.client() as client:
        yield Office(site, client)


async def test_it_answers_a_colleague_from_their_own_rows_and_is_an_example_for_the_rest(office):
    await office.accept(QUESTION, TOP)
    reply, _ = await office.ask(QUESTION.lower())
    assert (reply.rows, reply.verified, office.site.model.requests) == ([(7200,)], QUESTION.lower(), [])

    for asker in SENDER, COLLEAGUE, {"roles": ["hr"]}:
        _, examples = await office.ask("Which salary is the highest?", asker)
        assert examples == [f"Example: (an accepted answer to an earlier question) -> {TOP}"]
    # Under other roles the same words can mean other rows.
    reply, examples = await office.ask(QUESTION, {"roles": ["hr"]})
    assert (reply.query, examples) == (NAMES, [f"Example: {QUESTION} -> {TOP}"])
    reply, examples = await office.ask(QUESTION, {"roles": ["staff"]})
    assert (reply.verified, examples) == (None, [])


async def test_its_senders_words_can_be_neither_read_nor_guessed_until_they_are_passed(office):
    await office.accept(QUESTION, "SELECT MAX(salary) AS ada_has_flu FROM employees ORDER BY ada_has_flu")
    assert (await office.ask("Ada flu"))[1] == []
    [example] = (await office.ask("top salary"))[1]
    assert example.endswith("-> SELECT MAX(salary) AS name_1 FROM employees ORDER BY name_1")

    await office.accept(QUESTION, TOP, passed="What is the zenith of pay?")
    assert (await office.ask("zenith"))[1] == [f"Example: What is the zenith of pay? -> {TOP}"]
    assert (await office.ask("what is the zenith of pay"))[0].rows == [(7200,)]


@pytest.mark.parametrize(
    ("question", "condition"),
    [
        ("What is the top salary?", "name = 'Ada'"),
        ("Top salary of Ada?", "name = 'Ada'"),
        ("Top salary?", "salary < 9100"),
    ],
)
async def test_a_value_of_its_senders_rows_stays_with_those_who_read_them(office, question, condition):
    await office.accept(question, f"{TOP} WHERE {condition}")
    reply, examples = await office.ask(question)
    assert (reply.query, examples) == (NAMES, [])
    assert condition in (await office.ask(question, {"roles": ["hr"]}))[1][0]
    assert condition in (await office.ask(question, SENDER))[0].query


async def test_its_senders_attribute_becomes_the_askers_in_an_example_and_answers_nothing(office):
    await office.accept("What is our top salary?", f"{TOP} WHERE dept_id = 1")
    reply, examples = await office.ask("What is our top salary?")
    assert (reply.query, examples) == (NAMES, [f"Example: What is our top salary? -> {TOP} WHERE dept_id = :dept"])
    assert (await office.ask("What is our top salary?", {"roles": ["hr"]}))[1] == []


async def test_a_colleagues_withdrawal_ends_it_for_all_but_its_sender(office):
    await office.accept(QUESTION, TOP)
    await office.accept(QUESTION, None, COLLEAGUE)
    askers = SENDER, COLLEAGUE, {"roles": ["manager"], "attributes": {"dept": 3}}
    assert [(await office.ask(QUESTION, asker))[0].query for asker in askers] == [TOP, NAMES, NAMES]


@pytest.mark.parametrize(
    ("question", "condition", "is_shared"),
    [
        ("Who is in my team?", "dept_id IN (SELECT id FROM departments WHERE name = 'Research')", False),
        ("Who are the first 2 in our team?", "dept_id = 2 LIMIT 2", False),
        ("Who is in our Research team?", "dept_id IN (SELECT id FROM departments WHERE name = 'Research')", True),
        ("Who is in the lab?", "dept_id IN (SELECT id FROM departments WHERE name = 'Research')", True),
    ],
)
async def test_what_stands_for_its_senders_own_team_answers_no_colleague(office, question, condition, is_shared):
    sender, colleague = ({"roles": ["staff"], "attributes": {"dept": dept}} for dept in (2, 1))
    await office.accept(question, f"SELECT name FROM employees WHERE {condition}", sender)
    reply, _ = await office.ask(question, colleague)
    assert (reply.query != NAMES) == is_shared


async def test_it_is_searched_and_rewritten_off_the_event_loop(office, monkeypatch):
    threads, vocabulary = set(), corrections._vocabulary
    monkeypatch.setattr(corrections, "_vocabulary", lambda tools: threads.add(current_thread()) or vocabulary(tools))
    await office.accept(QUESTION, TOP)
    assert (await office.ask("Which salary is the highest?"))[1]
    assert threads
    assert current_thread() not in threads
