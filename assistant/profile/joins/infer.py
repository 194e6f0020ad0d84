"""Decide which undeclared joins there are, from what one caller may know."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, lru_cache
from itertools import compress

from assistant.profile.joins.names import CERTAIN, LIKELY, JoinCandidate, candidates, keys_of
from assistant.profile.joins.types import Join, JoinEvidence, Overlap, Side, declared_joins
from policy.catalog import Catalog, Table

_REFUTED = 0.5  # the share of its values under which a join is not believed, whatever its names say
_CONFIRMED = 0.9  # real tables have a few orphans


def infer_joins(
    catalog: Catalog, evidence: JoinEvidence, reads_whole: Callable[[Table, str], bool] = lambda table, column: True
) -> tuple[Join, ...]:
    """`catalog` has the names that the caller knows. Values count only where both sides pass `reads_whole`."""

    @cache
    def is_known(side: Side) -> bool:
        return (table := _table_of(side, catalog)) is not None and all(reads_whole(table, name) for name in side[1])

    return _infer(catalog, evidence, bytes(is_known(pair.side) and is_known(pair.key) for pair in evidence.overlaps))


@lru_cache(64)
def _infer(catalog: Catalog, evidence: JoinEvidence, is_known: bytes) -> tuple[Join, ...]:
    """Shared by the callers who may know the same overlaps."""
    overlaps: defaultdict[Side, dict[Side, Overlap]] = defaultdict(dict)
    for overlap in compress(evidence.overlaps, is_known):
        overlaps[overlap.side][overlap.key] = overlap

    joins: dict[object, Join] = {}
    named = candidates(catalog)
    for side in dict.fromkeys([*named, *overlaps]):
        if (table := _table_of(side, catalog)) and (
            join := _best(table, side, named.get(side, []), overlaps.get(side, {}))
        ):
            joins[join.ends] = join
    for join in _from_views(catalog, evidence):
        if join.ends in joins:
            joins[join.ends] = replace(joins[join.ends], source="view")
        # Between two keys, a view does not tell which points at which.
        elif (table := _table_of((join.table, join.columns), catalog)) and not table.is_unique(join.columns):
            joins[join.ends] = join
    for join in declared_joins(catalog):
        joins.pop(join.ends, None)
    return tuple(sorted(joins.values(), key=lambda join: (join.table, join.columns, join.target)))


def _table_of(side: Side, catalog: Catalog) -> Table | None:
    (schema, name), columns = side
    table = catalog.table(name, schema)
    return table if table and all(map(table.column, columns)) else None


def _from_views(catalog: Catalog, evidence: JoinEvidence) -> Iterator[Join]:
    """Those that lead to a key. Any other may repeat rows on both sides, and serve that one view alone."""
    for (schema, view), join in evidence.views:
        target = catalog.table(join.target[1], join.target[0])
        is_known = catalog.table(view, schema) and join.is_in(catalog)
        if is_known and target and set(join.references) in map(set, keys_of(target)):
            yield join


def _best(table: Table, side: Side, named: list[JoinCandidate], overlaps: dict[Side, Overlap]) -> Join | None:
    """None also where two keys fit equally well: a wrong key in the prompt does more harm than a missing one."""
    # Where the values refute a name that is certain, a weaker guess would fit only by chance.
    is_certain = any(candidate.strength >= CERTAIN for candidate in named)
    by_key = {candidate.key: candidate for candidate in named if candidate.strength >= LIKELY or not is_certain}
    is_declared = any(set(side[1]) <= set(key.columns) for key in table.foreign_keys)
    if not (is_certain or is_declared or side[1] in keys_of(table)):
        by_key = {key: JoinCandidate(key, 0, is_named_as_key=False) for key in overlaps} | by_key
    ranked = sorted(
        ((score, key) for key, candidate in by_key.items() if (score := _score(candidate, overlaps.get(key)))),
        reverse=True,
    )
    if not ranked or (len(ranked) > 1 and ranked[0][0] == ranked[1][0]):
        return None
    key = ranked[0][1]
    overlap = overlaps.get(key)
    repeats = False if table.is_unique(side[1]) else overlap.repeats if overlap else None
    return Join(*side, *key, "names" if by_key[key].strength >= LIKELY else "values", repeats)


def _score(candidate: JoinCandidate, overlap: Overlap | None) -> tuple[float, float] | None:
    """How well the names and values fit, and then how much of the key is used. None for no join."""
    if overlap is None:
        return (candidate.strength, 0) if candidate.strength >= LIKELY else None
    share = overlap.found / overlap.sampled
    if candidate.strength >= LIKELY:
        holds = share >= _REFUTED
    else:
        holds = share >= _CONFIRMED and (candidate.is_named_as_key or overlap.is_distinctive)
    return (candidate.strength + share, overlap.found / overlap.key_size) if holds and not overlap.key_repeats else None
