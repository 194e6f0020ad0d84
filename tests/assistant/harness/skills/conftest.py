from dataclasses import replace
from textwrap import dedent

import pytest

from assistant.harness import Harness
from assistant.sandbox import worker
from tests.assistant.harness.conftest import company, company_from  # noqa: F401
from tests.skills import skill, with_skills

BARE = Harness.load("default").with_stages({"draft": {"samples": 1, "reply_format": "bare"}, "confidence": None})
NAMES = "SELECT name FROM employees"


def harness_with(*bodies, base=BARE):
    """Its skills are named a, b, c…"""
    for name, body in zip("abcdefgh", bodies, strict=False):
        base = with_skills(base, **{name: skill(body)})
    return base


def error_of(answer):
    assert (answer.outcome, answer.reason, answer.verdict) == ("unanswerable", "skill_fault", None), answer
    return answer.trace[-1].detail


@pytest.fixture
def limit(monkeypatch):
    return lambda **limits: monkeypatch.setattr(worker, "LIMITS", replace(worker.LIMITS, **limits))


@pytest.fixture
def seen(company):  # noqa: F811
    """The `repr` of what a skill's body leaves in `found`, which it tells through the model."""

    async def ask(*lines, role="staff", **options):
        body = "\n".join([*(dedent(line).strip() for line in lines), "tools.complete(repr(found))"])
        answer = await company.ask("Who works here?", NAMES, role, harness=harness_with(body), **options)
        assert answer.outcome == "answered", answer.trace[-1]
        return company.model.requests[-1].messages[0].content

    return ask
