"""The part of a profile that one caller may know: only what their own queries could tell them."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from threading import Lock

from assistant.profile.store import Profile
from assistant.profile.terms import question_terms
from assistant.profile.types import ColumnKey, ColumnProfile, TableProfile, definition_of
from policy import Clearance, Table
from policy.catalog import TableKey, fold

_HOLDERS_PER_TERM = 100
_LEAST_SCORE = 0.2
_BACKUP = re.compile(r"^(bak|backup|copy_of|old|te?mp)_|_(bak|bkp|backup|copy|old|te?mp)(_?\d+)*$")

_lock = Lock()


@dataclass(frozen=True, slots=True)
class ValueMatch:
    table: Table
    column: str
    value: str
    """As it is stored. In an array column it is one element."""
    score: float
    """The share of the value that the text holds: 1 for all of it. Halved for a bare number or a lone character."""
    words: frozenset[int]
    """Which of the text's words it matches, by position. Matches with the same words are rivals."""


class VisibleProfile:
    """Every method answers "unknown" for what the caller cannot read whole, and for what was never profiled."""

    def __init__(self, profile: Profile, clearance: Clearance) -> None:
        self._profile = profile
        self._clearance = clearance
        self.join_evidence = profile.facts.joins
        """Not filtered: `infer_joins` takes from it what the caller may know."""
        self._whole: dict[TableKey, frozenset[str]] = {}

    @cached_property
    def scope(self) -> str:
        """Equal for callers who read the same columns whole. Empty when there is no profile."""
        tables = self._clearance.catalog.tables if self._profile.definitions else ()
        whole = [(table.key, sorted(self._whole_columns(table.key))) for table in tables]
        return sha256(ascii(whole).encode()).hexdigest()[:32] if whole else ""

    def reads_whole(self, table: Table, column: str) -> bool:
        """Whether the caller reads it with no row filter and no mask, and it is still what was profiled."""
        return self._reads_whole((table.key, column))

    def column(self, table: Table, column: str) -> ColumnProfile | None:
        key = table.key, column
        return self._profile.columns.get(key) if self._reads_whole(key) else None

    def table(self, table: Table) -> TableProfile | None:
        return self._profile.tables.get(table.key) if self._whole_columns(table.key) else None

    def alias_of(self, view: Table) -> Table | None:
        """The table whose columns this view only repeats, if the caller loses nothing by reading that instead."""
        alias = self._profile.aliases.get(view.key) if self._is_current(view) else None
        if alias is None or (table := self._table(alias.table)) is None:
            return None
        shown = [(name, alias.columns.get(name, "")) for name in view.column_names]
        whole, can_read = self._whole_columns(table.key), self._clearance.can_read
        return (
            table if all(table.column(of) and (of in whole or not can_read(view, name)) for name, of in shown) else None
        )

    def copy_of(self, table: Table) -> Table | None:
        """The table of the same columns whose cells this one repeats, or whose backup its name says that it is."""
        return self._originals.get(table.key)

    def find_values(self, text: str, limit: int = 50) -> list[ValueMatch]:
        """The stored values that `text` mentions, whole or in part, best first. This blocks for some milliseconds."""
        places: defaultdict[str, list[dict[int, int]]] = defaultdict(list)
        for term, lengths in question_terms(text):
            places[term].append(lengths)
        held: defaultdict[tuple[ColumnKey, str, int], list[str]] = defaultdict(list)
        for term, key, value, size in self._profile.holders(places, self._reads_whole, _HOLDERS_PER_TERM):
            held[key, value, size].append(term)
        found: defaultdict[ColumnKey, list[ValueMatch]] = defaultdict(list)
        for (key, value, size), terms in held.items():
            letters = sum({at: length for term in terms for at, length in places[term][0].items()}.values())
            score = min(letters / size, 1) * (1 if size > 1 and any(map(str.isalpha, value)) else 0.5)
            if score >= _LEAST_SCORE and (table := self._table(key[0])):
                words = frozenset(at for term in terms for place in places[term] for at in place)
                found[key].append(ValueMatch(table, key[1], value, score, words))
        return sorted((match for rivals in found.values() for match in _unbeaten(rivals)), key=_rank)[:limit]

    @cached_property
    def _originals(self) -> dict[TableKey, Table]:
        alike: defaultdict[object, list[Table]] = defaultdict(list)
        for table in self._clearance.catalog.tables:
            if table.is_view or table.parents or not self._whole_columns(table.key) >= set(table.column_names):
                continue
            if table.key in self._profile.tables:
                alike[table.schema, _BACKUP.sub("", fold(table.name)), table.column_names].append(table)
            columns = [self.column(table, name) for name in table.column_names]
            # Lists of a few rows, and tables of two keys, are often equal by chance.
            if len(columns) > 2 and all(c and c.digest for c in columns) and self._profile.tables[table.key].rows > 9:
                alike[table.column_names, tuple(column.digest for column in columns if column)].append(table)
        originals = {}
        for tables in alike.values():
            first, *copies = sorted(tables, key=_original_first)
            originals.update({copy.key: first for copy in copies})
        return originals

    def _table(self, key: TableKey) -> Table | None:
        return self._clearance.catalog.table(key[1], key[0])

    def _is_current(self, table: Table) -> bool:
        return self._profile.definitions.get(table.key) == definition_of(self._clearance.access(table).table)

    def _reads_whole(self, key: ColumnKey) -> bool:
        return key[1] in self._whole_columns(key[0])

    def _whole_columns(self, key: TableKey) -> frozenset[str]:
        """Those that one of the caller's grants gives with no row filter and no mask."""
        if key not in self._whole:
            grants = (
                self._clearance.access(table).grants if (table := self._table(key)) and self._is_current(table) else ()
            )
            whole = (grant.columns - grant.masks.keys() for grant in grants if grant.rows is None)
            self._whole[key] = frozenset().union(*whole)
        return self._whole[key]


def _original_first(table: Table) -> tuple[object, ...]:
    return bool(_BACKUP.search(fold(table.name))), not table.primary_key, len(table.name), table.key


def _unbeaten(rivals: list[ValueMatch]) -> Iterator[ValueMatch]:
    """Of one column's values. Where "United States" is mentioned whole, "United Kingdom" is not meant."""
    whole = {match.words for match in rivals if match.score == 1}
    for match in rivals:
        if not any(match.words < words or (match.words == words and match.score < 1) for words in whole):
            yield match


def _rank(match: ValueMatch) -> tuple[object, ...]:
    return -match.score, -len(match.words), match.table.is_view, match.table.key, match.column, match.value


def visible_profile(profile: Profile, clearance: Clearance) -> VisibleProfile:
    """One object for as long as nothing changes, so it can be a cache's key."""
    with _lock:
        if clearance.fingerprint not in profile.views:
            profile.views[clearance.fingerprint] = VisibleProfile(profile, clearance)
        visible: VisibleProfile = profile.views[clearance.fingerprint]
    return visible
