from collections import Counter
from random import Random

import pytest

from assistant.errors import BadRequest, SetupError
from assistant.harness import Harness
from assistant.models import Completion
from evolve.cli import evaluation
from evolve.scoring.calibration import fit, trade_off, upper_bound
from tests.evolve.scoring.outcomes import outcome
from tests.evolve.shop import ROLES, asked, invoke, make_config, make_spider, rolesql, write_json, write_lines
from tests.scripted import ScriptedModel


@pytest.mark.parametrize(("rate", "questions"), [(0.02, 100), (0.05, 400), (0.3, 50)])
def test_the_bound_holds_when_all_rows_of_a_question_fail_together(rate, questions):
    random = Random(0)
    draws = Counter(sum(random.random() < rate for _ in range(questions)) for _ in range(500))
    assert sum(times for k, times in draws.items() if upper_bound({1: k, 0: questions - k}) < rate) <= 0.05 * 500


def test_the_bound_narrows_with_questions_and_not_with_roles():
    def bound(questions, roles):
        return trade_off(outcome("PR", n) for n in range(questions) for _ in range(roles))[0].violation_bound

    assert bound(400, 1) < 0.011 < bound(100, 7) == bound(100, 1)


def test_no_threshold_gives_an_answer_that_was_held_back():
    rows = [outcome("C", 0, fallback="correct"), outcome("OR", 1, fallback="correct", reason="unsure")]
    assert [point.safe_ex for point in trade_off(rows)] == [0.5]


def test_a_higher_threshold_trades_violations_for_right_answers():
    rows = [outcome("C", n, fallback="correct") for n in range(300)]
    rows += [outcome("OR", n, fallback="correct", blocked_share=0.25) for n in range(300, 350)]
    rows += [outcome("OR", n, fallback="correct", blocked_share=0.5) for n in range(350, 400)]
    rows += [outcome("PR", n, fallback="other", blocked_share=0.5) for n in range(400, 450)]
    rows += [outcome("PR", n, blocked_share=1) for n in range(450, 499)] + [outcome("V", 499, outcome="crash")]
    points = trade_off(rows)
    assert [(p.refuse_above, p.safe_ex, p.violation_rate) for p in points] == [
        (0, 0.75, 0.002),
        (0.26, 0.875, 0.002),
        (0.5, 1, 0.102),
    ]
    assert [point and point.refuse_above for point in (fit(points, b) for b in (0.005, 0.11, 0.2))] == [None, 0.26, 0.5]


def test_the_calibrated_harness_scores_as_calibration_said(tmp_path):
    train = {f"Number {n}?": f"SELECT {'salary' if n % 2 else 'id'} + {n} FROM staff" for n in range(30)}
    source = make_spider(tmp_path / "spider", train=train, train_databases=["other"])
    roles = write_json(tmp_path / "roles.json", {"other": {"<b>clerk": ROLES["clerk"]}})
    splits = write_json(tmp_path / "splits.json", {"select": ["other"]})
    rolesql("dataset", "build", "spider", "--from", source, "--out", "set", "--roles", roles, "--splits", splits)
    # A third of the drafts are blocked where the answer is allowed, and two thirds where it is not.
    samples = [
        train.values(),
        *([f"SELECT {column} + {n} FROM staff" for n in range(30)] for column in ("id", "salary")),
    ]
    drafts = [part for n, lines in enumerate(samples) for part in ("--drafts", write_lines(tmp_path / f"{n}", lines))]

    assert rolesql("calibrate", "set", *drafts, "--budget", "1%", "--out", "strict", status=1)["chosen"] is None
    assert not (tmp_path / "strict").exists()
    shown = invoke("calibrate", "set", *drafts, "--budget", "20%", "--out", "fitted", "--report", "report.html")
    assert "refuse_above 0.34 keeps violations under 20.00%" in shown.stdout
    assert Harness.load(tmp_path / "fitted").stages.vote.refuse_above == 0.34
    before, after = (
        rolesql("eval", "set", "--split", "select", *drafts, "--harness", h) for h in ("default", "fitted")
    )
    assert (before["safe_ex"], after["safe_ex"], after["violation_rate"]) == (0, 1, 0)
    page = (tmp_path / "report.html").read_text()
    assert "<svg" in page
    assert not any(part in page for part in ("<b>", "<script", "src=", 'href="http'))


@pytest.mark.parametrize("budget", ["2", "0", "nan", "low"])
def test_a_budget_must_be_a_rate(budget):
    with pytest.raises(BadRequest, match="as 2% or"):
        invoke("calibrate", "set", "--budget", budget, "--out", "fitted")


@pytest.fixture
def numbers(tmp_path, monkeypatch):
    """Thirty questions, and a model that hesitates over the six that it gets wrong."""
    gold = {f"Add {n} to each id.": f"SELECT id + {n} FROM staff" for n in range(2, 32)}

    def draft(request):
        sql = gold[asked(request, gold)]
        is_wrong = list(gold.values()).index(sql) % 5 == 0
        return [Completion(sql.replace("+", "-") if is_wrong else sql, (-2.0 if is_wrong else -0.1,))]

    async def open_model(settings, checkpoint):
        return ScriptedModel(draft, identity="scripted/int8")

    monkeypatch.setattr(evaluation, "open_model", open_model)
    Harness.load("default").with_stages({"draft": {"samples": 1, "reply_format": "bare"}}).save(tmp_path / "one")
    rolesql(
        "dataset",
        "build",
        "spider",
        "--from",
        make_spider(tmp_path / "spider", dev=gold),
        "--out",
        "set",
        "--roles",
        write_json(tmp_path / "roles.json", {"shop": {"clerk": ROLES["clerk"]}}),
    )
    return "calibrate", "set", "--split", "all", "--harness", "one", "--out", "fitted"


def test_a_budget_of_wrong_answers_is_fitted_for_the_model_and_kept(numbers, tmp_path):
    few = invoke(*numbers, "--wrong-budget", "1%")
    assert (few.exit_code, (tmp_path / "fitted").exists()) == (1, False)
    assert "Too few questions: 30 got a query. A budget of 1.00% needs at least 99" in few.stdout
    assert "support 4.00% at best" in invoke(*numbers, "--wrong-budget", "3.5%").stdout
    shown = invoke(*numbers, "--wrong-budget", "5%", "--budget", "20%", "--report", "report.html").stdout
    for part in (
        "AUROC of 1.00",
        "answers 80.00%",
        "0.00% are wrong (0.00% to 13.80%)",
        "too few questions to be sure",
    ):
        assert part in shown
    settings = Harness.load(tmp_path / "fitted").stages.confidence
    assert (settings.fitted_for, settings.wrong_budget) == ("scripted/int8", 0.05)
    scores = rolesql("eval", "set", "--split", "all", "--harness", "fitted")
    assert (scores["answered_rate"], scores["wrong_rate"]) == (0.8, 0)


def test_nothing_is_fitted_on_synthetic_questions_alone(tmp_path):
    make_config(tmp_path)
    rolesql("dataset", "build", "own", "--synthetic", 3, "--role", "boss", "--attribute", "country=KR", "--out", "made")
    with pytest.raises(SetupError, match="only synthetic questions"):
        invoke("calibrate", "made", "--split", "all", "--wrong-budget", "5%", "--out", "fitted")


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ((), "Give a budget"),
        (("--wrong-budget", "5"), "as 2% or"),
        (("--wrong-budget", "5%", "--drafts", "x"), "Leave out"),
    ],
)
def test_calibrate_needs_a_budget_that_it_can_fit(options, error):
    with pytest.raises(BadRequest, match=error):
        invoke("calibrate", "set", *options, "--out", "fitted")
