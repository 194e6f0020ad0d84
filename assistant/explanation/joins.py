"""A FROM clause as words. A join along a key goes without saying, if the tables could be joined in no other way."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations

from sqlglot import exp

from assistant.explanation.conditions import all_or_any, conjuncts
from assistant.explanation.phrases import listed, name_words
from assistant.explanation.scope import Scope, Source, has_only
from assistant.explanation.values import Values, word
from policy.catalog import reachable
from policy.sql.syntax.nodes import DottedName, Operation, unwrap
from policy.sql.syntax.printer import is_comma

_Pair = frozenset[tuple[Source, str]]
"""Two columns that are equal, each as its source and the key of its name."""

_KEPT = {
    "LEFT": "keeping rows that have no match in {}",
    "RIGHT": "keeping rows of {} that have no match",
    "FULL": "keeping rows of either side that have no match",
}
_MOST_SOURCES = 16  # the search for keys is cubic


@dataclass(frozen=True, eq=False)
class _Key:
    ends: frozenset[Source]
    pairs: frozenset[_Pair]


def can_word(joins: Sequence[exp.Expr]) -> bool:
    """Engines differ on what a comma means before an outer join."""
    sides = {join.text("side").upper() for join in joins}
    return not (sides & {"RIGHT", "FULL"} and any(map(is_comma, joins))) and all(
        has_only(join, "this", "side", "kind", "on", "using")
        and join.text("kind").upper() in ("", "INNER", "OUTER", "CROSS")
        for join in joins
    )


def joined(joins: Sequence[exp.Expr], values: Values) -> str:
    first, *others = values.scope.sources
    keys = _only_keys(values.scope) if 0 < len(others) < _MOST_SOURCES else []
    steps: list[tuple[str, list[str]]] = []
    for index, (join, source) in enumerate(zip(joins, others, strict=True)):
        earlier = {first, *others[:index]}
        usable = [key for key in keys if source in key.ends and key.ends - {source} <= earlier]
        notes = [_matching(join, source, earlier, usable, values)]
        notes.append(_KEPT.get(join.text("side").upper(), "").format(source.label))
        name = source.definition or source.label
        verb = "joined with" if join.args.get("on") or join.args.get("using") else "paired with every row of"
        if not steps or steps[-1][0] != verb:
            steps.append((verb, []))
        steps[-1][1].append(f"{name} ({'; '.join(filter(None, notes))})" if any(notes) else name)
    told = ", then ".join(f"{verb} {listed(names)}" for verb, names in steps)
    return f"{first.definition or first.label} {told}".rstrip()


def _matching(join: exp.Expr, source: Source, earlier: set[Source], keys: list[_Key], values: Values) -> str:
    scope = values.scope
    if using := [
        name.expressions[-1] if isinstance(name, DottedName) else name for name in join.args.get("using") or ()
    ]:
        names = [scope.key(name) for name in using]
        shared = {
            frozenset({(source, name), (other, name)})
            for name in names
            for other in earlier
            if name in (other.columns or [name])
        }
        is_key = any(key.pairs == shared for key in keys)
        return "" if is_key else f"on the same {listed(name_words(name.name) for name in using)}"
    tests = [(test, _pair(test, scope)) for test in conjuncts(join.args["on"])] if join.args.get("on") else []
    equal = {pair for _, pair in tests}
    used = [key for key in keys if key.pairs <= equal]
    implicit = used[0].pairs if len(keys) == len(used) == 1 else frozenset()
    if not (rest := [test for test, pair in tests if pair not in implicit]):
        return ""
    return f"{'on their key, and only ' if implicit else ''}where {all_or_any(rest, 'and', values)}"


def _pair(test: exp.Expr, scope: Scope) -> _Pair | None:
    parts = test.expressions if isinstance(test, Operation) else []
    if len(parts) != 3 or word(parts[1]) != "=":
        return None
    columns = [unwrap(side) for side in parts[::2]]
    return frozenset(
        (holders[0], scope.key(column.expressions[-1]))
        for column in columns
        if isinstance(column, DottedName) and len(holders := scope.holders(column)) == 1
    )


def _only_keys(scope: Scope) -> list[_Key]:
    """The foreign keys without which no path of keys would lead from one of their ends to the other."""
    keys = list(_keys(scope))

    def has_detour(key: _Key) -> bool:
        start, end = key.ends
        others = [other.ends for other in keys if other is not key]
        return end in reachable([start], lambda near: (far for ends in others if near in ends for far in ends))

    return [key for key in keys if not has_detour(key)]


def _keys(scope: Scope) -> Iterator[_Key]:
    fold = scope.catalog.rules.column_key
    for near, far in permutations(scope.sources, 2):
        for key in dict.fromkeys(near.table.foreign_keys) if near.table and far.table else ():
            if far.table and (key.schema, key.table) == far.table.key and len(key.columns) == len(key.references):
                columns = zip(key.columns, key.references, strict=True)
                pairs = (frozenset({(near, fold(ours)), (far, fold(theirs))}) for ours, theirs in columns)
                yield _Key(frozenset({near, far}), frozenset(pairs))
