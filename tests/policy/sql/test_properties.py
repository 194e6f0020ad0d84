"""Seeded properties on real engines. ROLESQL_CASES sets the number of queries for each, and ROLESQL_SEED the seed.

A seed always gives the same cases, and two seeds give unrelated ones, so a long run can be made in parts.
"""

import os
from collections import Counter
from dataclasses import replace
from random import Random

import pytest

from policy.dialects import DIALECTS
from tests.policy.sql import worlds
from tests.policy.sql.engines import JUDGES, expect_none
from tests.policy.sql.queries import TABLES, Queries
from tests.policy.sql.worlds import ATTRIBUTES

CASES = int(os.environ.get("ROLESQL_CASES", "100"))
SEED = os.environ.get("ROLESQL_SEED", "0")
_PER_WORLD = 50
on_every_engine = pytest.mark.parametrize("engine", JUDGES, indirect=True)


def rounds(engine, failing=False):
    """A source of chance for one world of rows and grants, and the queries to try in it."""
    for number in range(CASES // _PER_WORLD):
        print(f"\r{engine.dialect}: {number * _PER_WORLD} of {CASES}", end=" ", flush=True)
        random = Random(f"{SEED} {engine.dialect} {number}")
        queries = Queries(random, engine.dialect, failing)
        yield random, [queries.statement() for _ in range(_PER_WORLD)]


def native_reader(engine, grants):
    """A connection that the engine itself limits to these grants."""
    connection, name = engine.user({grant.table: grant.columns for grant in grants})
    for grant in grants:
        if grant.rows:
            # A filter reads with the policy's authority, which here is that of a view's owner.
            condition = grant.rows.replace(":teams", "1, 3").replace(":team", "2").replace("FROM teams", "FROM cities")
            engine.execute(
                f"""CREATE OR REPLACE VIEW cities AS SELECT id, city FROM teams; GRANT SELECT ON cities TO {name};
                ALTER TABLE {grant.table} ENABLE ROW LEVEL SECURITY;
                CREATE POLICY p ON {grant.table} USING ({condition})"""
            )
    return connection


@pytest.mark.parametrize("engine", ["postgres", "mysql", "mysql8"], indirect=True)
def test_verdicts_and_rows_match_the_engines_own_privileges(engine):
    errors, counts = [], Counter()
    for random, statements in rounds(engine):
        grants = worlds.random_role(random, filters=0.5 if engine.dialect == "postgres" else 0)
        worlds.load(engine, TABLES, worlds.random_rows(random))
        guard = engine.guard(worlds.policy_text({"r": grants}), worlds.ddl(TABLES))
        reader = native_reader(engine, grants)
        for sql in statements:
            verdict, native = guard.check(sql, ["r"], ATTRIBUTES), engine.run(sql, reader)
            # To an account with column rights, MariaDB reports a column that it cannot find as one that is withheld.
            if native.is_refused and not (verdict.allowed and "Unknown column" in (engine.run(sql).error or "")):
                counts["both refuse"] += 1
                if verdict.allowed:
                    errors.append(f"allowed, but the engine refuses: {sql}\n  {grants}")
            elif native.error:
                counts["the engine finds an error"] += 1
            elif verdict.allowed:
                counts["both allow"] += 1
                if (checked := engine.run(verdict.sql)).unordered != native.unordered:
                    errors.append(f"{sql}\n  {verdict.sql}\n  {native}\n  {checked}")
            elif verdict.outcome == "invalid":
                errors.append(f"{sql}\n  {verdict.message}")
            elif engine.dialect == "mysql" and ("USING" in sql or "NATURAL" in sql):
                counts["MariaDB overlooks a joined column"] += 1
            else:
                counts["only the guard refuses"] += 1  # the engine checks nothing in a subquery that it plans away
                print(sql, verdict.withheld)
        engine.disconnect(reader)
    print(engine.dialect, dict(counts))
    expect_none(errors)
    assert min(counts["both allow"], counts["both refuse"]) > CASES / 10
    assert counts["only the guard refuses"] <= CASES / 50


@on_every_engine
def test_a_filter_gives_what_a_database_of_the_visible_rows_gives(engine):
    errors, counts = [], Counter()
    for random, statements in rounds(engine, failing=True):
        grants = [replace(grant, columns=TABLES[grant.table]) for grant in worlds.random_role(random, filters=0.8)]
        rows = worlds.random_rows(random)
        guard = engine.guard(worlds.policy_text({"r": grants}), worlds.ddl(TABLES, engine.dialect))
        verdicts = {sql: verdict for sql in statements if (verdict := guard.check(sql, ["r"], ATTRIBUTES)).filtered}
        worlds.load(engine, TABLES, rows, collated=True)
        results = [engine.run(verdict.sql) for verdict in verdicts.values()]
        visible = {grant.table: [row for row in rows[grant.table] if grant.shows(row, rows)] for grant in grants}
        worlds.load(engine, TABLES, rows | visible, collated=True)
        for (sql, verdict), result in zip(verdicts.items(), results, strict=True):
            native = engine.run(sql)
            # The plan decides whether a visible cell that fails is reached.
            counts["errors" if native.error or result.error else "results"] += 1
            counts["with a fence left out or limited"] += DIALECTS[engine.dialect].optimizer_fence not in verdict.sql
            if not (native.error or result.error) and native.unordered != result.unordered:
                errors.append(f"{sql}\n  {verdict.sql}\n  {native}\n  {result}")
    print(engine.dialect, dict(counts))
    expect_none(errors)
    assert counts["results"] > CASES / 5 and counts["with a fence left out or limited"] > 0


def several_roles(random):
    return {name: worlds.random_role(random, filters=0.8, masks=0.15) for name in "rs"[: random.choice((1, 2, 2))]}


@on_every_engine
def test_what_the_caller_cannot_see_changes_no_result_or_error(engine):
    errors, counts = [], Counter()
    for random, statements in rounds(engine, failing=True):
        roles, rows = several_roles(random), worlds.random_rows(random)
        guard = engine.guard(worlds.policy_text(roles), worlds.ddl(TABLES, engine.dialect))
        verdicts = [verdict for sql in statements if (verdict := guard.check(sql, roles, ATTRIBUTES)).allowed]
        grants, results = [grant for grants in roles.values() for grant in grants], []
        contents = [rows, worlds.change_unseen(random, rows, grants)]
        contents += [worlds.change_unseen(random, rows, grants, resize=True)] * (random.random() < 0.25)
        for content in contents:
            worlds.load(engine, TABLES, content, collated=True)
            results.append([engine.run(verdict.sql) for verdict in verdicts])
        for verdict, before, after, resized in zip(verdicts, *results[:2], results[-1], strict=True):
            counts["errors" if before.error else "results"] += 1
            if before.unordered != after.unordered:
                errors.append(f"{verdict.query}\n  {verdict.sql}\n  {before}\n  {after}")
            elif before.unordered != resized.unordered:
                # A table's size steers the plan, and the plan decides which failing visible cell is reached, if any.
                counts["errors that come or go with the size"] += 1
                if not (before.error or resized.error):
                    errors.append(f"resized: {verdict.query}\n  {verdict.sql}\n  {before}\n  {resized}")
    print(engine.dialect, dict(counts))
    expect_none(errors)
    assert counts["results"] > CASES / 5 and counts["errors"] > 0


def test_a_hidden_name_changes_no_verdict_message_or_result(engine):
    errors, counts = [], Counter()
    for random, statements in rounds(engine):
        roles, wider, hidden = several_roles(random), {"vault": ("id", "pay")}, ["vault"]
        for table, columns in TABLES.items():
            free = [name for name in ("extra", "secret", "amount", "city", "a", "b", "people") if name not in columns]
            added, place = random.sample(free, 3), random.randrange(len(columns))
            wider[table] = (*columns[:place], *added, *columns[place:])
            hidden += [f"{table}.{name}" for name in added]
        rows, outcomes = worlds.random_rows(random, wider), []
        for tables, names in ((TABLES, ()), (wider, hidden)):
            worlds.load(engine, tables, rows)
            guard = engine.guard(worlds.policy_text(roles, names), worlds.ddl(tables))
            verdicts = [guard.check(sql, roles, ATTRIBUTES) for sql in statements]
            outcomes.append([(verdict, verdict.sql and engine.run(verdict.sql).unordered) for verdict in verdicts])
        for sql, before, after in zip(statements, *outcomes, strict=True):
            counts[before[0].outcome] += 1
            if before != after:
                errors.append(f"{sql}\n  {before}\n  {after}")
    print(engine.dialect, dict(counts))
    expect_none(errors)
    assert counts["allowed"] > CASES / 5 and counts["invalid"] > 0
