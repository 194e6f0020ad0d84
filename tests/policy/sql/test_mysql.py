"""Where MySQL and MariaDB differ, each is the judge of its own meaning."""

import pytest

from policy import Catalog, Guard, Policy, PolicyError
from policy.dialects.mysql import MYSQL
from tests.policy.sql.engines import expect_none
from tests.policy.sql.test_permissions import difference

on_both = pytest.mark.parametrize("engine", ["mysql", "mysql8"], indirect=True)

DDL = "CREATE TABLE pay (id INT, note VARCHAR(40), secret VARCHAR(40), FULLTEXT (note), FULLTEXT (secret))"
ROWS = "INSERT INTO pay VALUES (1, 'yearly bonus', '[1]'), (2, 'travel bonus', 'kept back'), (3, 'wages', '[3]')"
POLICY = """
version: 1
roles:
  reader: {tables: {pay: [id, note]}}
  some: {tables: {pay: {columns: "*", rows: secret <> 'kept back'}}}
  masked: {tables: {pay: {columns: "*", masks: {note: redact}}}}
"""


@pytest.fixture
def guard(engine):
    engine.execute(f"{DDL}; {ROWS}")
    return engine.guard(POLICY, DDL)


@on_both
def test_a_cte_is_found_as_the_server_finds_it(engine, guard):
    other_case = "WITH PAY AS (SELECT 7 AS id, 'x' AS secret) SELECT {} FROM pay"
    forward = "WITH RECURSIVE a AS (SELECT id FROM {0}), {0} AS (SELECT 7 AS id) SELECT id FROM a"
    for sql in (other_case.format("id"), forward.format("pay")):
        assert difference(engine, sql, guard.check(sql, ["reader"]), same_labels=True) is None
        assert len(engine.run(sql).rows) == (3 if engine.flavor == "mysql" else 1)
    reasons = [guard.check(sql, ["reader"]).reason for sql in (other_case.format("secret"), forward.format("b"))]
    assert reasons == (["column_withheld", "unknown_table"] if engine.flavor == "mysql" else [None, None])
    assert bool(engine.run(forward.format("b")).error) == (engine.flavor == "mysql")


@on_both
def test_full_text_search_needs_a_table_that_is_seen_whole(engine, guard):
    for mode in ("", " IN BOOLEAN MODE", " IN NATURAL LANGUAGE MODE", " WITH QUERY EXPANSION"):
        sql = (
            f"SELECT id, MATCH (note) AGAINST ('bonus'{mode}) FROM pay p WHERE MATCH (p.note) AGAINST ('travel'{mode})"
        )
        assert engine.run(sql).rows and difference(engine, sql, guard.check(sql, ["reader"]), same_labels=True) is None
    for role in ("some", "masked"):
        assert "its scores would count what is withheld" in guard.check(sql, [role]).message
    assert guard.check(sql.replace("p.note", "secret"), ["reader"]).withheld == ["pay.secret"]
    for source in ("(SELECT * FROM pay) p", "pay p JOIN pay q USING (note)"):
        assert not guard.check(f"SELECT MATCH (note) AGAINST ('bonus') FROM {source}", ["some"]).allowed


@on_both
def test_json_table_meets_no_withheld_row(engine, guard):
    sql = "SELECT v FROM pay, JSON_TABLE(secret, '$[*]' COLUMNS (v INT PATH '$' ERROR ON ERROR)) j ORDER BY v"
    assert engine.run(sql).error
    assert engine.run(guard.check(sql, ["some"]).sql).rows == ("(1,)", "(3,)")


@on_both
def test_every_function_is_the_servers_own(engine):
    functions = MYSQL.flavors[engine.flavor].functions
    results = {name: engine.run(f"SELECT {name}(1)") for name in functions.scalar | functions.aggregate}
    expect_none(name for name, result in results.items() if "does not exist" in (result.error or ""))


@on_both
def test_a_stored_function_never_takes_the_place_of_one_that_only_mysql_has(engine, guard):
    engine.execute("CREATE FUNCTION `any_value`(n INT) RETURNS INT DETERMINISTIC RETURN 99")
    sql = "SELECT any_value(id) FROM pay WHERE id = 1"
    on_either = Guard(Catalog.from_ddl(DDL, "mysql", engine.database), Policy.from_yaml(POLICY)).check(sql, ["reader"])
    if engine.flavor == "mysql":
        assert engine.run(on_either.sql).rows == engine.run(guard.check(sql, ["reader"]).sql).rows == ("(1,)",)
    else:
        assert engine.run(sql).rows == ("(99,)",)
        assert "SQL syntax" in engine.run(on_either.sql).error
        assert guard.check(sql, ["reader"]).reason == "function_not_allowed"


def test_an_unknown_flavor_is_named():
    with pytest.raises(PolicyError, match=r"unknown flavor 'tidb'.*mariadb"):
        Catalog.from_ddl(DDL, "mysql", flavor="tidb")
