"""The keys that a column may point at, as far as names tell."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

from assistant.profile.joins.types import Side
from policy.catalog import Catalog, Column, Table, fold

# How much a name says. From LIKELY up it is enough alone. Below that, the values must bear it out.
CERTAIN, LIKELY, POSSIBLE, FAINT = 9, 7, 5, 3

_MOST_CANDIDATES = 8
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|\d+")
_KEY_WORDS = ("uuid", "guid", "id", "key", "code", "number", "num", "no", "fk", "pk", "sk", "ref", "번호", "코드")
_GLUED_KEY_WORDS = ("uuid", "guid", "id", "key", "code", "number", "번호", "코드")
_LAYERS = frozenset({"t", "tb", "tbl", "ref", "lu", "lkp", "dim", "fct", "fact", "raw", "src", "stg", "int", "base"})
_STAFF = ("employee", "staff", "user", "person", "member", "agent", "worker")
_STAFF_ROLES = frozenset(
    {"by", "manager", "mgr", "supervisor", "boss", "head", "lead", "reports", "rep", "representative", "salesperson"}
    | {"owner", "assignee", "author", "creator", "approver", "reviewer"}
)
_SHORTEST_GLUED = 4  # "age" ends "page" and "language"


@dataclass(frozen=True, slots=True)
class JoinCandidate:
    key: Side
    strength: float
    is_named_as_key: bool
    """Whether the column's own name says that it holds a key, a person, or one row of the key's table."""


@dataclass(frozen=True, slots=True)
class _ColumnName:
    """`ShipToAddressID2` has the text `shiptoaddressid`, and the subject `ship`, `to`, `address`."""

    words: tuple[str, ...]
    subject: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.words)

    @property
    def is_key(self) -> bool:
        return self.subject != self.words


def keys_of(table: Table) -> list[tuple[str, ...]]:
    """Its declared keys. Where it has no primary key, also the columns that are named as its own key."""
    if table.primary_key:
        return [table.primary_key, *table.unique_keys]
    own = (name for name in table.column_names if _column_name(name).words and _names_own_table(name, table))
    return list(dict.fromkeys([*((name,) for name in own), *table.unique_keys]))


def may_be_key(column: Column) -> bool:
    """Fractions, flags, times of day and documents are not joined on."""
    return not re.search(r"\[|bool|^bit|json|xml|time|blob|bytea|vector|struct|map", column.stored_type, re.IGNORECASE)


def may_point_at(table: Table, target: Table) -> bool:
    """A view shows other tables' rows, so it is joined only where no declared key would do."""
    return not (table.is_view or target.is_view) or not (table.primary_key or target.primary_key)


def open_columns(table: Table) -> list[Column]:
    """Those that could point somewhere, and are not declared to."""
    declared = {name for key in table.foreign_keys for name in key.columns}
    return [column for column in table.columns if column.name not in declared and may_be_key(column)]


@lru_cache(8)
def candidates(catalog: Catalog) -> dict[Side, list[JoinCandidate]]:
    """For each side whose name points somewhere, the keys that it may mean, likeliest first."""
    index = _KeyIndex(catalog)
    found: dict[Side, list[JoinCandidate]] = {}
    for table in catalog.tables:
        columns = open_columns(table)
        for column in columns:
            if keys := index.keys_for(table, column):
                found[table.key, (column.name,)] = keys
        for side, candidate in index.composite_keys_in(table, columns):
            found.setdefault(side, []).append(candidate)
    return {side: sorted(keys, key=lambda key: -key.strength)[:_MOST_CANDIDATES] for side, keys in found.items()}


class _Bucket:
    """The keys under one name. With a schema for each tenant there are many, and only those nearby count."""

    def __init__(self) -> None:
        self._by_schema: defaultdict[str, list[tuple[Table, tuple[str, ...]]]] = defaultdict(list)

    def add(self, table: Table, key: tuple[str, ...]) -> None:
        self._by_schema[table.schema].append((table, key))

    def near(self, table: Table) -> list[tuple[Table, tuple[str, ...]]]:
        """None, if there are too many to choose from."""
        most = 4 * _MOST_CANDIDATES
        groups = [self._by_schema.get(table.schema, [])]
        if len(self._by_schema) <= most and sum(map(len, self._by_schema.values())) <= most:
            groups = list(self._by_schema.values())
        return [entry for group in groups if len(group) <= most for entry in group]


class _KeyIndex:
    def __init__(self, catalog: Catalog) -> None:
        self._buckets: defaultdict[tuple[str, str], _Bucket] = defaultdict(_Bucket)
        for table in catalog.tables:
            for key in keys_of(table):
                if len(key) > 1:
                    self._buckets["composite", fold(key[-1])].add(table, key)
                    continue
                if (name := _column_name(key[0])).subject:
                    self._buckets["key", name.text].add(table, key)
                for form in _table_forms(table.name):
                    self._buckets["table", form].add(table, key)
                for form in _table_parts(table.name):
                    self._buckets["part", form].add(table, key)

    def keys_for(self, table: Table, column: Column) -> list[JoinCandidate]:
        name = _column_name(column.name)
        is_own_key = table.primary_key == (column.name,) or (column.name,) in keys_of(table)[:1]
        if not name.subject or ((is_own_key or name.is_key) and _names_own_table(column.name, table)):
            return []
        best: dict[Side, float] = {}
        for target, key, strength in self._matches(table, name):
            if (target, key) == (table, (column.name,)) or not may_point_at(table, target):
                continue
            # Two tables that share a key: only the one that it is named after can be the other's target.
            if is_own_key and (strength < LIKELY or target == table or not _ends_with_table(name, target)):
                continue
            if not _same_kind(column, target.column(key[0])):
                strength = min(strength, POSSIBLE)
            side = target.key, key
            best[side] = max(best.get(side, 0), strength + _nearness(table, target, key))
        is_named_as_key = name.is_key or not _STAFF_ROLES.isdisjoint(name.words)
        # `assisting_nurse` is one nurse, while `num_nurses` counts them.
        is_singular = len(name.words) > 1 and not name.text.endswith("s")
        return [
            JoinCandidate(key, strength, is_named_as_key or (is_singular and name.words[-1] in _table_forms(key[0][1])))
            for key, strength in best.items()
        ]

    def composite_keys_in(self, table: Table, columns: list[Column]) -> Iterator[tuple[Side, JoinCandidate]]:
        """The keys of several columns that this table holds under the same names, and that are not its own too."""
        for column in columns:
            for target, key in self._find("composite", fold(column.name), table):
                own = table.spelled(key)
                if own and not table.is_unique(own) and may_point_at(table, target):
                    strength = POSSIBLE + 2 * (table.primary_key[: len(own)] == own) + _nearness(table, target, key)
                    yield (table.key, own), JoinCandidate((target.key, key), strength, is_named_as_key=True)

    def _matches(self, table: Table, name: _ColumnName) -> Iterator[tuple[Table, tuple[str, ...], float]]:
        # By the key's name: `film_id`, or `original_language_id`.
        for ending in _endings(name.words):
            for target, key in self._find("key", ending, table):
                is_owner = _names_own_table(key[0], target)
                # Many tables have a `rowguid`, or an `email`, that is unique and points nowhere.
                if not _column_name(key[0]).is_key or not (is_owner or key == keys_of(target)[0]):
                    yield target, key, POSSIBLE + is_owner
                    continue
                # Of the tables that share a key, `employee_pay` means `employee`.
                is_meant = ending == name.text and target != table and _is_named_after_table(table, target)
                yield (
                    target,
                    key,
                    (CERTAIN if ending == name.text else LIKELY) + is_owner + 1.5 * is_meant + len(ending) / 100,
                )
        # By the table's name: `station_id` for `stations.id`, or just `physician`.
        subject = "".join(name.subject)
        for ending in _endings(name.subject):
            for target, key in self._find("table", ending, table):
                is_main = key == keys_of(target)[0]
                strength = (CERTAIN if name.is_key else LIKELY) - 2 * (ending != subject) + len(ending) / 100
                yield target, key, strength if is_main and (name.is_key or target != table) else POSSIBLE
            for target, key in self._find("part", ending, table) if name.is_key else ():
                yield target, key, POSSIBLE - (ending != subject)
        for word in name.subject[:-1]:
            yield from ((target, key, FAINT + 1) for target, key in self._find("table", word, table))
        if name.subject == ("parent",):
            yield from ((table, key, LIKELY) for key in keys_of(table)[:1] if len(key) == 1)
        if not _STAFF_ROLES.isdisjoint(name.words):
            for rank, people in enumerate(_STAFF):
                yield from ((target, key, FAINT - rank / 10) for target, key in self._find("table", people, table))

    def _find(self, kind: str, text: str, table: Table) -> list[tuple[Table, tuple[str, ...]]]:
        return bucket.near(table) if (bucket := self._buckets.get((kind, text))) else []


def _nearness(table: Table, target: Table, key: tuple[str, ...]) -> float:
    """Tells namesakes apart: in the same schema and layer (`stg_orders`, `stg_customers`), and by a primary key."""
    same_prefix = _words(table.name)[:1] == _words(target.name)[:-1][:1]
    same_layer = _layer(table.name) == _layer(target.name)
    return (
        0.2 * (table.schema == target.schema) + 0.2 * (key == target.primary_key) + 0.2 * same_layer + 0.1 * same_prefix
    )


def _same_kind(column: Column, key: Column | None) -> bool:
    return key is not None and (not (column.type and key.type) or column.holds_numbers == key.holds_numbers)


def _names_own_table(column: str, table: Table) -> bool:
    """As `id`, `film_id` and `film` do in `films`."""
    subject = "".join(_column_name(column).subject)
    return not subject or subject in _table_forms(table.name)


def _ends_with_table(name: _ColumnName, table: Table) -> bool:
    return not _table_forms(table.name).isdisjoint(_endings(name.subject))


def _is_named_after_table(table: Table, other: Table) -> bool:
    name = "".join(_words(table.name))
    return any(name.startswith(form) or name.endswith(form) for form in _table_forms(other.name) if form != name)


@lru_cache(65536)
def _words(name: str) -> tuple[str, ...]:
    return tuple(fold(word) for word in _WORD.findall(name))


@lru_cache(65536)
def _column_name(name: str) -> _ColumnName:
    words = tuple(word for word in _words(name) if not word.isdigit())
    if not words or words[-1] in _KEY_WORDS:
        return _ColumnName(words, words[:-1])
    if words[0] in ("id", "fk"):
        return _ColumnName(words, words[1:])
    glued = next((word for word in _GLUED_KEY_WORDS if words[-1].endswith(word)), "")
    return _ColumnName(words, (*words[:-1], words[-1].removesuffix(glued)))


def _endings(words: tuple[str, ...]) -> list[str]:
    """The whole, and what is left without a qualifier. A name of one word may be several, written together."""
    if len(words) == 1:
        return [words[0], *(words[0][start:] for start in range(2, len(words[0]) - _SHORTEST_GLUED))]
    return ["".join(words[start:]) for start in range(len(words))]


def _layer(table: str) -> str:
    words = _words(table)
    return words[0] if len(words) > 1 and words[0] in _LAYERS else ""


@lru_cache(16384)
def _table_forms(table: str) -> frozenset[str]:
    """Its name without a layer's prefix, as it is and in the singular."""
    return _singulars("".join(_words(table)[bool(_layer(table)) :]))


def _table_parts(table: str) -> set[str]:
    words = _words(table)
    parts = [*("".join(words[start:]) for start in range(1, len(words))), *words[:1]] if len(words) > 1 else []
    return {form for part in parts for form in _singulars(part)}


def _singulars(word: str) -> frozenset[str]:
    irregular = re.sub("ies$", "y", word).replace("people", "person")
    return frozenset({word, word.removesuffix("s"), word.removesuffix("es"), irregular})
