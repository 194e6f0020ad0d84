"""Decides whether an edit to a policy may go live."""

from collections.abc import Iterator
from dataclasses import dataclass
from threading import Lock

from cachetools import LRUCache

from policy.catalog import Catalog, Table
from policy.rules.binding import Binding
from policy.rules.policy import GrantRule, Policy
from policy.tools.diff import AccessChange, bound_diff
from policy.tools.lint import Finding, Linter, listed
from policy.tools.reach import edit_reach
from policy.tools.tests import TestResult, run_tests

# By the fingerprints of a policy and a catalog, tables that hold all of its findings. Lint may pass over the others.
_flagged: LRUCache[tuple[str, str], frozenset[Table]] = LRUCache(64)
_flagged_lock = Lock()


@dataclass(frozen=True)
class PolicyReview:
    findings: tuple[Finding, ...]
    failures: tuple[TestResult, ...]
    changes: tuple[AccessChange, ...]
    suspended: tuple[str, ...] = ()
    """A sentence for each grant that stops working, because the edit leaves an error in its restrictions."""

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


def review(old: Policy | None, new: Policy, catalog: Catalog) -> PolicyReview:
    """A policy must pass lint and its own tests, unless the edit only takes rights away: revoking never has to wait."""
    failures = tuple(result for result in run_tests(new, catalog) if not result.passed)
    after = Binding(catalog, new)
    if old is None:
        return PolicyReview(_lint(after, None)[0], failures, ())
    before, reach = Binding(catalog, old), edit_reach(old, new, catalog)
    known = _recall(before)
    findings, flagged = _lint(after, None if known is None else known | reach.tables)
    if known is None:
        _remember(before, flagged | reach.tables)
    changes = tuple(bound_diff(before, after, reach))
    return PolicyReview(findings, failures, changes, tuple(_suspended(before, after, flagged & reach.tables)))


def prepare_review(policy: Policy, catalog: Catalog) -> None:
    """Does beforehand what makes the first review of an edit to a large policy slow."""
    if _recall(binding := Binding(catalog, policy)) is None:
        _lint(binding, None)


def _lint(binding: Binding, tables: frozenset[Table] | None) -> tuple[tuple[Finding, ...], frozenset[Table]]:
    linter = Linter(binding, tables=tables)
    findings, flagged = tuple(linter.run()), frozenset(linter.flagged)
    _remember(binding, flagged)
    return findings, flagged


def _recall(binding: Binding) -> frozenset[Table] | None:
    with _flagged_lock:
        return _flagged.get((binding.policy.fingerprint, binding.catalog.fingerprint))


def _remember(binding: Binding, flagged: frozenset[Table]) -> None:
    with _flagged_lock:
        _flagged[binding.policy.fingerprint, binding.catalog.fingerprint] = flagged


def _suspended(before: Binding, after: Binding, tables: frozenset[Table]) -> Iterator[str]:
    for role in after.policy.roles:
        stopped: dict[GrantRule, set[str]] = {}
        for table in after.tables_of([role], tables):
            held = before.grants(role, table) if role in before.policy.roles else ()
            if any(not grant.stale for grant in held):
                already = {grant.source.table for grant in held if grant.stale}
                for grant in after.grants(role, table):
                    if grant.stale and grant.source.table not in already:
                        stopped.setdefault(grant.source, set()).add(after.catalog.label(table))
        for rule, labels in stopped.items():
            yield (
                f"The grant of {role!r} on {listed(labels)} (line {rule.table.line}) stops working: "
                "it gives nothing until its error is repaired."
            )
