"""Decides whether an edit to a policy may go live."""

from dataclasses import dataclass

from policy.catalog import Catalog
from policy.rules.policy import Policy
from policy.tools.diff import AccessChange, diff
from policy.tools.lint import Finding, lint
from policy.tools.tests import TestResult, run_tests


@dataclass(frozen=True)
class Review:
    findings: tuple[Finding, ...]
    failures: tuple[TestResult, ...]
    changes: tuple[AccessChange, ...]

    @property
    def problems(self) -> list[str]:
        """Lint's errors and the failed tests. Warnings block nothing."""
        errors = (finding for finding in self.findings if finding.severity == "error")
        return [str(problem) for problem in (*errors, *self.failures)]

    @property
    def only_narrows(self) -> bool:
        return bool(self.changes) and all(change.direction == "loses" for change in self.changes)

    @property
    def accepted(self) -> bool:
        return self.only_narrows or not self.problems


def review(old: Policy | None, new: Policy, catalog: Catalog) -> Review:
    """A policy must pass lint and its own tests, unless the edit only takes rights away: revoking never has to wait."""
    return Review(
        findings=tuple(lint(new, catalog)),
        failures=tuple(result for result in run_tests(new, catalog) if not result.passed),
        changes=tuple(diff(old, new, catalog)) if old else (),
    )
