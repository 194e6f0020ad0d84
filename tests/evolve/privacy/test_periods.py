import re
from datetime import date

import pytest

from evolve.privacy.shared import SharedVisibility
from policy import Catalog, Policy

CATALOG = Catalog.from_ddl("CREATE TABLE visits (day DATE, opened DATE, cost INT)", "sqlite")
POLICY = Policy.from_yaml('version: 1\nroles: {doctor: {tables: {visits: "*"}}, porter: {tables: {visits: [opened]}}}')
VISIBILITY = SharedVisibility(CATALOG, POLICY)
TODAY = date(1997, 4, 9)
MARCH = "SELECT COUNT(*) FROM visits WHERE {0} >= '1997-03-01' AND {0} < '1997-04-01'"


def test_a_period_of_a_secret_column_moves_to_an_invented_year_and_back():
    question, sql = "Visits in March 1997", MARCH.format("day")
    pseudonymizer = VISIBILITY.pseudonymizer(question, sql, today=TODAY)
    [year] = re.findall(r"20\d\d", pseudonymizer(question))
    assert pseudonymizer(sql) == sql.replace("1997", year)
    assert pseudonymizer.restore(f"Visits in March of {year}", question) == "Visits in March of 1997"
    assert pseudonymizer.moved(TODAY) == TODAY  # beside the invented year, a moved day would give the real one away


def test_the_invented_year_does_not_depend_on_the_real_one():
    asked = [(f"Visits in March {year}", MARCH.format("day").replace("1997", year)) for year in ("1997", "2004")]
    assert len({VISIBILITY.pseudonymizer(question, sql, today=TODAY)(question) for question, sql in asked}) == 1


def test_a_relative_period_moves_with_the_day():
    sql = MARCH.format("day")
    pseudonymizer = VISIBILITY.pseudonymizer("Visits last month", sql, today=TODAY)
    moved = pseudonymizer.moved(TODAY)
    assert moved.year > 2000 and pseudonymizer(sql) == sql.replace("1997", str(moved.year))


def test_a_period_of_a_shared_column_stays():
    sql = MARCH.format("opened")
    assert VISIBILITY.pseudonymizer("Visits opened in March 1997", sql, today=TODAY)(sql) == sql


@pytest.mark.parametrize(
    ("question", "sql", "today"),
    [
        ("Visits in March 1997", MARCH.format("day"), None),
        ("Visits in spring", MARCH.format("day"), TODAY),
        ("Visits on 17 March 1997 over 17", "SELECT 1 FROM visits WHERE day = '1997-03-17' AND cost > 17", TODAY),
    ],
)
def test_dates_that_cannot_move_with_their_words_are_left_out(question, sql, today):
    assert VISIBILITY.pseudonymizer(question, sql, today=today) is None
