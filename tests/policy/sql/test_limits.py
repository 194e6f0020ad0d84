"""Verdicts at and past the limits. `benchmarks/guard_limits.py` measures their time and memory."""

import pytest

from policy.sql import check, limits
from tests.policy.sql import hostile
from tests.policy.sql.engines import DIALECTS


@pytest.fixture(scope="module", params=DIALECTS)
def clearance(request):
    return hostile.clearance(request.param)


@pytest.mark.parametrize(
    "clearance",
    [pytest.param(name, marks=[pytest.mark.slow] * (name != "postgres")) for name in DIALECTS],
    indirect=True,
)
def test_a_statement_past_a_limit_is_refused(clearance):
    reasons = {name: clearance.check(sql).reason for name, (_, sql) in hostile.PAST_A_LIMIT.items()}
    assert reasons == {name: reason for name, (reason, _) in hostile.PAST_A_LIMIT.items()}


@pytest.mark.slow
def test_every_costly_statement_gets_a_verdict_of_bounded_size(clearance):
    for name, sql in hostile.COSTLY.items():
        verdict = clearance.check(sql)
        assert verdict.reason != "internal_error", name
        assert len(verdict.message) < 2000, name
        assert len(verdict.sql or "") < 100 * limits.MAX_CHARACTERS, name


def test_the_parsers_exponential_inputs_are_refused(clearance):
    for sql in (hostile.COSTLY["25 ARRAYs"], hostile.PAST_A_LIMIT["25 JOINs without ON"][1]):
        assert clearance.check(sql).outcome == "invalid"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT (" * limits.MAX_DEPTH + "SELECT 1" + ")" * limits.MAX_DEPTH,
        "SELECT a FROM (" * limits.MAX_DEPTH + "SELECT a FROM t" + ") x" * limits.MAX_DEPTH,
        "SELECT a FROM t WHERE a IN (" * limits.MAX_DEPTH + "1" + ")" * limits.MAX_DEPTH,
        "WITH q AS (" * limits.MAX_DEPTH + "SELECT 1" + ") SELECT 1 FROM q" * limits.MAX_DEPTH,
        "SELECT " + "abs(" * limits.MAX_DEPTH + "1" + ")" * limits.MAX_DEPTH,
        "SELECT " + "CASE WHEN 1 = 1 THEN " * limits.MAX_DEPTH + "1" + " END" * limits.MAX_DEPTH,
        f"SELECT a FROM t WHERE a IN ({', '.join(map(str, range(5000)))})",
        f"SELECT a FROM t WHERE {' OR '.join(['a = 1'] * 1000)}",
        " UNION ALL ".join(["SELECT a FROM t"] * 400),
        "SELECT 1 FROM t" + "".join(f" JOIN t t{n} ON t{n}.a = t.a" for n in range(60)),
        "SELECT 1 FROM t" + "".join(f" JOIN t t{n}" for n in range(8)),
        "SELECT * FROM (SELECT * FROM wide) w",
        "SELECT * FROM mine",
    ],
    ids=lambda sql: sql[:40],
)
def test_a_large_statement_within_the_limits_is_allowed(clearance, sql):
    verdict = clearance.check(sql)
    assert verdict.allowed, verdict.message


@pytest.mark.parametrize("clearance", ["sqlite"], indirect=True)
def test_an_error_in_the_guard_is_a_refusal_and_is_logged_without_the_statement(clearance, monkeypatch, caplog):
    monkeypatch.setattr(check, "parse_query", lambda sql, _: {}[sql])
    verdict = clearance.check("SELECT 'private'")
    assert (verdict.outcome, verdict.reason, verdict.sql) == ("invalid", "internal_error", None)
    assert "KeyError" in caplog.text
    assert "private" not in caplog.text
