"""The kinds of question that can be asked of any table, in English. In a wording, {a|b} is one or the other."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations, product
from random import Random

from evolve.datasets.synthetic.profiler import ParentTable, ProfiledColumn, ProfiledTable

_TOTALS = {
    "SUM": "total",
    "AVG": "{average|mean}",
    "MAX": "{highest|largest|maximum}",
    "MIN": "{lowest|smallest|minimum}",
}
_ENDS = {"DESC": "{highest|largest}", "ASC": "{lowest|smallest}"}
_LIST = "{List|Show|Give me} the"


@dataclass(frozen=True)
class SyntheticQuestion:
    question: str
    sql: str
    quotes: ProfiledColumn | None = None
    """The column whose value it holds."""


# A template's name, its wording, what fills each <slot> of that, its SQL, and the column that it quotes.
_Filled = tuple[str, str, dict[str, str | ProfiledColumn], str, ProfiledColumn | None]


def questions_about(
    table: ProfiledTable, parents: Sequence[ParentTable], random: Random
) -> list[list[SyntheticQuestion]]:
    """One shuffled list for each template."""
    groups = defaultdict(list)
    joined = (filled for parent in parents for filled in _joined(table, parent))
    for template, wording, slots, sql, quotes in (*_plain(table), *_grouped(table), *_filtered(table), *joined):
        said = {name: slot if isinstance(slot, str) else random.choice(slot.words) for name, slot in slots.items()}
        groups[template].append(SyntheticQuestion(_worded(wording, {"t": table.words, **said}, random), sql, quotes))
    return [random.sample(group, len(group)) for group in groups.values()]


def _worded(wording: str, slots: dict[str, str], random: Random) -> str:
    """Slots are filled last, so that no name or value is read as part of a wording."""
    chosen = re.sub(r"\{(.*?)\}", lambda choice: random.choice(choice[1].split("|")), wording)
    return re.sub(r"<(\w)>", lambda slot: slots[slot[1]], chosen)


def _plain(t: ProfiledTable) -> Iterator[_Filled]:
    yield "count", "{How many <t> are there?|Count the <t>.}", {}, f"SELECT COUNT(*) FROM {t.sql}", None
    for a, b in permutations([*t.texts, *t.categories, *t.numbers, *t.dates][:8], 2):
        sql = f"SELECT {a.sql}, {b.sql} FROM {t.sql}"
        yield "list", f"{_LIST} <a> and <b> of {{all|the}} <t>.", {"a": a, "b": b}, sql, None
    for a in t.categories:
        sql = f"SELECT DISTINCT {a.sql} FROM {t.sql}"
        yield "distinct", f"{_LIST} {{different|distinct}} <a> values of <t>.", {"a": a}, sql, None
        sql = f"SELECT COUNT(DISTINCT {a.sql}) FROM {t.sql}"
        yield "count distinct", "How many different <a> values do <t> have?", {"a": a}, sql, None
    for a, (function, total) in product(t.numbers, _TOTALS.items()):
        sql = f"SELECT {function}({a.sql}) FROM {t.sql}"
        yield "total", f"What is the {total} <a> of {{all |}}<t>?", {"a": a}, sql, None
    if label := t.label:
        for a, (order, end), most in product(t.numbers, _ENDS.items(), (1, 3, 5)):
            sql = f"SELECT {label.sql} FROM {t.sql} ORDER BY {a.sql} {order} LIMIT {most}"
            wording = f"{_LIST} <l> of the {most if most > 1 else 'one of the'} <t> with the {end} <a>."
            yield "top", wording, {"a": a, "l": label}, sql, None
        for a, (order, end) in product(t.dates, (("DESC", "{latest|most recent}"), ("ASC", "earliest"))):
            sql = f"SELECT {label.sql} FROM {t.sql} ORDER BY {a.sql} {order} LIMIT 1"
            yield "first", f"Which of the <t> has the {end} <a>? Give the <l>.", {"a": a, "l": label}, sql, None
        for a in t.numbers:
            sql = f"SELECT {label.sql} FROM {t.sql} WHERE {a.sql} > (SELECT AVG({a.sql}) FROM {t.sql})"
            yield "above", f"{_LIST} <l> of <t> whose <a> is above average.", {"a": a, "l": label}, sql, None


def _grouped(t: ProfiledTable) -> Iterator[_Filled]:
    for c in t.categories:
        groups = f"FROM {t.sql} GROUP BY {c.sql}"
        wording = "{How many <t> are there for each <c>?|Show the number of <t> by <c>.}"
        yield "count by", wording, {"c": c}, f"SELECT {c.sql}, COUNT(*) {groups}", None
        sql = f"SELECT {c.sql} {groups} ORDER BY COUNT(*) DESC LIMIT 1"
        yield "commonest", "{Which <c> has the most <t>?|What is the most common <c> of <t>?}", {"c": c}, sql, None
        for a, (function, total) in product(t.numbers, _TOTALS.items()):
            sql = f"SELECT {c.sql}, {function}({a.sql}) {groups}"
            yield "total by", f"Show the {total} <a> of <t> {{by|for each|per}} <c>.", {"a": a, "c": c}, sql, None


def _filtered(t: ProfiledTable) -> Iterator[_Filled]:
    for c, template, phrase, value, condition in _conditions(t):
        slots: dict[str, str | ProfiledColumn] = {"c": c, "v": value}
        rest = f"FROM {t.sql} WHERE {condition}"
        wording = f"How many <t> {{have|are there with}} {phrase}?"
        yield f"count {template}", wording, slots, f"SELECT COUNT(*) {rest}", c
        for a in [column for column in (t.label, *t.numbers[:2], *t.categories[:2]) if column and column != c]:
            wording = f"{_LIST} <a> of <t> with {phrase}."
            yield f"list {template}", wording, slots | {"a": a}, f"SELECT {a.sql} {rest}", c
        for a, function in product([column for column in t.numbers[:4] if column != c], ("SUM", "AVG")):
            wording = f"What is the {_TOTALS[function]} <a> of <t> with {phrase}?"
            yield f"total {template}", wording, slots | {"a": a}, f"SELECT {function}({a.sql}) {rest}", c


def _conditions(t: ProfiledTable) -> Iterator[tuple[ProfiledColumn, str, str, str, str]]:
    for c in (*t.categories, *filter(None, [t.label])):
        for value, literal in c.values:
            yield c, "equal", "{the |}<c> <v>", value, f"{c.sql} = {literal}"
    for c in t.numbers:
        for value, literal in c.values:
            yield c, "over", "<c> {over|above|greater than} <v>", value, f"{c.sql} > {literal}"
            yield c, "over", "<c> {under|below|less than} <v>", value, f"{c.sql} < {literal}"
    for c in t.dates:
        for year, _ in c.values:
            yield c, "year", "<c> in <v>", year, f"{c.sql} >= '{year}-01-01' AND {c.sql} < '{int(year) + 1}-01-01'"


def _joined(t: ProfiledTable, parent: ParentTable) -> Iterator[_Filled]:
    p = parent.profile
    both = f"FROM {t.sql} JOIN {p.sql} ON {parent.key} = {parent.target}"
    for c in (*filter(None, [p.label]), *p.categories):
        slots: dict[str, str | ProfiledColumn] = {"c": c, "p": p.words}
        groups = f"{both} GROUP BY {c.sql}"
        wording = "{How many <t> are there for each <c> of <p>?|Show the number of <t> by the <c> of their <p>.}"
        yield "count by parent", wording, slots, f"SELECT {c.sql}, COUNT(*) {groups}", None
        sql = f"SELECT {c.sql} {groups} ORDER BY COUNT(*) DESC LIMIT 1"
        yield "busiest", "Which <c> of <p> has the most <t>?", slots, sql, None
        for a, function in product(t.numbers[:4], ("SUM", "AVG")):
            wording = f"Show the {_TOTALS[function]} <a> of <t> {{by|for each}} <c> of <p>."
            yield "total by parent", wording, slots | {"a": a}, f"SELECT {c.sql}, {function}({a.sql}) {groups}", None
        for value, literal in c.values:
            rest, said = f"{both} WHERE {c.sql} = {literal}", "{belong to|go with} <p> with the <c> <v>"
            yield "count of parent", f"How many <t> {said}?", slots | {"v": value}, f"SELECT COUNT(*) {rest}", c
            if t.label:
                wording, sql = f"{_LIST} <l> of <t> that {said}.", f"SELECT {t.label.sql} {rest}"
                yield "list of parent", wording, slots | {"v": value, "l": t.label}, sql, c
    if p.label:
        children = f"SELECT {parent.key} FROM {t.sql} WHERE {parent.key} IS NOT NULL"
        sql = f"SELECT {p.label.sql} FROM {p.sql} WHERE {parent.target} NOT IN ({children})"
        yield "childless", f"{_LIST} <c> of <p> that have no <t>.", {"c": p.label, "p": p.words}, sql, None
