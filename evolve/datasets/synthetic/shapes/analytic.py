"""Shares, ranks within groups, running totals and comparisons: what takes a CASE, a window or a CTE.

A subquery serves wherever it can, since a harness that starts each reply with SELECT cannot learn a CTE.
"""

from dataclasses import replace
from functools import partial

from evolve.datasets.synthetic import conditions
from evolve.datasets.synthetic.composer import Candidate, Composer, NoQuestion
from evolve.datasets.synthetic.conditions.phrases import Condition, clause, follows_any_subject, rows_phrase
from evolve.datasets.synthetic.english import plural
from evolve.datasets.synthetic.graph import Route, Select
from evolve.datasets.synthetic.measures import Measure, dimension, measure, measure_phrase, superlative
from evolve.datasets.synthetic.reader import MOST_ROWS
from evolve.datasets.synthetic.shapes.totals import ASK, beside, dated_entity, in_time


def _only(what: Measure, condition: Condition) -> str:
    """An additive measure, of the rows that meet a condition."""
    summed = what.sql.partition("(")[2][:-1] if what.sql.startswith("SUM") else "1"
    if summed == "1" and what.sql != "COUNT(*)":
        raise NoQuestion
    return f"SUM(CASE WHEN {condition.sql} THEN {summed} ELSE 0 END)"


def _numbered(outputs: list[str]) -> tuple[list[str], list[str]]:
    """An inner query's outputs under the only aliases that a harness's grammar admits, and those aliases."""
    names = [f"C{number}" for number in range(1, len(outputs) + 1)]
    return [f"{sql} AS {name}" for sql, name in zip(outputs, names, strict=True)], names


async def percentage(composer: Composer) -> Candidate:
    what = measure(composer, additive=True, counts=2)
    found = await beside(composer, what, [0, 0.7, 0.3])
    noun = composer.plural(what.root.nouns)
    *base, part = found
    if what.words:
        whole, rows = measure_phrase(composer, what, base), rows_phrase(composer, noun, [part])
        question = composer.say("What {percentage|percent} of the <m> {comes from|is from} <rows>?", m=whole, rows=rows)
    else:
        predicate = clause(composer, noun, [part])[1]
        if not follows_any_subject(predicate):
            predicate = f"are {part.after}"
        wording = "{What {percentage|percent} of <rows> <p>?|Of {all |the |}<rows>, what percentage <p>?}"
        question = composer.say(wording, rows=rows_phrase(composer, noun, base), p=predicate)
    select = replace(what.select(base), outputs=[f"100.0 * {_only(what, part)} / {what.sql}"])
    counts = (replace(select, outputs=[sql]) for sql in ("COUNT(*)", f"COUNT(CASE WHEN {part.sql} THEN 1 ELSE 0 END)"))
    before, after = [await composer.reader.remembered(composer.graph.sql(count)) for count in counts]
    if before != after:  # the part's joins would change the whole
        raise NoQuestion
    return Candidate(question, select)


async def share_by_group(composer: Composer) -> Candidate:
    what = measure(composer, additive=True)
    by = dimension(composer, what.root, what.avoided, few=True)
    found = await beside(composer, what, [0.7, 0.3], by)
    whole = (
        measure_phrase(composer, what, found)
        if what.words
        else rows_phrase(composer, composer.plural(what.root.nouns), found)
    )
    wording = (
        "{What percentage of <m> does each <d> account for?|{Show|Give me} each <d>'s share of <m>, in percent."
        "|Percentage of <m> by <d>}"
    )
    select = replace(what.select(found, by), outputs=[*by.outputs, f"100.0 * {what.sql} / SUM({what.sql}) OVER ()"])
    return Candidate(composer.say(wording, m=whole, d=by.noun), select)


async def top_within_groups(composer: Composer) -> Candidate:
    graph, rank = composer.graph, composer.choose([1, 1, 2, 3])
    number = str(rank) * (rank > 1)
    if composer.chance(0.4):
        entity = composer.entity(lambda entity: bool(entity.label and entity.of_kind("number")))
        attribute, outer = composer.choose(entity.of_kind("number")), dimension(composer, entity, few=True)
        ranked, items = graph.column(Route(entity), attribute.sql), graph.label(Route(entity))
        select = Select(entity, [], [f"{ranked} IS NOT NULL"] * bool(attribute.profile.null_share))
        noun, best = composer.word(entity.nouns), f"the highest {composer.word(attribute.words)}"
    else:
        what = measure(composer, additive=True)
        outer = dimension(composer, what.root, what.avoided, few=True)
        passed = (
            [step.far for step in outer.route.steps if step.far.is_lookup or step.far.is_place] if outer.route else []
        )
        inner = dimension(composer, what.root, [*what.avoided, outer.about, *passed], entities=5)
        if inner.route is None or outer.is_person or inner.route.end.rows <= getattr(outer.about, "rows", 0):
            raise NoQuestion
        ranked, items = what.sql, list(inner.outputs)
        select = replace(what.select([]), group=[*outer.group, *inner.group])
        noun, best = inner.noun, superlative(composer, what, [], True)
    window = f"RANK() OVER (PARTITION BY {', '.join(outer.group)} ORDER BY {ranked} DESC)"
    outputs, (*shown, place) = _numbered([*outer.outputs, *items, window])
    around = f"SELECT {', '.join(shown)} FROM (", f") AS T1 WHERE {place} {'<=' if number else '='} {rank}"
    inner_sql, groups = graph.sql(replace(select, outputs=outputs)), ", ".join(shown[: len(outer.outputs)])
    if await composer.reader.rows(
        f"SELECT 1 FROM ({inner_sql}{around[1]} GROUP BY {groups} HAVING COUNT(*) > {rank} LIMIT 1"
    ):
        raise NoQuestion  # a tie would give more rows than were asked for
    wording = (
        "{{For|In} each <g>, which <n> <d> <has> <best>?"
        "|{Show|List|Find} the <n> <d> with <best> {in each|for each|per} <g>.}"
    )
    question = composer.say(
        wording, g=outer.noun, n=number, d=plural(noun) if number else noun, best=best, has="have" if number else "has"
    )
    return Candidate(question, replace(select, outputs=outputs), around)


async def over_time(composer: Composer) -> Candidate:
    what = measure(composer, dated_entity(composer, 0), additive=True)
    by, found = await in_time(composer, what, ["month", "month", "month", "year", "day"])
    say, order = (
        partial(composer.say, m=measure_phrase(composer, what, found), d=by.noun, unit=by.noun.split()[0]),
        by.outputs[0],
    )
    if composer.chance(0.6):
        question = say("{Show the |Give me the |What is the |}{cumulative <m>|running total of the <m>} {by|per} <d>")
        figure = f"SUM({what.sql}) OVER (ORDER BY {order})"
    else:
        question = say(
            "{How did the <m> change from <unit> to <unit>?"
            "|{Show the c|C}hange in <m> from the previous <unit>, by <d>}"
        )
        figure = f"{what.sql} - LAG({what.sql}) OVER (ORDER BY {order})"
    return Candidate(question, replace(what.select(found, by), outputs=[order, figure], order=order))


async def average_of_groups(composer: Composer) -> Candidate:
    what = measure(composer, additive=True, counts=2)
    if composer.chance(0.25):
        by, found = await in_time(composer, what, ["month", "day"])
    else:
        by = dimension(composer, what.root, what.avoided, entities=10)
        found = await beside(composer, what, [0.75, 0.25], by)
    select, phrase = what.select(found, by), measure_phrase(composer, what, found)
    if by.route and len(await composer.reader.remembered(composer.graph.sql(select))) < by.route.end.rows:
        raise NoQuestion  # those with nothing would be missing from the average
    if by.about != "time" and composer.chance(0.35):
        outputs, (*shown, total) = _numbered([*by.outputs, what.sql])
        question = composer.say(
            "Which <d> have {an above-average|a higher than average} <m>?", d=plural(by.noun), m=phrase
        )
        after = f") SELECT {', '.join(shown)} FROM T9 WHERE {total} > (SELECT AVG({total}) FROM T9)"
        return Candidate(question, replace(select, outputs=outputs), ("WITH T9 AS (", after))
    question = composer.say(
        f"{{{ASK} the average <m> per <d>|On average, what is the <m> per <d>?}}",
        m=phrase.removeprefix("total "),
        d=by.noun,
    )
    if what.attribute:  # "the average cost per member" is also each member's average
        question = composer.say("On average, what is one <d>'s <m>?", m=phrase, d=by.noun)
    group = composer.graph.key(by.route) if by.route and not by.route.steps[-1].is_optional else by.group
    select = replace(select, outputs=[f"{what.sql} AS C1"], group=group)
    return Candidate(question, select, ("SELECT AVG(C1) FROM (", ") AS T1"))


async def comparison(composer: Composer) -> Candidate:
    what = measure(composer, additive=True)
    first = await conditions.one(composer, Route(what.root), what.avoided, equality=composer.chance(0.6))
    if not first.value or not first.again or (second := await first.again()).sql == first.sql or not second.value:
        raise NoQuestion
    noun = composer.plural(what.root.nouns)
    one, other = (
        measure_phrase(composer, what, [side]) if what.words else rows_phrase(composer, noun, [side])
        for side in (first, second)
    )
    say, sides = partial(composer.say, a=one, b=other), [_only(what, first), _only(what, second)]
    if composer.chance(0.5):
        wording = (
            "What is the <a> minus the <b>?|How much higher is the <a> than the <b>?"
            if what.words
            else "How many more <a> are there than <b>?"
        )
        return Candidate(say(f"{{{wording}}}"), replace(what.select([]), outputs=[" - ".join(sides)]))
    wording = (
        "Compare the <a> with the <b>.|<a> {vs|versus} <b>"
        if what.words
        else "How many <a> are there, and how many <b>?|Number of <a> {vs|versus} <b>"
    )
    return Candidate(say(f"{{{wording}}}"), replace(what.select([]), outputs=sides))


async def bands(composer: Composer) -> Candidate:
    entity = composer.entity(lambda entity: bool(entity.of_kind("number")))
    attribute = composer.choose(entity.of_kind("number"), lambda attribute: not attribute.profile.null_share)
    column = composer.graph.column(Route(entity), attribute.sql)
    number = composer.quote(
        await composer.threshold(Select(entity, [column], limit=MOST_ROWS)), Route(entity), attribute.sql
    )
    high, low = composer.choose([("high", "low"), ("large", "small"), ("top", "regular")])
    band = f"CASE WHEN {column} > {number} THEN '{high}' ELSE '{low}' END"
    wording = (
        "{Label|Classify} <rows> as <high> if their <a> is {over"
        "|above} <n> and <low> otherwise, and count each {group|kind}."
    )
    question = composer.say(
        wording, rows=composer.plural(entity.nouns), a=composer.word(attribute.words), n=number, high=high, low=low
    )
    return Candidate(question, Select(entity, [band, "COUNT(*)"], group=[band]))
