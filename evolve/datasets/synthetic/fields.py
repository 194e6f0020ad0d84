"""What a question asks to be shown about a row."""

from dataclasses import dataclass

from evolve.datasets.synthetic import english
from evolve.datasets.synthetic.composer import Composer, NoQuestion
from evolve.datasets.synthetic.english import head
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.graph import Route
from evolve.datasets.synthetic.measures import field_noun

SHOW = "{List|List|Show|Show me|Give me|Find|Get|I need}"


@dataclass(frozen=True)
class Field:
    """Something to show about a row: a column, or the name of what the row leads to."""

    outputs: list[str]
    noun: str
    route: Route
    attribute: Attribute | None


def fields(composer: Composer, base: Route, count: int, avoid: list[object], *, many: bool = False) -> list[Field]:
    """Of the end of `base`. With `many`, also what a link table leads to."""
    graph, root = composer.graph, base.end
    options: list[tuple[Route, Attribute | None, float]] = []
    for route, weight in composer.reach(root):
        if (base.entities - {root}) & route.entities:
            continue
        is_own = all(step.extends or step.far.is_place for step in route.steps)
        if route.steps and not route.steps[-1].extends and graph.named(route) and (many or not route.to_many):
            passed = [step.far for step in route.steps[:-1] if not step.to_many]
            is_direct = not any(
                far.label or far.is_person or head(far.nouns[0]) in english.CONTAINERS for far in passed
            )
            options.append(
                (
                    route,
                    None,
                    weight * (1.5 if is_own or is_direct else 0.5 * bool(root.label and not route.end.is_person)),
                )
            )
        for attribute in route.end.attributes if not route.to_many else ():
            is_apt = not route.steps or not route.end.is_place or attribute.is_place or not route.end.label
            share = (1 if is_own else 0.04 if len(route.steps) == 1 else 0) * (0.3 if attribute.kind == "flag" else 1)
            options.append((route, attribute, weight * share * is_apt))
    found: list[Field] = []
    for _ in range(count):
        taken = [*avoid, *(field.attribute or field.route.end for field in found)]
        route, chosen, _ = composer.choose(
            [option for option in options if (option[1] or option[0].end) not in taken], lambda option: option[2]
        )
        whole = base.then(*route.steps)
        outputs = [graph.column(whole, chosen.sql)] if chosen else graph.label(whole)
        noun = field_noun(composer, route, chosen)
        found.append(Field(outputs, f"{noun} flag" if chosen and chosen.kind == "flag" else noun, route, chosen))
    return found


def listed(nouns: list[str]) -> str:
    return f"{', '.join(nouns[:-1])} and {nouns[-1]}" if nouns[1:] else nouns[0]


def outputs_of(shown: list[Field]) -> list[str]:
    return [sql for field in shown for sql in field.outputs]


def naming(composer: Composer, entity: Entity) -> list[str]:
    """The columns that answer "which": its name, or else its key."""
    if not (columns := composer.graph.label(Route(entity))) and len(columns := composer.graph.key(Route(entity))) != 1:
        raise NoQuestion
    return columns


def name_field(composer: Composer, entity: Entity) -> tuple[str, list[str]]:
    """What a question calls an entity's name, and its columns. Of a person it may want just a part."""
    if len(label := composer.graph.label(Route(entity))) != 2:
        return entity.label_word, label
    whole = [("name", label)] * 2 + [("full name", label), ("first and last name", label)]
    return composer.choose([*whole, ("first name", label[:1]), ("last name", label[1:]), ("last name", label[1:])])
