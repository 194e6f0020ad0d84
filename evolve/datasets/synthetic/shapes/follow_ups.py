"""A question that makes sense only after the one before it."""

from dataclasses import replace

from evolve.datasets.synthetic import conditions
from evolve.datasets.synthetic.composer import Candidate, Composer, NoQuestion
from evolve.datasets.synthetic.conditions.phrases import Condition, rows_phrase
from evolve.datasets.synthetic.fields import SHOW, fields, naming
from evolve.datasets.synthetic.graph import Route
from evolve.datasets.synthetic.measures import Measure, dimension, measure
from evolve.datasets.synthetic.shapes.totals import beside, grouped_question, total_question


async def follow_up(composer: Composer) -> Candidate:
    return await composer.choose([_after_total, _after_total, _after_groups, _after_list])(composer)


async def _narrower(composer: Composer, what: Measure, avoid: list[object]) -> tuple[str, Condition]:
    added = await conditions.one(composer, Route(what.root), [*what.avoided, *avoid])
    those = rows_phrase(composer, composer.plural(what.root.nouns), [added])
    return composer.say("{Only|Just|Now only|Same, but only|Limit that to} <those>.", those=those), added


async def _after_total(composer: Composer) -> Candidate:
    what = measure(composer)
    [condition] = await beside(composer, what, [0, 1])
    earlier = Candidate(total_question(composer, what, [condition]), what.select([condition]))
    match composer.choose(["other", "other", "narrower", "by", "which"]):
        case "other":
            if not (condition.value and condition.again and (other := await condition.again()).value):
                raise NoQuestion
            question, select = (
                composer.say("{And|What about|How about|Same for} <v>?", v=other.value),
                what.select([other]),
            )
        case "narrower":
            question, added = await _narrower(composer, what, [condition.about, condition.via])
            select = what.select([condition, added])
        case "by":
            by = dimension(composer, what.root, [*what.avoided, condition.about, condition.via], few=True)
            question = composer.say("{Break that down by <d>.|And {by|per} <d>?|Split it by <d>.}", d=by.noun)
            select = what.select([condition], by)
        case _:
            if what.words or not what.root.label:
                raise NoQuestion
            question = composer.say(
                f"{{List them.|{'Who' if what.root.is_person else 'Which ones'} are they?|Show me those.}}"
            )
            select = replace(what.select([condition]), outputs=naming(composer, what.root))
    return Candidate(question, select, earlier=earlier)


async def _after_groups(composer: Composer) -> Candidate:
    what = measure(composer)
    by = dimension(composer, what.root, what.avoided)
    select = what.select([], by)
    earlier = Candidate(grouped_question(composer, what, [], by.noun), select)
    match composer.choose(["top", "instead", "narrower"]):
        case "top":
            limit, number = composer.limit()
            question = composer.say("{Just|Only|Show only|Keep} the top <n>.", n=number)
            select = replace(select, order=what.sql, descending=True, limit=limit)
        case "instead":
            other = dimension(composer, what.root, [*what.avoided, by.about], few=True)
            question, select = (
                composer.say("{By <d> instead.|Now by <d>.|What about by <d>?}", d=other.noun),
                what.select([], other),
            )
        case _:
            question, added = await _narrower(composer, what, [by.about])
            select = what.select([added], by)
    return Candidate(question, select, earlier=earlier)


async def _after_list(composer: Composer) -> Candidate:
    what = Measure(composer.entity(lambda entity: bool(entity.label)), "COUNT(*)", "")
    [condition], label = await beside(composer, what, [0, 1]), naming(composer, what.root)
    select = replace(what.select([condition]), outputs=label)
    rows = rows_phrase(composer, composer.plural(what.root.nouns), [condition])
    earlier = Candidate(composer.say(f"{SHOW} the <rows>.", rows=rows), select)
    match composer.choose(["count", "more", "more", "narrower"]):
        case "count":
            question, select = composer.say("How many {is that|are there}?"), what.select([condition])
        case "more":
            [field] = fields(composer, Route(what.root), 1, [condition.about])
            question = composer.say("{Add their <f>.|{Also show|Include} the <f>.|With their <f> too.}", f=field.noun)
            select = replace(select, outputs=[*label, *field.outputs])
        case _:
            question, added = await _narrower(composer, what, [condition.about, condition.via])
            select = replace(what.select([condition, added]), outputs=label)
    return Candidate(question, select, earlier=earlier)
