import pytest

from evolve.rewording.joins import with_joins_of, without_joins

GOLD = "SELECT COUNT(*) FROM ships JOIN ports ON ships.home = ports.id WHERE ports.name = 'Oslo'"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT COUNT(*) FROM ports, ships WHERE ports.name = 'Oslo'",
        "SELECT COUNT(*) FROM ships JOIN ports ON ships.home -> ports.id WHERE ports.name = 'Oslo'",
        "SELECT COUNT(*) FROM Ships s JOIN ports p ON s.id = p.id WHERE p.name = 'Oslo'",
    ],
)
def test_the_same_tables_get_the_gold_querys_joins(sql):
    assert with_joins_of(GOLD, sql, "sqlite") == GOLD


@pytest.mark.parametrize(
    "sql", ["SELECT COUNT(*) FROM ports", "SELECT 1 FROM ports CROSS JOIN pilots", "SELECT FROM (", "", "(" * 999]
)
def test_other_queries_stay_as_they_are(sql):
    assert with_joins_of(GOLD, sql, "sqlite") == sql


@pytest.mark.parametrize(
    "gold",
    [
        "SELECT 1 FROM ships LEFT JOIN ports ON ships.home = ports.id",
        "SELECT 1 FROM ships AS T1 JOIN ships AS T2 ON T1.home = T2.home",
    ],
)
def test_a_join_that_means_something_is_left_to_the_model(gold):
    assert without_joins(gold, "sqlite") == gold
