"""An admin's tools, as pure functions of a policy and a catalog. The command line and the service share them."""

from policy.tools.diff import AccessChange, diff, summary
from policy.tools.explain import TableExplanation, explain
from policy.tools.grid import Grid
from policy.tools.lint import Finding, lint
from policy.tools.review import PolicyReview, prepare_review, review
from policy.tools.tests import TestResult, run_tests

__all__ = [
    "AccessChange",
    "Finding",
    "Grid",
    "PolicyReview",
    "TableExplanation",
    "TestResult",
    "diff",
    "explain",
    "lint",
    "prepare_review",
    "review",
    "run_tests",
    "summary",
]
