"""An answer's explanation, confidence, assumptions and options, on every channel."""

import asyncio
import html
import json
from dataclasses import replace

import pytest

from assistant import harness
from assistant.cli.output import show
from assistant.harness.types import NOT_IN_DATABASE, UNSURE
from assistant.state import Revision, State
from tests.assistant.cli.test_mcp import call, mcp
from tests.assistant.server.console.conftest import IDENTITY, TOKENS, serve
from tests.assistant.server.installation import NAMES, POLICY_WITHOUT_NAMES, ROLESQL, HeldModel, eventually

MARKUP = "<img src=x onerror=alert(1)> means everyone."
EXPLAINED = "The name from employees, sorted by id (lowest first)."
WORDS = (MARKUP, "Pay is in payroll.")
REFUSED = {"outcome": "unanswerable", "verdict": None}
CHANGES = {
    "Who?": {"confidence": 0.999, "calibrated": True, "assumptions": WORDS},
    "Which?": {
        "outcome": "unclear",
        "verdict": None,
        "message": "Choose.",
        "confidence": None,
        "options": WORDS,
        "readings": (NAMES, "SELECT COUNT(*) FROM departments"),
    },
    "Sure?": REFUSED | {"reason": UNSURE, "message": "Unsure.", "confidence": 0.0, "calibrated": False},
    "Weather?": REFUSED | {"reason": NOT_IN_DATABASE, "message": "It holds no weather.", "confidence": None},
    "What does each earn?": {"confidence": 0.5, "assumptions": WORDS, "options": WORDS},
}
NOTHING = {
    "explanation": None,
    "reading_explanations": [],
    "options": [],
    "assumptions": [],
    "confidence": None,
    "calibrated": False,
}
EXPECTED = {
    "Who?": NOTHING | {"explanation": EXPLAINED, "assumptions": [MARKUP], "confidence": 0.999, "calibrated": True},
    "Which?": NOTHING | {"reading_explanations": [EXPLAINED, "The number of departments."], "options": [MARKUP]},
    "Sure?": NOTHING | {"reason": "unsure", "confidence": 0.0, "query": None},
    "Weather?": NOTHING | {"reason": "not_in_database", "message": "It holds no weather."},
    "What does each earn?": NOTHING | {"outcome": "denied"},
}


@pytest.fixture
async def served(site, monkeypatch):
    answer = harness.answer

    async def changed(definition, question, *more):
        return replace(await answer(definition, question, *more), **CHANGES[question.text])

    monkeypatch.setattr(harness, "answer", changed)
    site.configure(identity=IDENTITY)
    async with serve(site) as served:
        yield served


def assert_expected(question, reply):
    assert {name: reply[name] for name in EXPECTED[question]} == EXPECTED[question]


async def test_grpc_http_and_the_audit_record_agree(site, served):
    for question in EXPECTED:
        reply = await served.app.ask(question, roles=["staff"], execute=True)
        assert_expected(question, vars(reply))
        detail = site.audit(request_id=reply.request_id)[0].detail
        for name in ("assumptions", "options", "confidence", "calibrated"):
            assert detail.get(name, NOTHING[name]) == EXPECTED[question][name]
        posted = await served.http("app").post("/v1/ask", json={"question": question, "roles": ["staff"]})
        assert_expected(question, posted.json())
    assert (await served.app.ask("Who?", roles=["hr"])).assumptions == list(WORDS)
    assert (await served.app.check(NAMES, roles=["staff"])).explanation is None


async def test_mcp_and_a_batch_agree(site, served):
    options = "--server", str(served.app.address), "--token", TOKENS["app"], "--role", "staff"
    async with mcp(site, *options) as client:
        for question in EXPECTED:
            assert_expected(question, await call(client, "ask", question=question))
    pipe = asyncio.subprocess.PIPE
    batch = await asyncio.create_subprocess_exec(*ROLESQL, "ask", "--batch", "-", *options, stdin=pipe, stdout=pipe)
    out, _ = await batch.communicate("\n".join(json.dumps({"question": question}) for question in EXPECTED).encode())
    for question, line in zip(EXPECTED, out.splitlines(), strict=True):
        assert_expected(question, json.loads(line))


async def test_on_a_terminal(served, capsys):
    for question in ("Who?", "Which?", "Sure?"):
        show(await served.app.ask(question, roles=["staff"]))
    assert capsys.readouterr().out.splitlines() == [
        NAMES,
        f"-- {EXPLAINED}",
        f"-- The model assumed: {MARKUP}",
        "-- Confidence: 99%",
        "unclear: Choose.",
        f"  1. {NAMES}",
        f"     -- {EXPLAINED}",
        "  2. SELECT COUNT(*) FROM departments",
        "     -- The number of departments.",
        f"  Did you mean: {MARKUP}",
        "unanswerable: Unsure.",
        "-- Confidence: 0% (not calibrated, so only a rough guide)",
    ]


async def test_the_console_shows_them_as_text_and_claims_no_calibration_without_data(served):
    async def tried(who, question):
        page = (await served.http(who).post("/try", data={"text": question, "a.role": '"staff"'})).text
        assert "<img src=x" not in page and "Pay is in" not in page
        return html.unescape(page)

    with_data, without_data, unclear = [
        await tried(*ask) for ask in (("boss", "Who?"), ("admin", "Who?"), ("boss", "Which?"))
    ]
    assert all(EXPLAINED in page and MARKUP in page for page in (with_data, without_data, unclear))
    assert "<dd>99%</dd>" in with_data and "99% (not calibrated" in without_data
    assert "2. The number of departments." in unclear


async def test_an_answer_that_a_revocation_overtakes_says_nothing_more(quick_polling, site, served):
    held = HeldModel(site)
    asking = asyncio.create_task(served.app.ask("Who?", roles=["staff"]))
    await eventually(lambda: held.waiting)
    with State(site.config.state) as state:
        state.revisions.add(Revision("company", 2, POLICY_WITHOUT_NAMES, "an admin"))

    async def is_revoked():
        return not (await served.app.check(NAMES, roles=["staff"])).ok

    await eventually(is_revoked)
    held.release()
    assert_expected("What does each earn?", vars(await asking))
