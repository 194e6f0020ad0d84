"""Draws conditions on an entity's rows, each with the ways in which it is said."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from functools import partial

from evolve.datasets.synthetic import english, times
from evolve.datasets.synthetic.composer import Composer
from evolve.datasets.synthetic.conditions.attributes import by_attribute, by_period, by_term
from evolve.datasets.synthetic.conditions.names import by_name, by_spelling
from evolve.datasets.synthetic.conditions.phrases import Condition
from evolve.datasets.synthetic.english import head
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.graph import Route


async def some(
    composer: Composer, base: Route, shares: Sequence[float], avoid: Sequence[object] = ()
) -> list[Condition]:
    """`shares` has the odds of none, one, two and so on. `avoid` has the attributes and entities to leave alone."""
    found: list[Condition] = []
    for _ in range(composer.random.choices(range(len(shares)), shares)[0]):
        found.append(
            await one(composer, base, [*avoid, *(taken for other in found for taken in (other.about, other.via))])
        )
    return found


async def one(composer: Composer, base: Route, avoid: Sequence[object] = (), equality: bool = False) -> Condition:
    """On the end of `base`, or on something that it leads to."""
    graph, entity = composer.graph, base.end
    options: list[tuple[Callable[[], Awaitable[Condition]], float]] = []
    for route, weight in composer.reach(entity):
        if (
            (base.entities - {entity}) & route.entities
            or route.end in avoid
            or (route.steps and route.steps[0] in avoid)
        ):
            continue
        if route.steps and not route.steps[-1].extends and (graph.named(route) or _has_spoken_id(route.end)):
            options.append((partial(by_name, composer, base, route), 3 * weight * (0.5 if route.end.is_person else 1)))
        if route.to_many:
            continue
        for attribute in route.end.attributes:
            is_dated = attribute.kind == "date" and (route.steps or "time" in avoid)
            if attribute not in avoid and not is_dated and (not equality or attribute.kind == "category"):
                share = weight * _usefulness(attribute, route)
                options.append((partial(by_attribute, composer, base, route, attribute, equality), share))
    if not equality:
        if "time" not in avoid and (dated := times.event_date(composer, entity)):
            share = max(2.5, 1.1 * sum(weight for _, weight in options))
            options.append((partial(by_period, composer, base.then(*dated[0].steps), dated[1]), share))
        for owner, term, sql in composer.definitions.conditions:
            if owner is entity and term not in avoid:
                options.append((partial(by_term, composer, base, term, sql), 3))
        if entity.label and "name" not in avoid:
            options.append((partial(by_spelling, composer, base), 0.35))
    draw, _ = composer.choose(options, lambda option: option[1])
    found = await draw()
    return found if found.about == "time" else replace(found, again=draw)


def _has_spoken_id(entity: Entity) -> bool:
    return head(entity.nouns[0]) in english.CONTAINERS or entity.is_person


def _usefulness(attribute: Attribute, route: Route) -> float:
    own = {"category": 2.5, "number": 1.2, "flag": 1.2, "year": 1.2, "date": 1.2, "list": 0.6, "text": 0.2}
    if not route.steps:
        return (
            0.15
            if attribute is route.end.event_date
            else own[attribute.kind] * (attribute.kind != "text" or not route.end.is_place)
        )
    if attribute.kind == "category":
        return 2 if attribute.is_place else 1.2 * (not route.end.is_place)
    return 0.2 * (attribute.kind in ("number", "flag", "year") and not route.end.is_place)
