import math
from typing import get_args

import pytest

from assistant.errors import SetupError
from assistant.harness import Harness, Notes
from assistant.harness.confidence.model import DEFAULT_WEIGHTS, Signal
from assistant.models import Completion

COUNT = "SELECT count(*) FROM employees"
NAMES = "SELECT name FROM employees"
STAGE = {"confidence": {}}


def test_every_signal_has_a_default_weight():
    assert set(DEFAULT_WEIGHTS) == set(get_args(Signal))


async def test_an_answer_has_a_confidence_and_is_given_without_the_stage(company):
    unlikely = [[Completion(COUNT, (-9.0, -9.0))]]
    given, held = [await company.ask("What is the weather?", unlikely, stages=stages) for stages in (None, STAGE)]
    assert (given.outcome, given.calibrated, held.reason, held.verdict) == ("answered", False, "unsure", None)
    assert 0 < given.confidence == held.confidence < 0.5
    assert held.fallback.allowed and held.signals == given.signals


@pytest.mark.parametrize(("fitted_for", "calibrated"), [("scripted", True), ("scripted/int8", False), (None, False)])
async def test_a_fit_counts_only_for_its_model(company, fitted_for, calibrated):
    stages = {"confidence": {"weights": {"bias": 1}, "fitted_for": fitted_for}}
    result = await company.ask("How many employees?", COUNT, stages=stages)
    assert (result.confidence, result.calibrated) == (pytest.approx(1 / (1 + math.exp(-1))), calibrated)


async def test_a_verified_query_is_certain_for_its_own_question_only(company):
    notes = Notes(verified=[{"question": "What is our headcount?", "sql": COUNT}])
    stages = {"confidence": {"unsure_below": 1}}
    result = await company.ask("What is our headcount?", "", stages=stages, notes=notes)
    assert (result.outcome, result.confidence, result.calibrated) == ("answered", 1, True)
    assert (await company.ask("What is our headcount in Peru?", COUNT, stages=stages, notes=notes)).reason == "unsure"


@pytest.mark.parametrize(
    ("other", "agreement"),
    [
        ("SELECT id, name FROM employees ORDER BY id DESC", 1),
        ("SELECT title FROM employees", 0),
        ("SELECT name FROM employees WHERE id > 1", 0),
        ("UNANSWERABLE", 0),
        ("SELECT nonsense FROM", 0),
    ],
)
async def test_drafts_agree_by_result(company, other, agreement):
    replies = [[Completion(NAMES)], [Completion(NAMES), Completion(other)]]
    signals = (await company.ask("Who?", replies, stages={"draft": {"samples": 3}})).signals
    assert (signals["agreement"], signals["dissent"]) == ((1 + agreement) / 2, (1 - agreement) / 2)


async def test_a_lone_draft_has_neither_agreement_nor_dissent(company):
    signals = (await company.ask("Who?", [[Completion(NAMES)]])).signals
    assert (signals["agreement"], signals["dissent"], signals["no_likelihood"]) == (0, 0, 1)


async def test_a_repair_and_an_empty_result_are_signals(company):
    signals = (await company.ask("Ids over 50?", ["SELECT FROM WHERE", f"{COUNT} WHERE id > 50"])).signals
    assert (signals["repairs"], signals["empty"]) == (1, 1)


@pytest.mark.parametrize(
    ("question", "sql", "expected"),
    [
        ("How many employees are there?", COUNT, {}),
        ("What is the morale of the employees?", "SELECT count(*) AS morale FROM employees", {"unknown_words"}),
        ("List the name and title of each employee", NAMES, {"unused_words"}),
        ("How many departments are in Lisbon?", "SELECT count(*) FROM departments", {"unused_values"}),
        ("How many departments are in Lisbon?", "SELECT count(*) FROM departments WHERE city = 'Lisbon'", {}),
        ("Which orders total over 500?", "SELECT id, total FROM orders", {"unused_values"}),
        ("Which orders total over 1,500.50?", "SELECT id FROM orders WHERE total > 1500.5", {}),
        ("Which employees have no orders?", "SELECT employee_id FROM orders", {"missed_cues"}),
        ("Which order has the highest total?", "SELECT id, total FROM orders", {"missed_cues"}),
        ("Which orders total at least 500?", "SELECT id FROM orders WHERE total >= 500", {}),
        ("How many employees have each title?", "SELECT count(title) FROM employees", {"missed_cues"}),
        ("직원은 모두 몇 명인가요?", COUNT, {}),
        ("특별 직원의 성별", COUNT, {}),
        ("부서별 직원 수", COUNT, {"missed_cues"}),
    ],
)
async def test_what_the_query_leaves_out_of_the_question(company, tmp_path, question, sql, expected):
    signals = (await (await company.profiled(tmp_path)).ask(question, sql)).signals
    wording = ("unknown_words", "unused_words", "unused_values", "missed_cues")
    assert {signal for signal in wording if signals[signal]} == set(expected)


async def test_the_glossary_accounts_for_a_word(company):
    notes = Notes(glossary={"headcount": "the number of rows in employees"})
    with_entry, without = [await company.ask("What is the headcount?", COUNT, notes=n) for n in (notes, None)]
    assert with_entry.signals["unknown_words"] == 0 < without.signals["unknown_words"]


async def test_meaning_tells_a_translation_from_an_unknown_word(company, embedding_model):
    known, unknown = [await company.ask(text, COUNT) for text in ("직원 수", "How many employees have a parrot?")]
    assert known.signals["unknown_words"] < 0.3 < 0.7 < unknown.signals["unknown_words"]


async def test_the_message_tells_a_hidden_name_from_no_other_unknown_word(company):
    stages = {"confidence": {"unsure_below": 0.99}}
    hidden, absent = [await company.ask(f"How many {word}?", COUNT, stages=stages) for word in ("layoffs", "parrots")]
    assert 'Nothing was found in the database for "parrots".' in absent.message
    assert (hidden.message.replace("layoffs", "parrots"), hidden.confidence) == (absent.message, absent.confidence)


@pytest.mark.parametrize("least", [0.0005, 0.1, 1])
@pytest.mark.parametrize("factor", [0.999, 1])
async def test_a_stored_threshold_on_likelihood_decides_as_it_did(company, least, factor):
    replies = [[Completion(COUNT, (math.log(least * factor),))]]
    result = await company.ask("Is the weather not fine?", replies, stages={"vote": {"unsure_below": least}})
    assert (result.reason == "unsure") == (factor < 1)


@pytest.mark.parametrize(
    ("stages", "error"),
    [
        ({"vote": {"unsure_below": 0.1}}, "remove `vote.unsure_below`"),
        ({"vote": {"unsure_below": 2}, "confidence": None}, "from 0 to 1"),
        ({"confidence": {"weights": {"luck": 1}}}, "luck"),
        ({"confidence": {"weights": {"bias": math.nan}}}, "valid number"),
    ],
)
def test_bad_settings_are_refused(stages, error):
    with pytest.raises(SetupError, match=error):
        Harness.load("default").with_stages(stages)


def test_recorded_drafts_are_never_held_back():
    assert Harness.load("default").replaying(1).stages.confidence.unsure_below == 0
