import re

import pytest

from assistant.harness import Harness
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.privacy.shared import SharedVisibility
from evolve.privacy.values import compared_values
from evolve.scoring import Scorer
from evolve.training.sampling import make_rows
from policy import Catalog, Policy
from tests.evolve.shop import POLICY, SCHEMA, make_config, write_lines


@pytest.mark.parametrize(
    ("condition", "values"),
    [
        ("name = 'Ada' AND country NOT IN ('KR', 'US')", [("name", "Ada"), ("country", "KR"), ("country", "US")]),
        ("name LIKE 'A%' OR lower(name) = 'ada' OR name = '2020-01-01' OR name > 'Bo' OR id = 1", []),
        ("nothing = 'Ada'", []),
    ],
)
def test_only_a_whole_text_is_a_columns_value(condition, values):
    visibility = SharedVisibility(Catalog.from_ddl(SCHEMA, "sqlite"), Policy.from_yaml(POLICY))
    found = compared_values(visibility.reader({}).check(f"SELECT id FROM staff WHERE {condition}"), visibility.schema)
    assert sorted((name.column, value) for name, value in found) == sorted(values)


async def test_most_rows_show_an_invented_value_as_a_stored_one_and_none_shows_a_real_one(tmp_path):
    records = [
        {"question": f"Where does Cy live{', please' * n}?", "sql": "SELECT country FROM staff WHERE name = 'Cy'"}
        | {"split": "learn", "attributes": {"country": "KR"}}
        for n in range(12)
    ]
    source = read_own(write_lines(tmp_path / "ours.jsonl", records), make_config(tmp_path), None, {})
    dataset = await build_dataset(source, tmp_path / "ours")
    rows = (await make_rows(Scorer(dataset), Harness.load("default"), dataset.cases("learn"))).rows
    lines = [f"stored:\nstaff.name: {re.search(r'= (.[A-Za-z]+.)', row.completion)[1]}, ...\n" for row in rows]
    shown = [line in row.messages[-1].content for line, row in zip(lines, rows, strict=True)]
    assert len(rows) == 12 and 6 < sum(shown) < 12
    assert not re.search(r"\b(Cy|Ada|Bo|KR)\b", repr(rows))
