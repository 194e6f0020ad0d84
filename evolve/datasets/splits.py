"""Divides cases into splits."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import get_args

from assistant.errors import SetupError
from evolve.datasets.dataset import SPLITS, Case, Expected
from evolve.datasets.records import read_json
from evolve.digest import digest
from policy.nearest import suggestion

_TEST_SHARE = {"test": 0.2}
_SHARES = {"learn": 0.48, "select": 0.12, "gate": 0.2}


def read_splits(path: Path) -> dict[str, str]:
    """Each database's split."""
    listed = read_json(path, dict[str, list[str]], '{"learn": ["database"], "test": ["database"]}')
    splits: dict[str, str] = {}
    for split, databases in listed.items():
        if split not in SPLITS:
            raise SetupError(f"{path}: {unknown_split(split)}")
        for database in databases:
            if splits.setdefault(database, split) != split:
                raise SetupError(f"{path}: {database!r} is in both {splits[database]} and {split}. Keep it in one.")
    return splits


def unknown_split(name: str) -> str:
    return f"unknown split {name!r}. The splits are {', '.join(SPLITS)}.{suggestion(name, SPLITS)}"


def assign_splits(cases: list[Case], seed: int, with_test: bool) -> list[Case]:
    """Give a split to each case that has none: by database, or by gold SQL where there are too few databases."""
    shares = _TEST_SHARE | _SHARES if with_test else _SHARES
    by_database = len({case.database for case in cases if not case.split}) >= len(shares)

    def group(case: Case) -> str:
        return case.database if by_database else case.cluster

    chosen: dict[str, str] = {}
    for case in cases:
        if case.split:
            chosen.setdefault(group(case), case.split)
    # Each kind apart, so that every split gets its share, and questions without gold SQL move none that has it.
    for expect in (None, *get_args(Expected)):
        sizes = Counter(group(case) for case in cases if case.expect == expect and group(case) not in chosen)
        filled = dict.fromkeys(shares, 0)
        for name in sorted(sizes, key=lambda name: digest(seed, name)):
            chosen[name] = emptiest = min(shares, key=lambda split: filled[split] / shares[split])
            filled[emptiest] += sizes[name]
    return [replace(case, split=case.split or chosen[group(case)]) for case in cases]
