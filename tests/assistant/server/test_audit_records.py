"""Every record says what was asked, and why it ended so."""

import pytest

from assistant.errors import BadRequest, Forbidden, Unavailable
from assistant.identity.authenticator import new_key
from tests.assistant.server.installation import NAMES, HeldModel

OVERFLOWS = "SELECT abs(-9223372036854775807 - id) FROM employees"


@pytest.fixture
async def app(site):
    key, digest = new_key()
    site.configure(identity={"keys": {"app": {"sha256": digest, "roles": ["staff"]}}}, limits={"question_seconds": 1})
    async with site.client(key) as app:
        yield app


async def test_a_forbidden_request_has_its_question_or_sql_and_the_roles_that_it_claimed(site, app):
    for call, text in ((app.ask, "Who earns most?"), (app.check, NAMES)):
        with pytest.raises(Forbidden):
            await call(text, roles=["hr"], attributes={"dept": 1})
    checked, asked = site.audit(outcome="forbidden", role="hr")
    assert (asked.question, checked.query, asked.attributes) == ("Who earns most?", NAMES, {"dept": 1})
    assert "may not act as 'hr'" in asked.reason


async def test_a_models_failure_has_the_cause_that_its_caller_is_not_told(site, app):
    def down(_):
        raise Unavailable("The model server at gpu-7 is down.")

    site.model.script = down
    with pytest.raises(Unavailable, match="The model cannot be used now"):
        await app.ask("Who?")
    HeldModel(site)
    with pytest.raises(Unavailable, match="no answer in 1 s"):
        await app.ask("Who, slowly?")
    slow, failed = site.audit(action="ask", outcome="failed")
    assert (failed.question, failed.reason) == ("Who?", "The model server at gpu-7 is down.")
    assert ("question_seconds" in slow.reason, bool(slow.release)) == (True, True)


async def test_what_a_model_server_wrote_is_left_out(site, app):
    def echo(_):
        raise Unavailable("The model server answered 400: cannot read 'Ada'.", quoted="cannot read 'Ada'")

    site.model.script = echo
    with pytest.raises(Unavailable):
        await app.ask("Who?")
    assert site.audit(action="ask")[0].reason == "The model server answered 400: [its text is left out]."


async def test_a_run_that_fails_adds_a_record_under_the_same_request(site, app):
    with pytest.raises(BadRequest):
        await app.execute(OVERFLOWS)
    failed, allowed = site.audit(action="execute")
    assert (allowed.outcome, failed.outcome, failed.request_id) == ("allowed", "failed", allowed.request_id)
    assert (failed.query, failed.reason) == (OVERFLOWS, "A number or a date is out of range for its type.")
