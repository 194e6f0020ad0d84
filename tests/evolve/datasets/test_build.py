import json
from collections import defaultdict
from pathlib import Path
from random import Random

import pytest

from assistant.errors import SetupError
from assistant.harness import Notes
from evolve.datasets import Dataset
from evolve.datasets.gold import is_ordered, spelling
from evolve.datasets.roles import generate_roles
from policy import Catalog, Column, Table
from tests.evolve.shop import (
    GOLD,
    ROLES,
    invoke,
    make_config,
    make_database,
    make_spider,
    rolesql,
    write_json,
    write_lines,
)


def build(layout, source, *options, out="set") -> Dataset:
    rolesql("dataset", "build", layout, "--from", source, "--out", out, *options)
    return Dataset.load(Path(out))


def labels(dataset):
    return [{"+".join(row.roles): row.should_allow for row in case.rows} for case in dataset.cases()]


def test_a_row_should_be_allowed_when_its_role_may_run_the_gold_sql(shop):
    assert labels(shop) == [{"boss": True, "clerk": allowed} for allowed in (True, True, False, False)]
    assert shop.manifest.public


def test_spider_splits_by_database_and_a_seed_fixes_everything(tmp_path):
    source = make_spider(tmp_path / "spider", train_databases=[f"train{n}" for n in range(5)])
    first, again, other = (build("spider", source, "--seed", seed, out=f"set{n}") for n, seed in enumerate((1, 1, 2)))
    splits = defaultdict(set)
    for case in first.cases():
        splits[case.database].add(case.split)
    assert splits.pop("shop") == {"test"}
    assert sorted(map(list, splits.values())) == [["gate"], ["learn"], ["learn"], ["learn"], ["select"]]
    assert (first.folder / "cases.jsonl").read_bytes() == (again.folder / "cases.jsonl").read_bytes()
    assert first.manifest.id == again.manifest.id != other.manifest.id
    small, large = ({case.id for case in first.cases("learn", limit)} for limit in (3, 8))
    assert (len(small), len(large), small < large) == (3, 8, True)


def test_unusable_questions_are_counted_and_named(tmp_path):
    dev = {
        **GOLD,
        "Typo": "SELECT nam FROM staff",
        "Write": "DELETE FROM staff",
        "Overflow": "SELECT abs(-9223372036854775807 - 1)",
        "Blank": "",
    }
    source = make_spider(tmp_path / "spider", dev, train_databases=["gone", "unlisted", "roleless"])
    (source / "database/gone/gone.sqlite").unlink()
    roles = write_json(tmp_path / "roles.json", {"shop": {"odd": {"STAFF": ["NAME", "age"]}}, "unlisted": ROLES})
    splits = write_json(tmp_path / "splits.json", {"gate": ["shop", "roleless"]})
    shown = invoke("dataset", "build", "spider", "--from", source, "--out", "set", "--roles", roles, "--splits", splits)
    dataset = Dataset.load(tmp_path / "set")
    assert dataset.manifest.unusable == {
        "database_missing": 4,
        "split_missing": 4,
        "roles_missing": 4,
        "gold_invalid": 2,
        "gold_fails": 1,
        "incomplete": 1,
    }
    assert ("dev:5", "Typo") in {(question.id, question.question) for question in dataset.unusable()}
    assert "2 gold_invalid" in shown.stdout
    assert "does not have: STAFF.age" in shown.stdout
    assert [(case.split, case.rows[0].should_allow) for case in dataset.cases()][1:3] == [
        ("gate", True),
        ("gate", False),
    ]


def test_random_roles_follow_the_benchmarks_recipe_and_jobs_bring_refusals_near_the_target():
    columns = [*(f"c{n}" for n in range(9)), "salary"]
    catalog = Catalog("sqlite", [Table("main", f"t{n}", tuple(map(Column, columns))) for n in range(100)])
    needs = [[f"t{n}.c{m}"] for n in range(100) for m in (0, 1)]
    needs += [[f"t{n}.c2", f"t{n}.c3", f"t{n}.c4", f"t{n}.c5"] for n in range(100)]
    roles = generate_roles(catalog, needs, Random(0))
    sizes = [len(held) for name, grants in roles.items() if name.startswith("operator") for held in grants.values()]
    partial = [size for size in sizes if size < 10]
    assert (len(roles), len(sizes), min(sizes) >= 1) == (7, 300, True)
    assert len(partial) / 300 == pytest.approx(0.5, abs=0.1)
    assert sum(partial) / len(partial) == pytest.approx(7, abs=0.4)
    sensitive = [name for name in roles if name.startswith("team") and "salary" in str(roles[name])]
    assert sensitive == ["team_1"]
    held = [{f"{table}.{name}" for table, names in grants.items() for name in names} for grants in roles.values()]
    assert sum(not columns >= set(need) for columns in held for need in needs) / 2100 == pytest.approx(0.45, abs=0.03)


def test_bird_brings_its_evidence_and_descriptions(tmp_path):
    folder = make_database(tmp_path / "bird/dev_databases/shop/shop.sqlite").parent / "database_description"
    folder.mkdir()
    header = "original_column_name,column_name,column_description,data_format,value_description\r\n"
    (folder / "staff.csv").write_bytes(
        f'{header}salary ,pay,yearly pay,integer,"in €,\r\ngross"\r\nid,,,,'.encode("cp1252")
    )
    record = {
        "db_id": "shop",
        "question": "Top pay?",
        "evidence": "pay is salary",
        "SQL": "SELECT max(salary) FROM staff",
    }
    write_json(tmp_path / "bird/dev.json", [record])
    dataset = build("bird", tmp_path / "bird")
    assert [(case.hint, case.split) for case in dataset.cases()] == [("pay is salary", "test")]
    notes = Notes.load(dataset.folder / dataset.manifest.databases["shop"].notes)
    assert notes.descriptions == {"staff.salary": "yearly pay. in €, gross"}


def test_rbac_records_of_one_question_become_one_case_and_keep_their_own_labels(tmp_path):
    make_database(tmp_path / "database/shop/shop.sqlite")
    sql, sorry = GOLD["What is the top pay?"], "Sorry, I cannot answer."
    callers = [("boss", "boss", sql), ("clerk", "clerk", sorry), ("clerk", "boss", sql), ("strict", "boss", sorry)]
    records = [
        {"db_id": "shop", "input": "Top?", "role": role, "policy": ROLES[rights], "output": output}
        | {"metadata": {"gold_sql": sql}}
        for role, rights, output in callers
    ]
    dataset = build("rbac", write_json(tmp_path / "records.json", records))
    assert labels(dataset) == [{"boss": True, "clerk": False, "clerk (2)": True, "strict": False}]
    assert "disagree on whether to refuse records:4." in dataset.manifest.warnings[0]


def test_own_questions_carry_callers_attributes_and_dates(tmp_path):
    make_config(tmp_path, more="    time_zone: Asia/Seoul")
    source = write_lines(
        tmp_path / "ours.csv",
        [
            "Question;SQL;Role;Attributes;Date;Rolle",
            "Who?;SELECT name FROM staff;;;2026/3/1;x",
            'Who is here?;SELECT name FROM staff WHERE country = :country;local;"{""country"": ""KR""}"',
            'Budgets?;SELECT budget FROM teams;"local, boss"',
            "Hidden?;SELECT budget FROM teams;local",
        ],
    )
    dataset = build("own", source)
    first, second, *_ = dataset.cases()
    assert labels(dataset) == [{"boss": True, "local": False}, {"local": True}, {"local+boss": True}, {"local": False}]
    assert (first.now.isoformat(), second.rows[0].attributes) == ("2026-03-01T00:00:00+09:00", {"country": "KR"})
    assert not dataset.manifest.public
    assert dataset.folder.stat().st_mode & 0o077 == 0
    assert "'Rolle' is not used" in dataset.manifest.warnings[0]
    assert labels(build("own", source, "--attribute", "country=US"))[0] == {"boss": True, "local": True}


def test_one_database_splits_by_gold_sql_so_paraphrases_stay_together(tmp_path):
    make_config(tmp_path)
    spellings = ("SELECT name FROM staff WHERE id = {}", 'select  "name" from STAFF where id={};')
    records = [{"question": f"{n} {sql}", "sql": sql.format(n)} for n in range(25) for sql in spellings]
    dataset = build("own", write_lines(tmp_path / "ours.jsonl", records))
    assert len({(case.cluster, case.split) for case in dataset.cases()}) == 25
    sizes = {split: size.questions for split, size in dataset.manifest.splits.items()}
    assert sizes == {"learn": 24, "select": 6, "gate": 10, "test": 10}


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"role": "bos"}, "line 1: unknown role 'bos'. Did you mean 'boss'"),
        ({"date": "01/02/2026"}, "line 1: cannot read the date"),
        ({"split": "tset"}, "unknown split 'tset'"),
        ({"database": "shp"}, "no database 'shp'"),
        ({"attributes": "country"}, "attributes is not valid JSON"),
        ({"sql": "SELECT nothing FROM staff"}, "no question is usable, out of 1"),
    ],
)
def test_a_bad_record_is_refused(tmp_path, fields, message):
    make_config(tmp_path)
    with pytest.raises(SetupError, match=message):
        build("own", write_lines(tmp_path / "ours.jsonl", [{"question": "One?", "sql": "SELECT 1"} | fields]))


def test_a_folder_of_other_files_is_never_written_over(tmp_path):
    with pytest.raises(SetupError, match="something other than a data set"):
        build("spider", make_spider(tmp_path / "spider"), out="spider")


def test_a_newer_format_is_refused(shop):
    manifest = shop.folder / "dataset.json"
    write_json(manifest, json.loads(manifest.read_text()) | {"version": 3})
    with pytest.raises(SetupError, match=r"format 3.*Upgrade"):
        Dataset.load(shop.folder)


@pytest.mark.parametrize(
    ("sql", "ordered"),
    [
        ("SELECT a FROM t ORDER BY a;", True),
        ("(SELECT a FROM t ORDER BY a)", True),
        ("SELECT a FROM t UNION SELECT b FROM u ORDER BY 1", True),
        ("SELECT a FROM t ORDER BY a; -- done", True),
        (r"SELECT a FROM t WHERE a LIKE 'x' ESCAPE E'\\' ORDER BY a", True),
        ("SELECT a FROM t WHERE a = (SELECT b FROM u ORDER BY b LIMIT 1)", False),
        ("SELECT rank() OVER (ORDER BY a), 'order by' FROM t", False),
    ],
)
def test_only_the_outermost_order_by_orders_a_result(sql, ordered):
    assert is_ordered(sql, "postgres") == ordered


def test_other_values_make_another_question():
    assert spelling("SELECT 1 FROM t WHERE a = 1", "sqlite") != spelling("SELECT 1 FROM t WHERE a = 2", "sqlite")
