"""Questions about what has related rows, or has none."""

from functools import partial

from evolve.datasets.synthetic import conditions, english
from evolve.datasets.synthetic.composer import Candidate, Composer, NoQuestion
from evolve.datasets.synthetic.conditions.phrases import Condition, relative_pronoun, rows_phrase
from evolve.datasets.synthetic.english import head
from evolve.datasets.synthetic.entities import Entity
from evolve.datasets.synthetic.fields import SHOW, fields, naming
from evolve.datasets.synthetic.graph import Route, Select


def _to_parent(composer: Composer, *, links: bool) -> Route:
    """From rows such as rentals to something with a name that they are of."""
    graph = composer.graph
    root = composer.choose(graph.links) if links else composer.entity(lambda entity: 0.4 if entity.label else 1)
    routes = [
        (route, weight * (0.15 if route.end.is_lookup or route.end.is_place else 1))
        for route, weight in composer.reach(root)[1:]
        if graph.named(route) and graph.is_usual(route) and route.end is not root and not route.to_many
        if not any((step.roles and route.steps[1:]) or step.extends for step in route.steps)
        and not (route.steps[1:] and (links or route.end.is_place))
    ]
    return composer.choose(routes, lambda option: option[1])[0]


def _is_buyer(entity: Entity) -> bool:
    return entity.is_person and not entity.is_staff


def _is_bought(route: Route) -> bool:
    return route.leads_to_goods and not route.end.is_lookup


async def related(composer: Composer) -> Candidate:
    """What has at least one row of some kind: the customers who rented a film."""
    route = _to_parent(composer, links=False)
    root, graph = route.root, composer.graph
    beyond = [other.end for other in graph.routes(root) if other.steps[: len(route.steps)] == route.steps]
    condition = await conditions.one(composer, Route(root), beyond)
    have = composer.say("{have|had}") if root.event_date else "have"
    found = [
        condition,
        *await conditions.some(composer, Route(root), [0.8, 0.2], [*beyond, condition.about, condition.via]),
    ]
    predicate = f"{have} {rows_phrase(composer, composer.plural(root.nouns), found)}"
    if not found[1:]:
        predicate = _with_verb(composer, route, condition) or predicate
    own = await conditions.some(composer, route, [0.7, 0.3], ["time", *(other.about for other in found)])
    say = partial(composer.say, rows=rows_phrase(composer, composer.plural(route.nouns), own), predicate=predicate)
    where = [condition.sql for condition in (*own, *found)]
    if composer.chance(0.3) and len(key := graph.key(route)) == 1:
        wording = "{Among|Of} the <rows>, how many" if own else "How many {||different |distinct }<rows>"
        return Candidate(say(f"{wording} <predicate>?"), Select(root, [f"COUNT(DISTINCT {key[0]})"], where))
    if not (own or predicate.startswith("did")) and composer.chance(0.6):
        [field] = fields(composer, route, 1, [])  # beside the whole name, or DISTINCT would merge namesakes
        question = say(
            f"{SHOW} the <name> and <f> of <rows> <that> <predicate>.",
            name=route.end.label_word,
            f=field.noun,
            that=relative_pronoun(route.end),
        )
        return Candidate(question, Select(root, [*graph.label(route), *field.outputs], where, distinct=True))
    question = say("{Among|Of} the <rows>, which <predicate>?" if own else "{Which|Which|What} <rows> <predicate>?")
    return Candidate(question, Select(root, graph.label(route), where, distinct=True))


def _with_verb(composer: Composer, route: Route, condition: Condition) -> str:
    """Says "rented Action films" for "have rentals of Action films". Empty where there is no such verb."""
    if not (action := route.root.action):
        return ""
    party, name = condition.party or (None, "")
    say = partial(composer.say, name=name, do=action[0], done=action[1])
    if party and _is_buyer(route.end) and not party.is_person and head(party.nouns[0]) not in english.SELLERS:
        return say("{|have }<done> <name>")
    if party and _is_bought(route) and _is_buyer(party):
        return say("{did <name> <do>|were <done> by <name>}")
    is_period = condition.about == "time" and condition.stands_alone
    return f"were {action[1]} {condition.after}" if is_period and _is_bought(route) else ""


async def never(composer: Composer) -> Candidate:
    graph = composer.graph
    route = _to_parent(composer, links=bool(graph.links) and composer.chance(0.2))
    root, target = route.root, route.end
    if route.steps[-1].roles:
        raise NoQuestion
    pairs = route.steps[-1].pairs
    where = [f"{graph.column(route.parent, near)} = {graph.column(Route(target), far)}" for near, far in pairs]
    if root in graph.links:
        others = [other for other in graph.routes(root) if len(other.steps) == 1 and other != route]
        found, noun = [], composer.plural(composer.choose(others).nouns)
    else:
        beyond = [other.end for other in graph.routes(root) if other.steps[:1] == route.steps[:1]]
        found, noun = await conditions.some(composer, Route(root), [0.65, 0.35], beyond), composer.plural(root.nouns)
    if any(condition.via and not condition.party for condition in found):
        raise NoQuestion  # it would seem to be about the rows that are listed
    inner = graph.sql(Select(root, ["1"], [*where, *(condition.sql for condition in found)]))
    say = partial(composer.say, rows=composer.plural(target.nouns), things=rows_phrase(composer, noun, found))
    predicate, after = (
        say("{have no|don't have any|do not have any} <things>"),
        say("{with no|without|without any} <things>"),
    )
    if root.action and not found and (_is_buyer(target) or _is_bought(route)) and composer.chance(0.7):
        predicate = f"have never {root.action[1]} anything" if target.is_person else f"have never been {root.action[1]}"
        after = f"that {predicate}"
    absent = [f"NOT EXISTS ({inner})"]
    if composer.chance(0.3):
        return Candidate(say("How many <rows> <p>?", p=predicate), Select(target, ["COUNT(*)"], absent))
    question = say(
        f"{{Which <rows> <p>?|Which <rows> <p>?|{SHOW} <rows> <after>.|<rows> <after>}}", p=predicate, after=after
    )
    return Candidate(question, Select(target, naming(composer, target), absent))
