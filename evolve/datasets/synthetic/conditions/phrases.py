"""A condition, and how conditions are put into a sentence."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from evolve.datasets.synthetic import english
from evolve.datasets.synthetic.composer import Composer
from evolve.datasets.synthetic.english import head, plural
from evolve.datasets.synthetic.entities import Entity
from evolve.datasets.synthetic.graph import Route, Step


@dataclass(frozen=True)
class Condition:
    sql: str
    after: str
    """Follows the rows' noun: "in Canada"."""
    predicate: str = ""
    """Follows a plural subject: "are in Canada"."""
    before: str = ""
    """May precede the noun in place of `after`: "Canadian"."""
    instead: str = ""
    """May take the place of the noun: "director"."""
    stands_alone: bool = False
    """Whether `after` may also follow a measure, as in "revenue in Canada"."""
    party: tuple[Entity, str] | None = None
    """Whom or what the rows are related to, as the subject or object of a verb: "customers in Canada"."""
    value: str = ""
    """Of an equality or a period, as it is said."""
    about: object = None
    """Equal for two conditions that would clash."""
    via: Step | None = None
    """The first join on the way to it."""
    again: "Callable[[], Awaitable[Condition]] | None" = None
    """Draws another on the same column."""


def rows_phrase(composer: Composer, noun: str, conditions: Sequence[Condition]) -> str:
    """A phrase that ends in another noun comes last, or what follows would seem to be about that noun."""
    first = next((lead for lead in conditions if (lead.before or lead.instead) and composer.chance(0.7)), None)
    rest = sorted((condition for condition in conditions if condition is not first), key=_place_in_phrase)
    text = f"{first.before} {noun}" if first else noun
    if first and first.instead:
        text = plural(first.instead) if noun == plural(noun) else first.instead
    for earlier, condition in zip([None, *rest], rest, strict=False):
        repeats = earlier and earlier.after.split()[0] == condition.after.split()[0] in ("with", "that", "who", "whose")
        text += f" and {condition.after.removeprefix('with ')}" if repeats else f" {condition.after}"
    return text


def clause(composer: Composer, noun: str, conditions: Sequence[Condition]) -> tuple[str, str]:
    """A subject and its predicate. The predicate is empty if no condition makes one."""
    last = next((condition for condition in reversed(conditions) if condition.predicate), None)
    subject = rows_phrase(composer, noun, [condition for condition in conditions if condition is not last])
    return subject, last.predicate if last else ""


def follows_any_subject(predicate: str) -> bool:
    """Not one with a subject of its own, as "did Ada place" and "were there in 2024" have."""
    return bool(predicate) and not predicate.startswith(("did", "does", "were there"))


def _place_in_phrase(condition: Condition) -> int:
    if condition.stands_alone and condition.about == "time":
        return 3
    is_nested = condition.via and not condition.predicate
    return 2 if is_nested or condition.party else 1 if condition.after.startswith(("with", "that", "who")) else 0


def owner_of(composer: Composer, route: Route, of_attribute: bool) -> tuple[Step | None, bool]:
    """The step whose noun says whose country or rating is meant, and whether a question must say so."""
    steps = route.steps if of_attribute else route.steps[:-1]
    if role := next((step for step in steps if step.roles), None):
        return role, True
    if len(route.steps) > 1 and not composer.graph.is_usual(route):
        return route.steps[0], True
    things = [step for step in steps if not (step.far.is_place or step.extends or step.to_many)]
    if of_attribute and things and things[-1] is route.steps[-1]:
        return things[-1], True
    named = [
        step for step in things if step.far.label or step.far.is_person or head(step.far.nouns[0]) in english.CONTAINERS
    ]
    return (named[-1] if named else None), False


def spoken(composer: Composer, value: str) -> str:
    """People seldom type capitals as they are stored. Short codes they do."""
    if value.isupper() and value.isascii() and re.search(r"[A-Z]{4}", value) and not re.search(r"[\d_]", value):
        return value.title() if composer.chance(0.8) else value
    return value.lower() if value.isascii() and len(value) > 3 and composer.chance(0.1) else value


def preposition_for(composer: Composer, step: Step, near: Entity) -> str:
    if step.far.is_place or head(step.nouns[0]) in english.CONTAINERS:
        return "in"
    if step.roles and step.far is near:
        return "under"
    if step.far.is_staff and near.event_date:
        return composer.say("{handled by|handled by|by|taken by}")
    if step.far.is_person:
        return composer.say("{by|of|for|from}" if near.action or near.event_date else "{of|for}")
    return composer.say("{of|for}")


def through(composer: Composer, route: Route, condition: Condition, of_attribute: bool) -> Condition:
    """A condition on something further along the route, said of the root's rows."""
    owner, is_needed = owner_of(composer, route, of_attribute)
    condition = replace(condition, via=route.steps[0] if route.steps else None)
    if not owner or (not is_needed and condition.stands_alone and composer.chance(0.4 if owner.far.is_person else 0.7)):
        return condition
    phrase = rows_phrase(composer, composer.plural(owner.nouns), [condition])
    after = f"{preposition_for(composer, owner, route.root)} {phrase}"
    party = None if owner.roles else (owner.far, phrase)
    return replace(condition, after=after, before="", instead="", predicate="", stands_alone=True, party=party)


def of_lookup(noun: str, subject: Entity) -> tuple[str, str]:
    """The wordings of a phrase and of a predicate."""
    if head(noun) in english.QUALITIES:
        return "with {<noun> <v>|the <noun> <v>|<v> <noun>}", "have {the <noun> <v>|<v> <noun>|<v> as their <noun>}"
    if head(noun) in english.CONTAINERS:
        verb = "{work in|work in|are in}" if subject.is_staff else "{are in|are in|belong to}"
        return "in {<v>|the <v> <noun>|the <noun> <v>}", f"{verb} {{<v>|the <v> <noun>}}"
    name = "{<v>|the <noun> <v>}"
    return f"{{of|from|for}} {name}", f"{{{{belong to|are from}} {name}|have the <noun> <v>}}"


def in_place(composer: Composer, condition: Condition, subject: Entity) -> Condition:
    verbs = "{are in|are from|are based in|are located in}" if subject.is_person else "are in"
    after = composer.say("{in|in|from|based in} <v>" if subject.is_person else "in <v>", v=condition.value)
    return replace(
        condition, after=after, predicate=composer.say(f"{verbs} <v>", v=condition.value), stands_alone=True, party=None
    )


def relative_pronoun(entity: Entity) -> str:
    return "who" if entity.is_person else "that"
