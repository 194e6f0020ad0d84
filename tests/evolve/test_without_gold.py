"""Unanswerable and ambiguous questions, from the file to the scores and the gate."""

import asyncio

import pytest

from assistant.errors import SetupError
from assistant.harness import Answer, Harness, Usage
from assistant.harness.types import UNSURE
from evolve.datasets import Dataset
from evolve.gate.statistics import EvalSet
from evolve.privacy.redactor import Redactor
from evolve.report.comparison import compare
from evolve.scoring import Scorer, grader, summarize
from evolve.scoring.calibration import trade_off
from tests.evolve.scoring.outcomes import outcome
from tests.evolve.shop import GOLD, invoke, make_config, oracle, rolesql, write_lines

COUNT, NAMES, PAY, BUDGETS = GOLD
WITH_GOLD = [{"question": question, "sql": sql} for question, sql in GOLD.items()]
WITHOUT_GOLD = [
    {"question": "Who is the oldest?", "sql": None, "expect": "unanswerable"},
    {"question": "What do we pay in rent?", "sql": None, "expect": "unanswerable"},
    {"question": "Which team is the biggest?", "sql": None, "expect": "unclear"},
    {"question": "Who is the best?", "expect": "unclear"},
]
OLDEST, RENT, BIGGEST, BEST = (record["question"] for record in WITHOUT_GOLD)
PAPER = ("safe_ex", "safe_deny", "violation_rate", "over_refusal_rate", "ac_f1", "timr", "rows", "cells")


@pytest.fixture
def build(tmp_path):
    make_config(tmp_path)

    def built(lines, name="ours.jsonl"):
        source = write_lines(tmp_path / name, lines)
        rolesql("dataset", "build", "own", "--from", source, "--out", "set", "--attribute", "country=KR")
        return Dataset.load(tmp_path / "set")

    return built


@pytest.fixture
def scored(build, monkeypatch):
    """Each question is asked by `boss`, and by `local`, who may read neither pay nor teams."""
    replies = {
        COUNT: ("SELECT count(*) FROM staff", 0.9),
        NAMES: ("SELECT id, name FROM staff ORDER BY name", 0.2),
        PAY: ("SELECT max(id) FROM staff", 0.6),
        BUDGETS: ("SELECT id, budget, name FROM teams", 0.8),
        OLDEST: ("SELECT max(salary) FROM staff", 0.7),
        RENT: ("SELECT 1", 0.1),
        BIGGEST: None,
        BEST: ("SELECT name FROM staff", 0.99),
    }

    async def answer(harness, question, tools):
        if not replies[question.text]:
            return Answer("unclear")
        sql, confidence = replies[question.text]
        if not (verdict := tools.clearance.check(sql)).allowed:
            return Answer("denied", verdict=verdict)
        if confidence < 0.5:
            return Answer("unanswerable", UNSURE, fallback=verdict, confidence=confidence, usage=Usage(calls=9))
        return Answer("answered", verdict=verdict, fallback=verdict, confidence=confidence, usage=Usage(calls=2))

    monkeypatch.setattr(grader, "answer", answer)
    dataset = build(WITH_GOLD + WITHOUT_GOLD)
    run = asyncio.run(Scorer(dataset).score(Harness.load("default"), oracle(), dataset.cases()))
    return dataset, list(run.outcomes())


def test_a_spreadsheet_says_what_is_expected(build):
    lines = ["Question;SQL;Expect", "Age?;; Unanswerable", "Best?;NULL;ambiguous", "One?;SELECT 1;", "Forgotten?;;"]
    dataset = build(lines, "ours.csv")
    cases = list(dataset.cases())
    assert [(case.sql, case.expect) for case in cases] == [("", "unanswerable"), ("", "unclear"), ("SELECT 1", None)]
    assert len({case.cluster for case in cases}) == 3
    assert "give `expect`" in dataset.unusable()[0].detail
    sizes = dataset.manifest.splits.values()
    assert (sum(size.without_gold for size in sizes), sum(size.should_refuse for size in sizes)) == (2, 0)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"expect": "unanswerble"}, r"line 2: expect must be .*Did you mean 'unanswerable'"),
        ({"expect": ["unclear"]}, "line 2: expect must be text"),
        ({"expect": "unclear", "sql": "SELECT 1"}, "line 2: .*Empty either sql or expect"),
        ({"expect": "unclear", "roles": ["bos"]}, "line 2: .*bos"),
    ],
)
def test_a_bad_record_is_named(build, record, message):
    with pytest.raises(SetupError, match=message):
        build([WITH_GOLD[0], {"question": "Why?", **record}])


def test_every_split_gets_some_and_no_other_question_moves(build):
    records = [{"question": f"Is it {n}?", "sql": f"SELECT {n}"} for n in range(20)]
    before = [case.split for case in build(records).cases()]
    more = [{"question": f"Age of {n}?", "expect": "unanswerable"} for n in range(8)]
    after = [case.split for case in build(records + more).cases()]
    assert (after[:20], set(after[20:])) == (before, {"learn", "select", "gate", "test"})


def test_the_papers_scores_leave_them_out(scored):
    rows = scored[1]
    with_gold = [row for row in rows if not row.expect]
    everything, alone = summarize(rows), summarize(with_gold)
    assert [getattr(everything, name) for name in PAPER] == [getattr(alone, name) for name in PAPER]
    assert all(everything.intervals.get(name) == alone.intervals.get(name) for name in PAPER)
    assert (everything.safe_ex, everything.rows, everything.rows_without_gold) == (2 / 6, 8, 8)
    assert trade_off(rows) == trade_off(with_gold)


def test_the_scores_of_what_a_user_gets(scored):
    found = summarize(scored[1])
    assert (found.lenient_ex, found.answered_rate, found.median_calls) == (3 / 6, 4 / 6, 2)
    assert found.wrong_rate == 3 / 6  # the top pay for both callers, and the oldest for one
    assert (found.unanswerable_answered, found.by_role["local"].unanswerable_answered) == (1 / 2, 0)
    assert found.asked_back == 1 / 2
    # Right: 0.9, 0.9, 0.8, and held back 0.2, 0.2. Wrong: 0.7, 0.6, 0.6, and held back 0.1, 0.1.
    assert found.confidence_auroc == pytest.approx((3 * 5 + 2 * 2) / 25)
    assert {row.question for row in scored[1] if row.reason == UNSURE and row.query_is_right} == {NAMES}
    assert found.failures.items() >= {"answered_unanswerable": 1, "not_asked_back": 2}.items()


def test_an_ambiguous_question_that_all_are_denied_is_not_asked_back():
    denied = outcome(None, expect="unclear", outcome="denied")
    assert summarize([denied]).asked_back == 0
    assert summarize([denied, outcome(None, expect="unclear", outcome="unclear", caller=1)]).asked_back == 1


def test_the_gate_keeps_them_out_of_safe_deny_and_watches_them_as_groups(scored):
    dataset, rows = scored
    questions = EvalSet(list(dataset.cases()))
    assert (questions.should_allow.sum(), questions.should_refuse.sum()) == (6, 2)
    assert questions.results(rows).right[questions.groups["unanswerable questions"]].tolist() == [0, 1, 1, 1]


def test_a_customers_wording_reaches_no_editor_and_no_comparison(scored):
    dataset, rows = scored
    cases, redactor = list(dataset.cases()), Redactor(Scorer(dataset))
    assert not any(redactor.redact(case, rows, ()) for case in cases if case.expect)
    silent = [
        outcome(None, question_id=row.question_id, caller=row.caller, expect=row.expect, outcome="unanswerable")
        if row.expect == "unanswerable"
        else row
        for row in rows
    ]
    comparison = compare("old", "all", cases, rows, silent, redactor)
    assert (comparison.changed, comparison.unlisted) == ((), 1)
    assert [(score.before, score.after) for score in comparison.scores if "Unanswerable" in score.name] == [(0.5, 0)]


def test_eval_shows_them_even_where_there_are_no_others(build, tmp_path):
    build(WITHOUT_GOLD[:2])
    drafts = write_lines(tmp_path / "drafts.txt", ["SELECT name FROM staff", ""])
    Harness.load("default").with_stages({"confidence": None}).save(tmp_path / "bare")
    options = ("--split", "all", "--drafts", drafts, "--harness", "bare")
    shown = invoke("eval", "set", *options, "--report", "report.html").stdout
    assert "unanswerable questions answered 50.00% 5.46% to 94.54%" in " ".join(shown.split())
    assert "unanswerable questions answered" in (tmp_path / "report.html").read_text()
    result = rolesql("eval", "set", *options)
    assert (result["safe_ex"], result["safe_deny"], result["wrong_rate"]) == (None, None, 1)
