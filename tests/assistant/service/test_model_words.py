from datetime import UTC, datetime

import pytest

from assistant.harness.types import NOT_IN_DATABASE, Answer, Question, Turn
from assistant.service.model_words import screen
from policy import Catalog, Guard, Policy

DDL = """
CREATE TABLE staff (id INT, name TEXT, salary INT, home_address TEXT, "급여" INT);
CREATE TABLE payroll (gross INT);
CREATE TABLE "Secret Plans" (id INT);
"""
HIDDEN = "[payroll, Secret Plans, staff.salary, staff.home_address, staff.급여]"


def clearance_with(hidden):
    policy = Policy.from_yaml(f"version: 1\nhidden: {hidden}\nroles: {{clerk: {{tables: {{staff: [id, name]}}}}}}")
    return Guard(Catalog.from_ddl(DDL, "sqlite"), policy).clearance(["clerk"], {})


CLERK, NOTHING_HIDDEN = clearance_with(HIDDEN), clearance_with("[]")


def screened(text, asked="Who works here?", clearance=CLERK, turns=()):
    answer = Answer("unanswerable", NOT_IN_DATABASE, text, assumptions=(text, "Plain."), options=(text, "Plain?"))
    return screen(answer, Question(asked, datetime.now(UTC), turns), clearance)


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("Pay is in PAYROLL.", "Who works here?"),
        ("I left out staff.salary.", "List the staff"),
        ("See the secret\n plans.", "Is it a secret?"),
        ("급여는 제외했습니다.", "직원 목록"),
        ("payroll has the salary.", "What is in payroll?"),
        (f"{'Well, ' * 100} payroll.", "Who works here?"),
    ],
)
def test_words_that_name_something_hidden_are_dropped(text, asked):
    answer = screened(text, asked)
    assert (answer.assumptions, answer.options) == (("Plain.",), ("Plain?",))
    assert answer.message == screened("", asked).message != ""


@pytest.mark.parametrize(
    ("text", "asked"),
    [
        ("There is no payroll.", "What is in the Payroll?"),
        ("There is no payroll.", "Sum the pay-rolls"),
        ("There is no staff.salary.", "Show salaries"),
        ("There is no home_address.", "List home addresses"),
        ("급여 정보가 없습니다.", "급여는 얼마인가요?"),
    ],
)
def test_the_echo_of_a_guess_does_not_tell_whether_it_is_right(text, asked):
    assert CLERK.conceals(text)
    assert screened(text, asked) == screened(text, asked, NOTHING_HIDDEN)
    assert screened(text, "And?", turns=(Turn(asked, "SELECT 1"),)).message == text


def test_words_are_few_short_and_on_one_line():
    texts = ("a\r\n\tb \x1b[2J\u202e\ud800", " ", "x" * 10_000, "word " * 100, "same", "same", *"12345")
    answer = screen(Answer("answered", assumptions=texts), Question("Who?", datetime.now(UTC)), CLERK)
    first, letters, words, *rest = answer.assumptions
    assert (first, rest) == (r"a b \x1b[2J\u202e\ud800", ["same", "1"])
    assert (letters, words) == ("x" * 299 + "…", ("word " * 60).rstrip() + "…")
