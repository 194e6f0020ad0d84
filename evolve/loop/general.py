"""Rows from a public data set, mixed into training so that the weights keep what they could do before."""

from collections import defaultdict
from itertools import chain, islice
from pathlib import Path

from assistant.errors import SetupError
from evolve.datasets import Case, Dataset
from evolve.digest import digest

GENERAL_SHARE = 0.2
"""Of all rows."""

_FROM_ONE_DATABASE = 24  # rows with one schema share it in a batch, so a few databases cost less than all


def open_general(folder: Path) -> Dataset:
    dataset = Dataset.load(folder)
    if not dataset.manifest.public:
        raise SetupError(
            f"`evolve.general` names {folder}, which holds somebody's own questions, and every role may come to see "
            "a release. Name a public data set, such as one from `rolesql dataset build spider`."
        )
    if "learn" not in dataset.manifest.splits:
        raise SetupError(f"`evolve.general` names {folder}, which has no `learn` questions. Build it with some.")
    return dataset


def general_cases(dataset: Dataset, own_rows: int, seed: int) -> list[Case]:
    """Of `learn`, one database after another. Each seed begins with other databases."""
    by_database = defaultdict(list)
    for case in sorted(dataset.cases("learn"), key=lambda case: digest(seed, case.id)):
        by_database[case.database].append(case)
    groups = [
        (start, digest(seed, name), cases[start : start + _FROM_ONE_DATABASE])
        for name, cases in by_database.items()
        for start in range(0, len(cases), _FROM_ONE_DATABASE)
    ]
    in_turn = chain.from_iterable(group for *_, group in sorted(groups, key=lambda group: group[:2]))
    count = round(own_rows * GENERAL_SHARE / (1 - GENERAL_SHARE))
    return sorted(islice(in_turn, count), key=lambda case: case.database)
