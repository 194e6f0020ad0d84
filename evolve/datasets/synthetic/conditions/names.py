"""Conditions on what a row is called."""

import re
from contextlib import suppress
from dataclasses import replace
from functools import partial

from evolve.datasets.synthetic import english
from evolve.datasets.synthetic.composer import Composer, NoQuestion
from evolve.datasets.synthetic.conditions.phrases import (
    Condition,
    in_place,
    of_lookup,
    preposition_for,
    spoken,
    through,
)
from evolve.datasets.synthetic.english import head
from evolve.datasets.synthetic.graph import Route


async def named_row(composer: Composer, route: Route, by_id: bool = False) -> tuple[str, str]:
    """The condition that picks one row of the route's end, and what a question calls that row."""
    graph, noun = composer.graph, composer.word(route.nouns)
    if not by_id and (named := graph.named(route)):
        columns, values = named.end.label, await composer.value(named, *named.end.label)
        sql = " AND ".join(
            f"{column} = {composer.literal(value)}" for column, value in zip(graph.label(route), values, strict=True)
        )
        return sql, composer.quote(spoken(composer, " ".join(map(str, values))), named, *columns)
    if len(route.end.key) != 1 or not isinstance(number := (await composer.value(route, *route.end.key))[0], int):
        raise NoQuestion
    said = composer.quote(str(number), route, *route.end.key)
    return f"{graph.key(route)[0]} = {number}", composer.say(
        "<noun> {|||#|id |number }<number>", noun=noun, number=said
    )


async def by_name(composer: Composer, base: Route, route: Route) -> Condition:
    step, entity = route.steps[-1], route.end
    sql, value = await named_row(composer, base.then(*route.steps))
    noun, is_named = composer.word(step.nouns), bool(composer.graph.named(route))
    say = partial(composer.say, v=value, noun=noun, p=preposition_for(composer, step, route.parent.end))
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
        found = in_place(composer, found, route.parent.end if len(route.steps) == 1 else route.root)
    elif entity.is_lookup:
        is_thing = head(step.nouns[0]) not in english.QUALITIES | english.CONTAINERS
        after, predicate = of_lookup(step.nouns[0], route.root)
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
    return through(composer, route, found, of_attribute=False)


async def by_spelling(composer: Composer, route: Route) -> Condition:
    entity = route.end
    sql = composer.choose(entity.label)
    word = entity.label_word if len(entity.label) == 1 else ("first name", "last name")[entity.label.index(sql)]
    column, text = composer.graph.column(route, sql), str((await composer.value(route, sql))[0])
    with suppress(NoQuestion):
        if len(entity.label) == 2 and composer.chance(0.7):
            having = f"the {word} {composer.quote(spoken(composer, text), route, sql)}"
            return Condition(f"{column} = {composer.literal(text)}", f"with {having}", f"have {having}", about="name")
        if " " in text:
            part = composer.quote(composer.choose(re.findall(r"[^\W\d_]{4,}", text)), route, sql)
            having = composer.say("{<v>|'<v>'|the word <v>} in {their|the} <a>", v=part, a=word)
            return Condition(f"{column} LIKE '%{part}%'", f"with {having}", f"have {having}", about="name")
    if not text[0].isalpha():
        raise NoQuestion
    having = composer.say("a <a> {starting|beginning} with '<v>'", v=composer.quote(text[0], route, sql), a=word)
    return Condition(f"{column} LIKE '{text[0]}%'", f"with {having}", f"have {having}", about="name")
