import math

import pytest

from assistant.models import Completion

FIVE = {"draft": {"samples": 5}}
COUNT = "SELECT count(*) FROM employees"
PAY = "SELECT count(salary) FROM employees"


def recorded(*drafts):
    """The greedy draft, then the samples, with no likelihoods."""
    return [[Completion(drafts[0])], [Completion(draft) for draft in drafts[1:]]]


@pytest.mark.parametrize(("likelihood", "calls"), [(0.99, 1), (0.2, 2)])
async def test_sampling_stops_when_the_first_draft_is_confident(company, likelihood, calls):
    result = await company.ask("How many?", [[Completion(COUNT, (math.log(likelihood),))]], stages=FIVE)
    assert (result.outcome, result.usage.calls) == ("answered", calls)


async def test_drafts_with_one_result_vote_together(company):
    drafts = "SELECT count(*) FROM orders", COUNT, "SELECT count(id) FROM employees", "SELECT 7", "SELECT 8"
    assert await company.rows(await company.ask("How many?", recorded(*drafts), stages=FIVE)) == [(3,)]


async def test_a_far_likelier_draft_beats_two_that_agree(company):
    unlikely = [Completion(f"SELECT count({column}) FROM orders", (-9.0,)) for column in ("id", "code")]
    result = await company.ask("How many?", [[Completion(COUNT, (-1.5,))], unlikely], stages=FIVE)
    assert await company.rows(result) == [(3,)]


@pytest.mark.parametrize(("refuse_above", "outcome"), [(0.3, "denied"), (0.4, "answered")])
async def test_the_blocked_share_decides_a_refusal(company, refuse_above, outcome):
    stages = FIVE | {"vote": {"refuse_above": refuse_above}}
    result = await company.ask("How many?", recorded(COUNT, COUNT, COUNT, PAY, PAY), stages=stages)
    assert (result.outcome, result.blocked_share) == (outcome, 0.4)
    assert result.fallback.allowed
    assert result.verdict.allowed == (outcome == "answered")


async def test_readings_that_truly_differ_are_offered(company):
    ordered, shipped = (f"SELECT max({column}) FROM orders" for column in ("order_date", "ship_date"))
    replies = recorded(ordered, shipped, ordered, shipped)
    result = await company.ask("What is the latest date?", replies, stages={"draft": {"samples": 4}})
    assert (result.outcome, result.verdict) == ("unclear", None)
    assert [reading.lower() for reading in result.readings] == [ordered.lower(), shipped.lower()]
    assert (await company.ask("When was the last?", replies, stages={"draft": {"samples": 4}})).outcome == "unclear"
    result = await company.ask("What is the latest ship date?", replies, stages={"draft": {"samples": 4}})
    assert await company.rows(result) == [("2026-02-12",)]


async def test_a_question_that_the_model_declines_is_unanswerable(company):
    result = await company.ask("Will it rain?", recorded("UNANSWERABLE", COUNT, *["UNANSWERABLE"] * 3), stages=FIVE)
    assert (result.outcome, result.reason, result.usage.malformed) == ("unanswerable", "no_query", 0)


@pytest.mark.parametrize(("logprobs", "reason"), [((-1.0, -4.0), "unsure"), ((-1.0, -1.0), None), ((), None)])
async def test_an_unlikely_answer_is_held_back(company, logprobs, reason):
    result = await company.ask("How many?", [[Completion(COUNT, logprobs)]], stages={"vote": {"unsure_below": 0.1}})
    assert (result.outcome, result.reason) == ("unanswerable" if reason else "answered", reason)
    assert (result.verdict is None, result.fallback.allowed) == (bool(reason), True)


async def test_a_denial_is_told_however_unlikely_the_drafts_are(company):
    replies = [[Completion(COUNT, (-5.0,))], [Completion(PAY, (-5.0,))]]
    stages = {"draft": {"samples": 2}, "vote": {"unsure_below": 0.1}}
    result = await company.ask("How many?", replies, stages=stages)
    assert (result.outcome, result.fallback) == ("denied", None)
