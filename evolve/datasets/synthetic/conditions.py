"""Conditions on an entity's rows, each with the ways in which it is said."""

import re
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from evolve.datasets.synthetic import english, times
from evolve.datasets.synthetic.composer import Composer, NoQuestion
from evolve.datasets.synthetic.english import head, plural, with_article
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.graph import Route, Select, Step
from evolve.datasets.synthetic.reader import MOST_ROWS

_COMPARISONS = {
    ">": "{over|above|greater than|of more than|higher than}",
    "<": "{under|below|of less than|lower than}",
    ">=": "of at least",
    "<=": "of at most",
}
_HAS_ELEMENT = {"postgres": "{1} = ANY({0})", "duckdb": "LIST_CONTAINS({0}, {1})", "trino": "CONTAINS({0}, {1})"}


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


def _place_in_phrase(condition: Condition) -> int:
    if condition.stands_alone and condition.about == "time":
        return 3
    is_nested = condition.via and not condition.predicate
    return 2 if is_nested or condition.party else 1 if condition.after.startswith(("with", "that", "who")) else 0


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
            options.append((partial(_by_name, composer, base, route), 3 * weight * (0.5 if route.end.is_person else 1)))
        if route.to_many:
            continue
        for attribute in route.end.attributes:
            is_dated = attribute.kind == "date" and (route.steps or "time" in avoid)
            if attribute not in avoid and not is_dated and (not equality or attribute.kind == "category"):
                share = weight * _usefulness(attribute, route)
                options.append((partial(_by_attribute, composer, base, route, attribute, equality), share))
    if not equality:
        if "time" not in avoid and (dated := times.event_date(composer, entity)):
            share = max(2.5, 1.1 * sum(weight for _, weight in options))
            options.append((partial(_by_period, composer, base.then(*dated[0].steps), dated[1]), share))
        for owner, term, sql in composer.definitions.conditions:
            if owner is entity and term not in avoid:
                options.append((partial(_by_term, composer, base, term, sql), 3))
        if entity.label and "name" not in avoid:
            options.append((partial(_by_spelling, composer, base), 0.35))
    draw, _ = composer.choose(options, lambda option: option[1])
    found = await draw()
    return found if found.about == "time" else replace(found, again=draw)


async def named_row(composer: Composer, route: Route, by_id: bool = False) -> tuple[str, str]:
    """The condition that picks one row of the route's end, and what a question calls that row."""
    graph, noun = composer.graph, composer.word(route.nouns)
    if not by_id and (named := graph.named(route)):
        columns, values = named.end.label, await composer.value(named, *named.end.label)
        sql = " AND ".join(
            f"{column} = {composer.literal(value)}" for column, value in zip(graph.label(route), values, strict=True)
        )
        return sql, composer.quote(_spoken(composer, " ".join(map(str, values))), named, *columns)
    if len(route.end.key) != 1 or not isinstance(number := (await composer.value(route, *route.end.key))[0], int):
        raise NoQuestion
    said = composer.quote(str(number), route, *route.end.key)
    return f"{graph.key(route)[0]} = {number}", composer.say(
        "<noun> {|||#|id |number }<number>", noun=noun, number=said
    )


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


def _spoken(composer: Composer, value: str) -> str:
    """People seldom type capitals as they are stored. Short codes they do."""
    if value.isupper() and value.isascii() and re.search(r"[A-Z]{4}", value) and not re.search(r"[\d_]", value):
        return value.title() if composer.chance(0.8) else value
    return value.lower() if value.isascii() and len(value) > 3 and composer.chance(0.1) else value


def _preposition(composer: Composer, step: Step, near: Entity) -> str:
    if step.far.is_place or head(step.nouns[0]) in english.CONTAINERS:
        return "in"
    if step.roles and step.far is near:
        return "under"
    if step.far.is_staff and near.event_date:
        return composer.say("{handled by|handled by|by|taken by}")
    if step.far.is_person:
        return composer.say("{by|of|for|from}" if near.action or near.event_date else "{of|for}")
    return composer.say("{of|for}")


def _through(composer: Composer, route: Route, condition: Condition, of_attribute: bool) -> Condition:
    """A condition on something further along the route, said of the root's rows."""
    owner, is_needed = owner_of(composer, route, of_attribute)
    condition = replace(condition, via=route.steps[0] if route.steps else None)
    if not owner or (not is_needed and condition.stands_alone and composer.chance(0.4 if owner.far.is_person else 0.7)):
        return condition
    phrase = rows_phrase(composer, composer.plural(owner.nouns), [condition])
    after = f"{_preposition(composer, owner, route.root)} {phrase}"
    party = None if owner.roles else (owner.far, phrase)
    return replace(condition, after=after, before="", instead="", predicate="", stands_alone=True, party=party)


async def _by_name(composer: Composer, base: Route, route: Route) -> Condition:
    step, entity = route.steps[-1], route.end
    sql, value = await named_row(composer, base.then(*route.steps))
    noun, is_named = composer.word(step.nouns), bool(composer.graph.named(route))
    say = partial(composer.say, v=value, noun=noun, p=_preposition(composer, step, route.parent.end))
    name = say("{<v>|<v>|<v>|the <noun> <v>|<noun> <v>}") if is_named else value
    found = Condition(
        sql,
        say("<p> <name>", name=name),
        stands_alone=True,
        party=(entity, name),
        value=value,
        about=step if step.roles else entity,
    )
    action = route.parent.end.action if route.to_many else None
    if step.roles and entity.is_person and head(step.roles[0]) in ("manager", "supervisor"):
        found = replace(found, after=say("{managed by|under|reporting to} <v>"), party=None)
        found = replace(found, predicate=say("{report to|are managed by|work for} <v>"))
    elif step.roles:
        wording = "{with <v> as their <noun>|whose <noun> is <v>|with <noun> <v>}"
        if entity.is_lookup and composer.chance(0.5):
            wording = "with <v> <noun>"
        found = replace(
            found,
            after=say(wording),
            predicate=say(wording.replace("whose <noun> is", "with the <noun>")).replace("with", "have", 1),
        )
        found = replace(found, stands_alone=False, party=None)
    elif action and entity.is_person:
        found = replace(found, after=f"{action[1]} by {name}", predicate=f"did {name} {action[0]}")
    elif action:
        found = replace(found, after=f"who {action[1]} {name}", predicate=f"{action[1]} {name}")
    elif head(step.nouns[0]) in english.JOBS and route.parent.end.is_person:
        found = replace(
            found, after=say("{working as|with the <noun>} <v>"), predicate=say("{work as|have the <noun>} <v>")
        )
        found = replace(found, instead=value, stands_alone=False, party=None)
    elif entity.is_place:
        found = _in_place(composer, found, route.parent.end if len(route.steps) == 1 else route.root)
    elif entity.is_lookup:
        is_thing = head(step.nouns[0]) not in english.QUALITIES | english.CONTAINERS
        after, predicate = _of_lookup(step.nouns[0], route.root)
        found = replace(found, after=say(after), predicate=say(predicate), before=value * (value.count(" ") < 3))
        found = replace(found, stands_alone=not after.startswith("with"), party=found.party if is_thing else None)
    elif route.to_many and entity.is_person:
        found = replace(found, after=f"with {name}", predicate=say("{have|include} <name>", name=name))
    elif route.to_many or found.after.startswith("in "):
        found = replace(found, after=f"in {name}", predicate=f"are in {name}")
    else:
        date = route.root.event_date if entity.is_person and not entity.is_staff else None
        verb = {"placed": "place", "made": "make"}.get(english.participle(date.words[0]) if date else "")
        found = replace(found, predicate=f"did {name} {verb}" if verb else f"does {name} have")
    return _through(composer, route, found, of_attribute=False)


def _of_lookup(noun: str, subject: Entity) -> tuple[str, str]:
    """The wordings of a phrase and of a predicate."""
    if head(noun) in english.QUALITIES:
        return "with {<noun> <v>|the <noun> <v>|<v> <noun>}", "have {the <noun> <v>|<v> <noun>|<v> as their <noun>}"
    if head(noun) in english.CONTAINERS:
        verb = "{work in|work in|are in}" if subject.is_staff else "{are in|are in|belong to}"
        return "in {<v>|the <v> <noun>|the <noun> <v>}", f"{verb} {{<v>|the <v> <noun>}}"
    name = "{<v>|the <noun> <v>}"
    return f"{{of|from|for}} {name}", f"{{{{belong to|are from}} {name}|have the <noun> <v>}}"


def _in_place(composer: Composer, condition: Condition, subject: Entity) -> Condition:
    verbs = "{are in|are from|are based in|are located in}" if subject.is_person else "are in"
    after = composer.say("{in|in|from|based in} <v>" if subject.is_person else "in <v>", v=condition.value)
    return replace(
        condition, after=after, predicate=composer.say(f"{verbs} <v>", v=condition.value), stands_alone=True, party=None
    )


async def _by_attribute(
    composer: Composer, base: Route, route: Route, attribute: Attribute, equality: bool
) -> Condition:
    whole = base.then(*route.steps)
    if (
        attribute.column
        and attribute.profile.null_share
        and not equality
        and composer.chance(0.7 if attribute.kind == "text" else 0.2)
    ):
        found = _by_presence(composer, whole, attribute)
    elif attribute.kind == "date":
        found = await _by_date(composer, whole, attribute)
    elif attribute.kind == "flag":
        found = _by_flag(composer, whole, attribute)
    elif attribute.kind == "number":
        found = await _by_number(composer, whole, attribute)
    elif attribute.kind == "year":
        found = await _by_year(composer, whole, attribute)
    elif attribute.kind == "list":
        found = _by_element(composer, whole, attribute)
    else:
        found = await _by_value(composer, whole, attribute, equality)
    return _through(composer, route, replace(found, about=found.about or attribute), of_attribute=True)


async def _by_value(composer: Composer, route: Route, attribute: Attribute, equality: bool) -> Condition:
    column, word = composer.graph.column(route, attribute.sql), composer.word(attribute.words)
    (value,), (other,) = await composer.value(route, attribute.sql), await composer.value(route, attribute.sql)
    said = composer.quote(_spoken(composer, str(value)), route, attribute.sql)
    sql, is_category = f"{column} = {composer.literal(value)}", attribute.kind == "category"
    if is_category and not equality and composer.chance(0.07):
        after = composer.say("{whose <a> is not|with <an> other than} <v>", a=word, an=with_article(word), v=said)
        return Condition(f"{column} <> {composer.literal(value)}", after, f"do not have {word} {said}")
    if is_category and not equality and other != value and composer.chance(0.1):
        sql = f"{column} IN ({composer.literal(value)}, {composer.literal(other)})"
        said += f" or {composer.quote(_spoken(composer, str(other)), route, attribute.sql)}"
    say = partial(composer.say, a=word, an=with_article(word), v=said, q=f"'{said}'" if said.isalnum() else said)
    after = say("{with <a> <v>|with the <a> <q>|whose <a> is <v>|with <an> of <v>}")
    found = Condition(sql, after, say("have {<a> <v>|the <a> <q>|<an> of <v>}"), value=said)
    if attribute.is_place and (" " not in attribute.words[0] or composer.chance(0.5)):
        others = sum(head(place.words[0]) == head(attribute.words[0]) for place in route.end.attributes) > 1
        return (
            found
            if (others and " " in attribute.words[0]) or composer.chance(0.1)
            else _in_place(composer, found, route.root)
        )
    if not is_category or not re.search(r"[^\W\d]{2}", said) or said.lower() in ("none", "other", "unknown"):
        return found
    if head(attribute.words[0]) in english.JOBS and route.end.is_person:
        return replace(found, predicate=say("{work as|have the <a>} <v>"), instead=said * (" or " not in said))
    if head(attribute.words[0]) in english.CONTAINERS:
        return replace(
            found,
            after=say("in {<v>|the <v> <a>}"),
            predicate=say("are in {<v>|the <v> <a>}"),
            before=said,
            stands_alone=True,
        )
    if " " in attribute.words[0] and head(attribute.words[0]) not in english.QUALITIES - {"size"}:
        return found
    predicate = f"are {said}" if " " not in said and composer.chance(0.6) else found.predicate
    return replace(found, predicate=predicate, before=said * (said.count(" ") < 3))


async def _by_number(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    column, word = composer.graph.column(route, attribute.sql), composer.word(attribute.words)
    sample = Select(route.end, [composer.graph.column(Route(route.end), attribute.sql)], limit=MOST_ROWS)
    number = composer.quote(await composer.threshold(sample), route, attribute.sql)
    operator = composer.choose([">", ">", ">", ">", "<", "<", ">=", "<=", "BETWEEN", "="])
    sql = f"{column} {operator} {number}"
    if operator == "=":
        number = composer.quote(str(composer.choose(attribute.profile.values)), route, attribute.sql)
        sql, compared = f"{column} = {number}", f"of {number}"
    elif operator == "BETWEEN":
        if float(upper := await composer.threshold(sample, 0.6, 0.98)) <= float(number):
            raise NoQuestion
        sql, compared = f"{sql} AND {upper}", f"between {number} and {composer.quote(upper, route, attribute.sql)}"
    elif attribute.scale and operator in "<>" and composer.chance(0.6):
        predicate = f"{attribute.scale.more if operator == '>' else attribute.scale.less} {number}"
        after = predicate.removeprefix("are ") if predicate.startswith("are ") else f"{_that(route.end)} {predicate}"
        return Condition(sql, after, predicate)
    else:
        compared = f"{composer.say(_COMPARISONS[operator])} {number}"
    noun = word if word.endswith("s") or composer.chance(0.3) else with_article(word)
    return Condition(sql, f"with {noun} {compared}", f"have {noun} {compared}")


async def _by_year(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    (year,) = await composer.value(route, attribute.sql)
    operator, preposition = composer.choose([("=", "in"), ("=", "in"), (">", "after"), ("<", "before")])
    sql = f"{composer.graph.column(route, attribute.sql)} {operator} {composer.literal(year)}"
    return _dated(composer, route, attribute, sql, f"{preposition} {composer.quote(str(year), route, attribute.sql)}")


async def _by_date(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    period = await times.period(composer, route, attribute)
    return _dated(composer, route, attribute, period.sql, period.said)


def _dated(composer: Composer, route: Route, attribute: Attribute, sql: str, when: str) -> Condition:
    verb = english.participle(attribute.words[0])
    if verb in english.INTRANSITIVE:
        return Condition(sql, f"{_that(route.end)} {verb} {when}", f"{verb} {when}", value=when, about="time")
    if verb:
        return Condition(sql, f"{verb} {when}", f"were {verb} {when}", value=when, about="time")
    noun = with_article(composer.word(attribute.words))
    return Condition(sql, f"with {noun} {when}", f"have {noun} {when}", value=when, about="time")


async def _by_period(composer: Composer, route: Route, attribute: Attribute, *kinds: str) -> Condition:
    period = await times.period(composer, route, attribute, *kinds)
    again = (
        partial(_by_period, composer, route, attribute, period.kind)
        if period.kind in ("year", "month", "quarter")
        else None
    )
    verb = english.participle(attribute.words[0]) if route.end is route.root else ""
    predicate = composer.say(
        "{were there|did we have|were <verb>|were <verb>}" if verb else "{were there|did we have}", verb=verb
    )
    return Condition(
        period.sql,
        period.said,
        f"{predicate} {period.said}",
        stands_alone=True,
        value=period.said,
        about="time",
        again=again,
    )


def _by_presence(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    column, word = composer.graph.column(route, attribute.sql), composer.word(attribute.words)
    say = partial(composer.say, a=word, an=word if word.endswith("s") else with_article(word))
    verb = english.participle(attribute.words[0]) if attribute.kind == "date" else ""
    if composer.chance(0.3):
        return Condition(f"{column} IS NOT NULL", say("with <an>"), say("have <an>{| on record}"))
    if verb in ("returned", "shipped", "delivered", "paid", "closed"):
        return Condition(f"{column} IS NULL", f"not yet {verb}", say("{have not been|were never} <verb>", verb=verb))
    return Condition(
        f"{column} IS NULL", say("{with no <a>|without <an>}"), say("{have no <a>|are missing <an>|don't have <an>}")
    )


def _by_flag(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    is_on, value = composer.choose(list(attribute.flag_values.items()))
    sql, word = f"{composer.graph.column(route, attribute.sql)} = {composer.literal(value)}", attribute.words[0]
    if not isinstance(value, int):  # the question does not spell it, and it is a stored text all the same
        composer.quote("", route, attribute.sql)
    if word.startswith("has "):
        return Condition(sql, f"{'with' if is_on else 'without'} {word[4:]}", f"have {'no ' * (not is_on)}{word[4:]}")
    is_adjective = bool(re.fullmatch(r"\w+(ed|ive|able|ent|ic|al)", word))
    predicate = f"are {'not ' * (not is_on)}{'' if is_adjective else 'marked as '}{word}"
    before = word if is_on else "inactive" if word == "active" else ""
    return Condition(sql, f"{_that(route.end)} {predicate}", predicate, before * is_adjective)


def _by_element(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    if composer.dialect not in _HAS_ELEMENT:
        raise NoQuestion
    element = composer.choose(attribute.profile.elements)
    sql = _HAS_ELEMENT[composer.dialect].format(composer.graph.column(route, attribute.sql), composer.literal(element))
    said = composer.quote(_spoken(composer, element), route, attribute.sql)
    having = composer.say("<v>{| among their <a>}", v=said, a=attribute.words[0])
    return Condition(sql, f"with {having}", f"have {having}")


async def _by_term(composer: Composer, route: Route, term: str, sql: str) -> Condition:
    sql, word = composer.graph.column(route, sql), term
    for noun in route.end.nouns:
        word = word.removesuffix(f" {plural(noun)}").removesuffix(f" {noun}")
    return Condition(sql, f"{_that(route.end)} are {word}", f"are {word}", word, about=term)


async def _by_spelling(composer: Composer, route: Route) -> Condition:
    entity = route.end
    sql = composer.choose(entity.label)
    word = entity.label_word if len(entity.label) == 1 else ("first name", "last name")[entity.label.index(sql)]
    column, text = composer.graph.column(route, sql), str((await composer.value(route, sql))[0])
    with suppress(NoQuestion):
        if len(entity.label) == 2 and composer.chance(0.7):
            having = f"the {word} {composer.quote(_spoken(composer, text), route, sql)}"
            return Condition(f"{column} = {composer.literal(text)}", f"with {having}", f"have {having}", about="name")
        if " " in text:
            part = composer.quote(composer.choose(re.findall(r"[^\W\d_]{4,}", text)), route, sql)
            having = composer.say("{<v>|'<v>'|the word <v>} in {their|the} <a>", v=part, a=word)
            return Condition(f"{column} LIKE '%{part}%'", f"with {having}", f"have {having}", about="name")
    if not text[0].isalpha():
        raise NoQuestion
    having = composer.say("a <a> {starting|beginning} with '<v>'", v=composer.quote(text[0], route, sql), a=word)
    return Condition(f"{column} LIKE '{text[0]}%'", f"with {having}", f"have {having}", about="name")


def _that(entity: Entity) -> str:
    return "who" if entity.is_person else "that"
