"""A draft, and the authorization that every draft passes: there is no other way to make one."""

from dataclasses import dataclass, replace

from assistant.databases import Rows
from assistant.harness.inquiry import Inquiry
from assistant.harness.schema import Name
from policy import Verdict


@dataclass(frozen=True)
class Draft:
    sql: str
    verdict: Verdict
    likelihood: float | None = None
    """The probability that the model gave the reply, where it says."""
    refusal: Verdict | None = None
    """Set when this draft, or any earlier form of it, needs something withheld."""
    error: str = ""
    """Why it does not resolve, or does not run."""
    result: Rows | None = None
    doubts: tuple[str, ...] = ()
    """Reasons to give it less weight in the vote."""
    findings: tuple[str, ...] = ()
    """What may be a mistake, and may be just what was asked. It is only told, to the model and the asker."""
    remarks: tuple[str, ...] = ()
    """Changes that the asker should be told of."""

    @property
    def usable(self) -> bool:
        return self.refusal is None and not self.error

    def doubted(self, doubt: str) -> "Draft":
        return replace(self, doubts=(*self.doubts, doubt))


def authorize(inquiry: Inquiry, sql: str, likelihood: float | None = None) -> Draft:
    verdict = inquiry.tools.check(sql)
    draft = Draft(sql, verdict, likelihood, error="" if verdict.allowed else verdict.message)
    inquiry.note("authorize", f"{verdict.reason or verdict.outcome}: {sql}")
    if not verdict.withheld:
        # A repair could only drop the attribute, and so answer "my orders" with everybody's.
        return replace(draft, refusal=verdict) if verdict.reason == "attribute_missing" else draft
    name = inquiry.tools.schema.named(verdict.withheld[0])
    return replace(draft, refusal=verdict if verdict.outcome == "denied" or not name else refusal_of(inquiry, name))


def revise(inquiry: Inquiry, draft: Draft, sql: str) -> Draft:
    """The draft with other SQL. A refusal sticks, so no repair can swap a withheld column for a permitted one."""
    revised = authorize(inquiry, sql, draft.likelihood)
    return replace(revised, refusal=draft.refusal or revised.refusal)


def refusal_of(inquiry: Inquiry, name: Name) -> Verdict:
    """The guard's own refusal of a withheld name, for when no sound statement stands behind it."""
    return replace(inquiry.tools.check_reading(name), query="", references=[])
