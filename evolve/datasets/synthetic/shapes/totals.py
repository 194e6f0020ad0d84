"""Counts and totals: of all rows, by group and by period."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from evolve.datasets.synthetic import conditions, english, times
from evolve.datasets.synthetic.composer import Candidate, Composer
from evolve.datasets.synthetic.conditions.phrases import Condition, clause, follows_any_subject, rows_phrase
from evolve.datasets.synthetic.english import plural
from evolve.datasets.synthetic.entities import Entity
from evolve.datasets.synthetic.graph import Route
from evolve.datasets.synthetic.measures import (
    Dimension,
    Measure,
    dimension,
    measure,
    measure_phrase,
    superlative,
    time_dimension,
)

ASK = "{What is|What is|What's|Show|Show me|Give me|Tell me|Calculate|Find}"
_EVERY = {"day": "daily", "week": "weekly", "month": "monthly", "quarter": "quarterly", "year": "{yearly|annual}"}
_WITHIN = {
    "day": ("month",),
    "week": ("quarter", "month"),
    "month": ("year",),
    "quarter": ("year",),
    "year": ("since",),
}


def dated_entity(composer: Composer, others: float = 0.4) -> Entity:
    """`others` is the weight of one whose dates are no event's, as an employee's are not."""
    return composer.entity(
        lambda entity: 1 if times.event_date(composer, entity) else others * bool(entity.of_kind("date"))
    )


async def beside(composer: Composer, what: Measure, shares: Sequence[float], *by: Dimension) -> list[Condition]:
    """Conditions that leave alone what is measured, and what it is grouped by."""
    avoid = [*what.avoided, *(taken for group in by for taken in (group.about, group.owner))]
    for route in (group.route for group in by if group.route):
        avoid += [step.far for step in route.steps] + [other.end for other in composer.graph.routes(route.end)]
    return await conditions.some(composer, Route(what.root), shares, avoid)


def total_question(composer: Composer, what: Measure, found: Sequence[Condition]) -> str:
    noun = composer.plural(what.root.nouns)
    if not what.words:
        subject, predicate = clause(composer, noun, found)
        if predicate and composer.chance(0.6):
            if subject != noun and follows_any_subject(predicate) and composer.chance(0.35):
                return composer.say("{Among|Of} {the |}<rows>, how many {of them |}<p>?", rows=subject, p=predicate)
            is_everybody = subject == noun and predicate.startswith("work") and composer.chance(0.5)
            return f"How many {'people' if is_everybody else subject} {predicate}?"
        be = (
            "{were there|did we have}"
            if any(condition.about == "time" and condition.stands_alone for condition in found)
            else "{are there|are there|do we have}"
        )
        wording = (
            f"{{How many <rows> {be}?|How many <rows> {be}?|How many <rows>?|Count {{the |all |}}<rows>."
            f"|{{Number|Count}} of <rows>|{ASK} the {{total |}}number of <rows>}}"
        )
        return composer.say(wording, rows=rows_phrase(composer, noun, found))
    if what.words.endswith(" sold") and all(condition.stands_alone for condition in found) and composer.chance(0.6):
        rows = rows_phrase(composer, "units", [condition for condition in found if condition.about != "time"])
        when = " ".join(condition.after for condition in found if condition.about == "time")
        return composer.say("How many <rows> {did we sell|were sold} <when>?", rows=rows, when=when)
    if what.is_takings and all(condition.stands_alone for condition in found) and composer.chance(0.4):
        buyer = next(
            (c for c in found if c.party and english.head(c.party[0].nouns[0]) in ("customer", "client")), None
        )
        rest = " ".join(condition.after for condition in found if condition is not buyer)
        wording = (
            "How much did <who> {spend|pay} <rest>"
            if buyer
            else "How much {did we {make|earn|take in}|revenue did we get} <rest>"
        )
        return composer.say(wording, who=buyer and buyer.party and buyer.party[1], rest=rest) + "?"
    return composer.say(
        f"{{{ASK} the <m>|{ASK} the <m>|What is the <m>?|<m>}}", m=measure_phrase(composer, what, found)
    )


def grouped_question(composer: Composer, what: Measure, found: Sequence[Condition], by: str) -> str:
    if not what.words and composer.chance(0.55):
        wording = (
            "{How many <rows> {are there |}{per|for each|in each|by} <d>?|{Count|Break down} {the |}<rows> by <d>."
            "|<rows> per <d>}"
        )
        if by.split()[0] not in _EVERY and " and " not in by and composer.chance(0.3):
            wording = "How many <rows> does each <d> have?"
        return composer.say(wording, rows=rows_phrase(composer, composer.plural(what.root.nouns), found), d=by)
    wording = (
        f"{{{ASK} the <m> {{by|per|for each}} <d>|<m> {{by|by|per}} <d>|For each <d>, {{what is|show|give}} the <m>"
        f"|Break down the <m> by <d>.}}"
    )
    return composer.say(wording, m=measure_phrase(composer, what, found), d=by)


async def count(composer: Composer) -> Candidate:
    what = Measure(composer.entity(), "COUNT(*)", "")
    found = await beside(composer, what, [0.05, 0.5, 0.38, 0.07])
    return Candidate(total_question(composer, what, found), what.select(found))


async def total(composer: Composer) -> Candidate:
    what = measure(composer, counts=0, extremes=0.5)
    found = await beside(composer, what, [0.1, 0.55, 0.35])
    if what.attribute and what.sql.startswith(("MIN", "MAX")) and composer.chance(0.3):
        both = replace(
            what, words=composer.say("{lowest and highest|minimum and maximum} <a>", a=what.attribute.words[0])
        )
        select = replace(what.select(found), outputs=[f"MIN{what.sql[3:]}", f"MAX{what.sql[3:]}"])
        return Candidate(total_question(composer, both, found), select)
    return Candidate(total_question(composer, what, found), what.select(found))


async def by_group(composer: Composer) -> Candidate:
    what = measure(composer)
    by = dimension(composer, what.root, what.avoided, few=True)
    found = await beside(composer, what, [0.55, 0.42, 0.03], by)
    if composer.chance(0.08):
        second = dimension(
            composer, what.root, [*what.avoided, by.about, *(condition.about for condition in found)], few=True
        )
        by = Dimension([*by.outputs, *second.outputs], [*by.group, *second.group], f"{by.noun} and {second.noun}", None)
    select = what.select(found, by)
    if what.words and not what.where and composer.chance(0.12):
        rows = rows_phrase(composer, composer.plural(what.root.nouns), found)
        question = composer.say(
            "For each <d>, {show|give|list} the number of <rows> and their <m>.", d=by.noun, rows=rows, m=what.words
        )
        return Candidate(question, replace(select, outputs=[*by.outputs, "COUNT(*)", what.sql]))
    question = grouped_question(composer, what, found, by.noun)
    if composer.chance(0.15):
        question = question.rstrip(".?") + composer.say(
            ", {highest first|from highest to lowest|in descending order|largest first}"
        )
        select = replace(select, order=what.sql, descending=True)
    return Candidate(question, select)


async def top_groups(composer: Composer) -> Candidate:
    what = measure(composer, extremes=0, counts=1.3)
    by = dimension(composer, what.root, what.avoided, entities=2)
    found = await beside(composer, what, [0.6, 0.4], by)
    own = (
        await conditions.some(composer, by.route, [0.8, 0.2], ["time"])
        if by.route and not by.route.to_many and not found
        else []
    )
    most = composer.chance(0.85)
    limit, number = composer.limit() if composer.chance(0.5) else (1, "")
    groups = rows_phrase(composer, plural(by.noun) if number else by.noun, own)
    say = partial(
        composer.say,
        n=number,
        d=groups,
        best=superlative(composer, what, found, most),
        m=measure_phrase(composer, what, found),
    )
    has = "had" if any(condition.about == "time" for condition in found) else "have" if number else "has"
    wordings = [f"{{Which|Which|What}} <n> <d> {has} <best>?"] * 3 + [
        "{Show|Find|Name|Give me} the <n> <d> with <best>.",
        "<n> <d> with <best>",
    ]
    if number and most:
        wordings += ["{Top|Top|What are the top|Show the top|List our top} <n> <d> by <m>"] * 3
    if most and all(condition.stands_alone for condition in found):
        wordings += _everyday_rankings(what, by, bool(number)) * 4
    when = " ".join(condition.after for condition in found)
    question = say(
        composer.choose(wordings),
        when=when,
        done=(what.root.action or ("", ""))[1],
        rows=composer.plural(what.root.nouns),
    )
    select = replace(what.select([*own, *found], by), order=what.sql, descending=most, limit=limit)
    if composer.chance(0.25):
        asked = "? {Include|Also show} the {number|figure}." if what.words else "{, and how many?|? Include the count.}"
        ending = composer.say(asked)
        is_asked = question.startswith(("Wh", "wh"))
        return Candidate(question.rstrip(".? ") + (ending if is_asked else ending.replace("? ", ". ")), select)
    return Candidate(question, replace(select, outputs=by.outputs))


def _everyday_rankings(what: Measure, by: Dimension, several: bool) -> list[str]:
    be, is_buyer = "are" if several else "is", by.is_person and english.STAFF.isdisjoint(by.noun.split())
    is_item = by.route is not None and by.route.leads_to_goods
    if what.is_takings and is_buyer:
        return [
            "Which <n> <d> {spent|paid} the most <when>?",
            f"Who {be} our <n> {{best|biggest|top-spending}} <d> <when>?",
        ]
    if what.is_takings:
        return ["Which <n> <d> {brought in|made|earned|generated} the most {money|revenue} <when>?"]
    if "sold" in what.words and is_item:
        return [f"What {be} the <n> best-selling <d> <when>?"]
    if not what.words and what.root.action and is_item:
        return [
            f"What {be} the <n> most {{popular|<done>}} <d> <when>?",
            f"Which <n> <d> {be} <done> most often <when>?",
        ]
    if not what.words and not by.is_person and (by.route is None or by.route.end.is_lookup):
        return [f"What {be} the <n> most {{common|frequent}} <d> {{of|among}} <rows> <when>?"]
    return []


async def in_time(composer: Composer, what: Measure, units: Sequence[str]) -> tuple[Dimension, list[Condition]]:
    """A bucket of time, and conditions that keep the buckets few."""
    by, route, date = time_dimension(composer, what.root, units)
    found = await beside(composer, what, [0.65, 0.35], by)
    unit = by.noun.split()[0]
    if unit == by.noun and composer.chance({"day": 1, "week": 1, "year": 0.1}.get(unit, 0.55)):
        period = await times.period(composer, route, date, *_WITHIN[unit])
        found.append(Condition(period.sql, period.said, stands_alone=True, about="time"))
    return by, found


async def by_period(composer: Composer) -> Candidate:
    what = measure(composer, dated_entity(composer), extremes=0)
    by, found = await in_time(composer, what, ["month"] * 6 + ["year"] * 4 + ["quarter", "quarter", "day", "week"])
    select = what.select(found, by)
    if composer.chance(0.25):
        question = composer.say(
            "{Which|What} <d> {had|saw} <best>?", d=by.noun, best=superlative(composer, what, found, True)
        )
        return Candidate(question, replace(select, outputs=by.outputs, order=what.sql, descending=True, limit=1))
    verb = english.participle(by.noun)
    if verb and not what.words:
        rows, be = (
            rows_phrase(composer, composer.plural(what.root.nouns), found),
            "" if verb in english.INTRANSITIVE else "were",
        )
        wording = "{How many <rows> <be> <verb> {each|per|in each} year?|Number of <rows> <verb> {by|per} year}"
        question = composer.say(wording, rows=rows, be=be, verb=verb)
    elif by.noun in _EVERY and composer.chance(0.3):
        question = composer.say(
            f"{{Show |Show the |Give me the |}}{_EVERY[by.noun]} <m>", m=measure_phrase(composer, what, found)
        )
    elif composer.chance(0.12):
        second = dimension(composer, what.root, [*what.avoided, *(condition.about for condition in found)], few=True)
        both = Dimension(
            [*by.outputs, *second.outputs], [*by.group, *second.group], f"{by.noun} and {second.noun}", None
        )
        return Candidate(grouped_question(composer, what, found, both.noun), what.select(found, both))
    else:
        question = grouped_question(composer, what, found, by.noun)
    return Candidate(question, replace(select, order=by.outputs[0]))


async def having(composer: Composer) -> Candidate:
    what = measure(composer, extremes=0, counts=2)
    by = dimension(composer, what.root, what.avoided, entities=5)
    found = await beside(composer, what, [0.7, 0.3], by)
    select = what.select(found, by)
    operator, compared = composer.choose(
        [(">", "{more than|over}")] * 3
        + [(">=", "at least")] * 2
        + [("<", "{less than|under}")] * (not what.is_additive)
    )
    number = await composer.threshold(
        replace(select, outputs=[what.sql]), *((0.1, 0.4) if operator == "<" else (0.5, 0.97))
    )
    composer.quote(number, Route(what.root), *([what.attribute.sql] if what.attribute else []))
    say = partial(composer.say, d=plural(by.noun), over=f"{composer.say(compared)} {number}")
    if what.words:
        amount = say("<m> of <over>", m=english.with_article(measure_phrase(composer, what, found)))
    else:
        noun = composer.word(what.root.nouns)
        amount = say("<over> <rows>", rows=rows_phrase(composer, noun if number == "1" else plural(noun), found))
    select = replace(select, having=f"{what.sql} {operator} {number}")
    if by.route and composer.chance(0.25):
        counted = replace(select, outputs=by.group[:1])
        return Candidate(
            say("How many <d> have <amount>?", amount=amount), counted, ("SELECT COUNT(*) FROM (", ") AS T1")
        )
    question = say(
        (
            "{Which <d> have <amount>?|Which <d> have <amount>?|{List|Show|Find} {the |}<d> with <amount>."
            "|<d> with <amount>}"
        ),
        amount=amount,
    )
    return Candidate(question, replace(select, outputs=by.outputs))
