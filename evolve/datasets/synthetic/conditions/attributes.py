"""Conditions on the values of a column."""

import re
from dataclasses import replace
from functools import partial

from evolve.datasets.synthetic import english, times
from evolve.datasets.synthetic.composer import Composer, NoQuestion
from evolve.datasets.synthetic.conditions.phrases import (
    Condition,
    in_place,
    relative_pronoun,
    spoken,
    through,
)
from evolve.datasets.synthetic.english import head, plural, with_article
from evolve.datasets.synthetic.entities import Attribute
from evolve.datasets.synthetic.graph import Route, Select
from evolve.datasets.synthetic.reader import MOST_ROWS

_COMPARISONS = {
    ">": "{over|above|greater than|of more than|higher than}",
    "<": "{under|below|of less than|lower than}",
    ">=": "of at least",
    "<=": "of at most",
}


_HAS_ELEMENT = {"postgres": "{1} = ANY({0})", "duckdb": "LIST_CONTAINS({0}, {1})", "trino": "CONTAINS({0}, {1})"}


async def by_attribute(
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
        found = await by_value(composer, whole, attribute, equality)
    return through(composer, route, replace(found, about=found.about or attribute), of_attribute=True)


async def by_value(composer: Composer, route: Route, attribute: Attribute, equality: bool) -> Condition:
    column, word = composer.graph.column(route, attribute.sql), composer.word(attribute.words)
    (value,), (other,) = await composer.value(route, attribute.sql), await composer.value(route, attribute.sql)
    said = composer.quote(spoken(composer, str(value)), route, attribute.sql)
    sql, is_category = f"{column} = {composer.literal(value)}", attribute.kind == "category"
    if is_category and not equality and composer.chance(0.07):
        after = composer.say("{whose <a> is not|with <an> other than} <v>", a=word, an=with_article(word), v=said)
        return Condition(f"{column} <> {composer.literal(value)}", after, f"do not have {word} {said}")
    if is_category and not equality and other != value and composer.chance(0.1):
        sql = f"{column} IN ({composer.literal(value)}, {composer.literal(other)})"
        said += f" or {composer.quote(spoken(composer, str(other)), route, attribute.sql)}"
    say = partial(composer.say, a=word, an=with_article(word), v=said, q=f"'{said}'" if said.isalnum() else said)
    after = say("{with <a> <v>|with the <a> <q>|whose <a> is <v>|with <an> of <v>}")
    found = Condition(sql, after, say("have {<a> <v>|the <a> <q>|<an> of <v>}"), value=said)
    if attribute.is_place and (" " not in attribute.words[0] or composer.chance(0.5)):
        others = sum(head(place.words[0]) == head(attribute.words[0]) for place in route.end.attributes) > 1
        return (
            found
            if (others and " " in attribute.words[0]) or composer.chance(0.1)
            else in_place(composer, found, route.root)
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
        after = (
            predicate.removeprefix("are ")
            if predicate.startswith("are ")
            else f"{relative_pronoun(route.end)} {predicate}"
        )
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
        return Condition(
            sql, f"{relative_pronoun(route.end)} {verb} {when}", f"{verb} {when}", value=when, about="time"
        )
    if verb:
        return Condition(sql, f"{verb} {when}", f"were {verb} {when}", value=when, about="time")
    noun = with_article(composer.word(attribute.words))
    return Condition(sql, f"with {noun} {when}", f"have {noun} {when}", value=when, about="time")


async def by_period(composer: Composer, route: Route, attribute: Attribute, *kinds: str) -> Condition:
    period = await times.period(composer, route, attribute, *kinds)
    again = (
        partial(by_period, composer, route, attribute, period.kind)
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
    return Condition(sql, f"{relative_pronoun(route.end)} {predicate}", predicate, before * is_adjective)


def _by_element(composer: Composer, route: Route, attribute: Attribute) -> Condition:
    if composer.dialect not in _HAS_ELEMENT:
        raise NoQuestion
    element = composer.choose(attribute.profile.elements)
    sql = _HAS_ELEMENT[composer.dialect].format(composer.graph.column(route, attribute.sql), composer.literal(element))
    said = composer.quote(spoken(composer, element), route, attribute.sql)
    having = composer.say("<v>{| among their <a>}", v=said, a=attribute.words[0])
    return Condition(sql, f"with {having}", f"have {having}")


async def by_term(composer: Composer, route: Route, term: str, sql: str) -> Condition:
    sql, word = composer.graph.column(route, sql), term
    for noun in route.end.nouns:
        word = word.removesuffix(f" {plural(noun)}").removesuffix(f" {noun}")
    return Condition(sql, f"{relative_pronoun(route.end)} are {word}", f"are {word}", word, about=term)
