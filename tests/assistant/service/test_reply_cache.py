"""What a question costs: calls of the model, and checks by the guard."""

import threading
from functools import partial

import pytest

from assistant.config import Limits
from policy import Clearance
from tests.assistant.server.installation import NAMES, POLICY_WITHOUT_NAMES
from tests.scripted import ScriptedModel


@pytest.fixture
def cached(site, monkeypatch):
    monkeypatch.setattr(site, "configure", partial(site.configure, limits={"cached_replies": Limits().cached_replies}))


async def test_a_repeated_question_costs_no_model_call_and_is_decided_and_run_anew(cached, site, served):
    first = await served.client.ask("Who works here?", roles=["staff"], execute=True)
    calls = len(site.model.requests)
    site.alter("DELETE FROM employees WHERE id = 1")
    again = await served.client.ask("Who works here?", roles=["staff"], execute=True)
    assert (again.query, again.rows, len(site.model.requests)) == (NAMES, first.rows[1:], calls)
    usage = site.audit(request_id=again.request_id)[0].detail["usage"]
    assert (usage["calls"], usage["prompt_tokens"], usage["output_tokens"]) == (0, 0, 0)

    await served.client.ask("Who works here?", roles=["hr"])  # who knows more names
    assert len(site.model.requests) == 2 * calls
    site.policy.write_text(POLICY_WITHOUT_NAMES)
    await served("policy", "apply")
    assert (await served.client.ask("Who works here?", roles=["staff"])).outcome == "denied"


@pytest.mark.parametrize(("limits", "shares"), [({"cached_replies": 10}, True), ({"cached_replies": 0}, False)])
async def test_callers_share_a_reply_unless_the_prompt_holds_their_own_data(site, limits, shares):
    site.configure(limits=limits)
    async with site.client() as client:
        for turns, is_shared in ((), shares), ([("Who?", NAMES)], False):
            counts = []
            for dept in 1, 2:
                await client.ask("Who works here?", roles=["staff"], attributes={"dept": dept}, turns=turns)
                counts.append(len(site.model.requests))
            assert (counts[0] == counts[1]) == is_shared


async def test_a_long_draft_is_checked_once_and_off_the_event_loop(site, monkeypatch):
    sql = f"select name from employees where id in ({', '.join(map(str, range(200)))})"
    site.model = ScriptedModel(lambda _: f"```sql\n{sql}\n```")
    threads, check = [], Clearance.check

    def recorded(clearance, text):
        if "199" in text:
            threads.append(threading.current_thread().name.partition("_")[0])
        return check(clearance, text)

    monkeypatch.setattr(Clearance, "check", recorded)
    async with site.client() as client:
        assert (await client.ask("Who works here?", roles=["staff"])).outcome == "answered"
    assert threads == ["guard"]
