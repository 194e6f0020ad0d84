"""The gold queries of Spider and BIRD, for a role with full rights."""

import json
import sqlite3
from collections import defaultdict
from contextlib import closing

import pytest

from policy import Catalog, Guard, Policy
from tests.policy.sql.engines import expect_none

_FULL = Policy.from_yaml("version: 1\nroles: {reader: {tables: {main.*: '*'}}}")
_SETS = {
    "spider/dev.json": ("spider/database", "query"),
    "spider/train_spider.json": ("spider/database", "query"),
    "bird/dev.json": ("bird/dev_databases", "SQL"),
}


def _result(connection, sql):
    try:
        cursor = connection.execute(sql)
        return [column[0] for column in cursor.description], cursor.fetchall()
    except sqlite3.Error as error:
        return str(error)


@pytest.mark.parametrize("questions", _SETS)
@pytest.mark.parametrize("one_database_in", [10, pytest.param(1, marks=pytest.mark.slow)])
def test_a_gold_query_is_allowed_and_keeps_its_rows_their_order_and_its_labels(data_dir, questions, one_database_in):
    folder, key = _SETS[questions]
    queries = defaultdict(list)
    for record in json.loads((data_dir / questions).read_text(encoding="utf-8")):
        queries[record["db_id"]].append(record[key])
    paths = [path for name in queries if (path := data_dir / folder / name / f"{name}.sqlite").exists()]
    errors, records, distinct = [], 0, 0
    for path in paths[::one_database_in]:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
            connection.text_factory = bytes
            ddl = b";\n".join(sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOTNULL"))
            guard = Guard(Catalog.from_ddl(ddl.decode(), "sqlite"), _FULL)
            for sql in dict.fromkeys(queries[path.stem]):
                if isinstance(gold := _result(connection, sql), str):
                    continue
                records, distinct = records + queries[path.stem].count(sql), distinct + 1
                if not (verdict := guard.check(sql, ["reader"])).allowed:
                    errors.append(f"{path.stem}: {sql}\n  {verdict.message}")
                elif (checked := _result(connection, verdict.sql)) != gold:
                    errors.append(f"{path.stem}: {sql}\n  {verdict.sql}\n  {gold!s:.200}\n  {checked!s:.200}")
    print(f"{questions}: {records} records run, with {distinct} distinct queries")
    expect_none(errors)
    assert records
