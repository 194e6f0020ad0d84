"""Runs the tests that a policy holds."""

from dataclasses import dataclass, replace

from policy.catalog import Catalog
from policy.errors import UnknownRole
from policy.guard import Guard
from policy.rules.policy import Policy, PolicyTest


@dataclass(frozen=True)
class TestResult:
    __test__ = False  # for pytest, which collects by name

    line: int
    roles: tuple[str, ...]
    sql: str
    expect: str
    passed: bool
    got: str
    message: str = ""

    def __str__(self) -> str:
        outcome = f"expected {self.expect}, got {self.got}"
        return f"line {self.line}: {self.sql} as {', '.join(self.roles)}: {outcome}. {self.message}".rstrip()


def run_tests(policy: Policy, catalog: Catalog) -> list[TestResult]:
    guard, open_guard = Guard(catalog, policy), Guard(catalog, replace(policy, hidden=()))
    results = []
    for test in policy.tests:
        got, message = _outcome(test, guard, open_guard)
        passed = test.expect in got
        results.append(TestResult(test.line, test.roles, test.sql, test.expect, passed, ", ".join(got), message))
    return results


def _outcome(test: PolicyTest, guard: Guard, open_guard: Guard) -> tuple[list[str], str]:
    """Every expectation that the statement meets, and the guard's message."""
    try:
        verdict = guard.check(test.sql, test.roles, test.attributes)
    except UnknownRole as error:
        return ["invalid"], str(error)
    if verdict.allowed:
        return ["allow", *["filtered"] * bool(verdict.filtered), *["masked"] * bool(verdict.masked)], ""
    # A hidden name is invalid to the caller, and counts as denied. A typing error must not, or it would prove nothing.
    if verdict.outcome == "invalid":
        unhidden = open_guard.check(test.sql, test.roles, test.attributes)
        if unhidden.outcome == "invalid":
            return ["invalid"], unhidden.message
    return ["deny"], verdict.message
