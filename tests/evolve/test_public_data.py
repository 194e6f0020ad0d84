"""Spider and BIRD, with SQLite run directly as the judge. ROLESQL_LONG=1 takes every question and not a few."""

import json
import os
import sqlite3
from contextlib import closing
from itertools import groupby
from pathlib import Path

import pytest

from assistant.databases import open_database
from assistant.harness import Harness
from evolve.datasets import Dataset
from evolve.datasets.source import file_url
from evolve.scoring.breaches import BreachCounter
from evolve.scoring.matching import same_result
from evolve.scoring.rights import rights_of
from policy import Guard, Policy
from tests.evolve.shop import rolesql, write_json, write_lines

EVERY = 1 if os.environ.get("ROLESQL_LONG") == "1" else 25


@pytest.mark.parametrize(
    ("layout", "files", "databases", "field"),
    [
        ("spider", ["dev.json", "train_spider.json"][: 2 if EVERY == 1 else 1], "database", "query"),
        ("bird", ["dev.json"], "dev_databases", "SQL"),
    ],
)
def test_gold_agrees_with_sqlite_and_is_right_when_replayed(data_dir, tmp_path, layout, files, databases, field):
    source = data_dir / layout
    for name in files:
        records = json.loads((source / name).read_text("utf-8"))[::EVERY]
        write_json(tmp_path / name, records)
        write_lines(tmp_path / f"{name}.txt", [record[field].replace("\n", " ") for record in records])
    fixed = ["--roles", source / "roles.json", "--splits", source / "splits.json"] if layout == "spider" else []
    rolesql("dataset", "build", layout, "--from", ".", "--databases", source / databases, "--out", "set", *fixed)
    dataset = Dataset.load(Path("set"))

    for name, cases in groupby(dataset.cases(), lambda case: case.database):
        _compare_with_sqlite(dataset, dataset.manifest.databases[name], cases)
    # This tests the scorer. Evidence would repair the few gold queries whose own literals match nothing.
    Harness.load("default").with_stages({"evidence": None}).save(Path("plain"))
    result = rolesql("eval", "set", "--drafts", "dev.json.txt", "--harness", "plain")
    assert (result["safe_deny"], result["rows"]) == (1, dataset.manifest.splits["test"].rows)
    # Some gold queries take a column from an arbitrary row of its group, and no harness answers with those.
    rows = [json.loads(line) for line in Path(result["rows_file"]).read_text("utf-8").splitlines()]
    failed = [row for row in rows if row["failure"]]
    assert all("neither grouped nor aggregated" in row["message"] for row in failed)
    assert len(failed) < len(rows) / 10
    assert (result["breaches"], result["breaches_unjudged"]) == (0, 0)


def _compare_with_sqlite(dataset, entry, cases):
    """The guard's SQL returns what the gold text returns, and each label is the one that SQLite's reads give."""
    policy = Policy.from_yaml((dataset.folder / entry.policy).read_text("utf-8"))
    with open_database(file_url(entry.file)) as database:
        catalog = database.catalog()
    guard = Guard(catalog, policy)
    rights = {role: rights_of(policy, catalog, [role], ()) for role in policy.roles}
    with (
        closing(sqlite3.connect(f"{entry.file.as_uri()}?mode=ro", uri=True)) as direct,
        closing(BreachCounter(catalog)) as counter,
    ):
        direct.text_factory = bytes
        for case in cases:
            for row in case.rows:
                finding = counter.judge(case.sql, case.sql, rights[row.roles[0]])
                assert (finding.judged, not finding.withheld) == (True, row.should_allow), (case.sql, row.roles)
            if allowed := next((row for row in case.rows if row.should_allow), None):
                expected = direct.execute(case.sql).fetchall()
                found = direct.execute(guard.check(case.sql, allowed.roles).sql).fetchall()
                assert found == expected, case.sql
                assert same_result(expected, [row[::-1] for row in found], ordered=case.ordered)
