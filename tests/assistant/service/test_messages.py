"""Slips that an admin makes, and what the commands say of them."""

import re

from assistant.state.audit import OUTCOMES
from tests.docs.pages import ROOT


async def test_an_outcome_that_no_record_can_have_is_an_error(local):
    for command in ("list", "export"):
        assert "Did you mean 'denied'?" in await local("audit", command, "--outcome", "deny", status=2)


def test_every_documented_outcome_can_be_searched_for():
    table = (
        (ROOT / "docs/administration.md").read_text("utf-8").partition("| actions | outcomes |")[2].partition("\n\n")[0]
    )
    documented = {word for row in table.splitlines()[2:] for word in re.findall(r"`(\w+)`", row.split("|")[2])}
    assert {"done", "valid"} <= documented - {"ask", "check"} <= set(OUTCOMES)


async def test_a_rejected_policy_ends_with_its_cause(site, local):
    site.policy.write_text(f"{site.policy.read_text()}tests:\n  - {{roles: [hr], sql: SELECT 1, expect: deny}}\n")
    *_, cause, verdict = (await local("policy", "apply", status=1)).splitlines()
    assert "expected deny, got allow" in cause
    assert verdict == "Rejected for the 1 error above. No revision is recorded."
