"""What is counted or summed, and what it is broken down by."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evolve.datasets.synthetic import english, times
from evolve.datasets.synthetic.composer import Composer
from evolve.datasets.synthetic.conditions.phrases import Condition, owner_of, rows_phrase
from evolve.datasets.synthetic.english import head
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.graph import Route, Select

_FUNCTIONS = {
    "SUM": "{total|total|total|combined}",
    "AVG": "{average|average|average|mean|avg}",
    "MAX": "{highest|maximum|largest|max}",
    "MIN": "{lowest|minimum|smallest}",
}
_NOT_ADDITIVE = re.compile(
    r"\b(rate|price|percent\w*|ratio|age|height|weight|score|rating|level|min|max|point|duration|discount|margin)\b"
)
_VAGUE = ("amount", "total", "value", "quantity", "duration in days")
_SALE = re.compile(r"(sales? )?(payment|invoice|order|sale)( (line|item))?")
_SALE_AMOUNTS = ("total due", "total amount", "total", "amount", "line total", "total price", "subtotal")


@dataclass(frozen=True)
class Measure:
    root: Entity
    sql: str
    words: str
    """Empty for a count of rows."""
    attribute: Attribute | None = None
    """None for a count, and for a metric, whose name says all."""
    where: tuple[str, ...] = ()
    is_takings: bool = False
    """Whether it is what customers spent."""

    @property
    def is_additive(self) -> bool:
        return bool(re.fullmatch(r"(SUM|COUNT)\((?!DISTINCT)[^()]*\)", self.sql))

    @property
    def avoided(self) -> list[object]:
        """What a condition beside it should leave alone."""
        fixed = " ".join(self.where)
        return [self.attribute, *(attribute for attribute in self.root.attributes if attribute.sql[1:] in fixed)]

    def select(self, conditions: Sequence[Condition], by: "Dimension | None" = None) -> Select:
        where = [*self.where, *(condition.sql for condition in conditions)]
        return Select(self.root, [*(by.outputs if by else ()), self.sql], where, by.group if by else ())


@dataclass(frozen=True)
class Dimension:
    outputs: Sequence[str]
    group: Sequence[str]
    noun: str
    about: object
    route: Route | None = None
    """Where it is an entity, of which a question may say more."""
    owner: Entity | None = None
    """Where it is a column of another table."""

    @property
    def is_person(self) -> bool:
        return self.route is not None and self.route.end.is_person


def measure(
    composer: Composer, root: Entity | None = None, *, counts: float = 1, extremes: float = 0.15, additive: bool = False
) -> Measure:
    """`counts` and `extremes` scale the odds of COUNT, and of MIN and MAX."""
    root = root or composer.entity(lambda entity: 1.5 if entity.of_kind("number") else counts)
    options = [(Measure(root, "COUNT(*)", ""), 3 * counts)]
    for metric, names in composer.definitions.metrics.items():
        if metric.root is root:
            name = composer.choose(names, lambda name: 1 if name.isascii() else 0.3)
            options.append((Measure(root, metric.sql, name, where=metric.where), 4))
    options += [(found, 4) for found in _sales(composer, root)]
    numbers = root.of_kind("number")
    for number in numbers:
        column = composer.graph.column(Route(root), number.sql)
        odds = {"SUM": 1.5 * (not _NOT_ADDITIVE.search(number.words[0])), "AVG": 1.3, "MAX": extremes, "MIN": extremes}
        for function, wording in _FUNCTIONS.items():
            word = composer.word(number.words)
            words = word if function == "SUM" and word.startswith("total") else f"{composer.say(wording)} {word}"
            options.append(
                (Measure(root, f"{function}({column})", words, number), odds[function] / len(numbers) ** 0.5)
            )
    return composer.choose(options, lambda option: option[1] * (option[0].is_additive or not additive))[0]


def _sales(composer: Composer, root: Entity) -> list[Measure]:
    """What everybody calls revenue and units sold, unless the notes say what revenue is."""
    if not _SALE.fullmatch(root.nouns[0]):
        return []
    numbers = {number.words[0]: composer.graph.column(Route(root), number.sql) for number in root.of_kind("number")}
    quantity, price = (
        next((sql for words, sql in numbers.items() if head(words) == end), "") for end in ("quantity", "price")
    )
    amount = next(
        (numbers[words] for words in _SALE_AMOUNTS if words in numbers), quantity and price and f"{price} * {quantity}"
    )
    found = [Measure(root, f"SUM({quantity})", composer.say("{number of units sold|quantity sold}"))] * bool(quantity)
    is_defined = any(metric.sql == f"SUM({amount})" and metric.where for metric in composer.definitions.metrics)
    if amount and not (is_defined or composer.definitions.defines("revenue")):
        words = composer.say("{revenue|revenue|total revenue|sales total|total sales}")
        found.append(Measure(root, f"SUM({amount})", words, is_takings=True))
    return found


def measure_phrase(composer: Composer, measure: Measure, conditions: Sequence[Condition]) -> str:
    """Without an article: "average length of Action films"."""
    root = measure.root
    rows = rows_phrase(composer, composer.plural(root.nouns), conditions)
    if not measure.words:
        return f"{composer.say('{number|number|number|count|total number}')} of {rows}"
    is_plain = measure.attribute is None or _is_telling(composer, measure.attribute)
    if (
        is_plain
        and all(condition.stands_alone for condition in conditions)
        and (not measure.attribute or composer.chance(0.6))
    ):
        return " ".join(
            [measure.words, *(condition.after for condition in sorted(conditions, key=lambda c: c.about == "time"))]
        )
    if measure.attribute and not conditions and " " in measure.words and composer.chance(0.4):
        function, _, word = measure.words.partition(" ")
        if root.nouns[0] not in word:
            return f"{function} {root.nouns[0]} {word}"
    return f"{measure.words} {composer.say('{of|of|for}' if measure.attribute else '{from|for}')} {rows}"


def superlative(composer: Composer, measure: Measure, conditions: Sequence[Condition], most: bool) -> str:
    """The object of "has": "the most rentals", "the lowest revenue"."""
    if not measure.words and composer.chance(0.8):
        rows = rows_phrase(composer, composer.plural(measure.root.nouns), conditions)
        return f"the {'most' if most else 'fewest'} {rows}"
    end = composer.say("{highest|highest|largest|greatest}" if most else "{lowest|lowest|smallest}")
    return f"the {end} {measure_phrase(composer, measure, conditions)}"


def _is_telling(composer: Composer, attribute: Attribute) -> bool:
    """Whether its name alone says which table is meant."""
    names = [other.words[0] for entity in composer.graph.entities for other in entity.attributes]
    return names.count(attribute.words[0]) == 1 and attribute.words[0] not in _VAGUE


def dimension(
    composer: Composer, root: Entity, avoid: Sequence[object] = (), *, entities: float = 1, few: bool = False
) -> Dimension:
    """`entities` scales the odds of an entity against a column. With `few`, one of many values is unlikely."""
    graph = composer.graph
    options: list[tuple[Route, Attribute | None, float]] = []

    def odds(values: int) -> float:
        return 0 if values < 2 else 0.15 if few and values > 120 else 1

    for route, weight in composer.reach(root):
        if route.steps and route.steps[0] in avoid:
            continue
        end = route.end
        is_nameable = graph.named(route) or (len(end.key) == 1 and head(end.nouns[0]) in english.CONTAINERS)
        if route.steps and not route.steps[-1].extends and end not in avoid and is_nameable:
            options.append((route, None, 2 * entities * weight * odds(end.rows)))
        for attribute in end.of_kind("category", "year") if not route.to_many else ():
            near = 2 if not route.steps else 1.5 if attribute.is_place else 0.7 * (not end.is_place)
            options.append(
                (route, attribute, near * weight * odds(attribute.profile.distinct) * (attribute not in avoid))
            )
    route, chosen, _ = composer.choose(options, lambda option: option[2])
    noun = field_noun(composer, route, chosen)
    if chosen:
        column = graph.column(route, chosen.sql)
        return Dimension([column], [column], noun, chosen, owner=route.end if route.steps else None)
    named, label = graph.named(route), graph.label(route)
    is_enough = named and (named.end.has_unique_label or named.end.is_lookup or named.end.is_place)
    return Dimension(
        label or graph.key(route), label if is_enough else [*graph.key(route), *label], noun, route.end, route
    )


def field_noun(composer: Composer, route: Route, attribute: Attribute | None) -> str:
    """What the root's rows call an attribute or an entity along a route: "rating", "customer country"."""
    noun = composer.word(attribute.words if attribute else route.nouns)
    owner, is_needed = owner_of(composer, route, attribute is not None)
    if not route.steps and noun in ("type", "status") and composer.chance(0.4):
        return f"{route.root.nouns[0]} {noun}"
    if attribute and owner and not owner.roles and composer.graph.is_usual(route) and _is_telling(composer, attribute):
        is_needed = head(noun) in ("type", "status", "title", "date", "name")
    if owner and (is_needed or composer.chance(0.3 * owner.far.is_person)) and not noun.startswith(owner.nouns[0]):
        return f"{composer.word(owner.nouns)} {noun}"
    return noun


def time_dimension(composer: Composer, root: Entity, units: Sequence[str]) -> tuple[Dimension, Route, Attribute]:
    own = [(Route(root), date) for date in root.of_kind("date")]
    route, date = (dated := times.event_date(composer, root)) or composer.choose(own)
    unit = composer.choose(units) if dated else "year"
    sql = times.bucket(composer.dialect, unit, composer.graph.column(route, date.sql))
    noun = unit if dated else f"year of {date.words[0].removesuffix(' date')}"
    return Dimension([sql], [sql], noun, "time"), route, date
