"""Questions whose answer is some of a table's rows."""

from dataclasses import dataclass, replace
from functools import partial

from evolve.datasets.synthetic import conditions, english
from evolve.datasets.synthetic.composer import Candidate, Composer, NoQuestion
from evolve.datasets.synthetic.conditions.attributes import by_value
from evolve.datasets.synthetic.conditions.names import named_row
from evolve.datasets.synthetic.conditions.phrases import Condition, clause, relative_pronoun, rows_phrase
from evolve.datasets.synthetic.english import head, plural
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.graph import Route, Select
from evolve.datasets.synthetic.measures import dimension, field_noun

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


def _name_field(composer: Composer, route: Route) -> tuple[str, list[str]]:
    """What a question calls the name of the route's end, and its columns. Of a person it may want just a part."""
    if len(label := composer.graph.label(route)) != 2:
        return route.end.label_word, label
    whole = [("name", label)] * 2 + [("full name", label), ("first and last name", label)]
    return composer.choose([*whole, ("first name", label[:1]), ("last name", label[1:]), ("last name", label[1:])])


def _named_entity(composer: Composer, others: float) -> Entity:
    return composer.entity(lambda entity: 1 if composer.graph.named(Route(entity)) else others)


def _about(found: list[Condition]) -> list[object]:
    return [getattr(condition.about, "far", condition.about) for condition in found if condition.value]


async def look_up(composer: Composer) -> Candidate:
    entity = _named_entity(composer, 0.12)
    if entity.label and composer.chance(0.08):
        sql, name = await named_row(composer, Route(entity), by_id=True)
        question = composer.say("{What is|Show|Give me} the <f> of <n>", f=entity.label_word, n=name)
        return Candidate(question, Select(entity, naming(composer, entity), [sql]))
    if (codes := [text for text in entity.of_kind("text") if text.profile.unique]) and composer.chance(0.2):
        return await _look_up_by_code(composer, entity, composer.choose(codes))
    sql, name = await named_row(composer, Route(entity))
    if composer.graph.named(Route(entity)) and composer.chance(0.3):
        name = composer.say("{the <noun> <n>|<noun> <n>}", noun=composer.word(entity.nouns), n=name)
    count = composer.choose([1, 1, 1, 1, 2, 2, 3])
    shown = fields(composer, Route(entity), count, [], many=count == 1)
    nouns, field = listed([field.noun for field in shown]), shown[0]
    wording = (
        "{What <is> the <f> of <n>?|What <is> <n>'s <f>?|{Show|Give me|Tell me|Find|Look up} {the <f> {of|for} <n>"
        "|<n>'s <f>}.|<f> {of|for} <n>}"
    )
    if field.route.to_many:
        nouns, wording = plural(nouns), "{{Which|What} <f> does <n> have?|{List|Show|What are} the <f> {of|for} <n>}"
        wording = wording.replace("What are", "Who are") if field.route.end.is_person else wording
    elif count == 1 and composer.chance(0.6):
        wording = _without_its_name(field) or wording
    verb = english.participle(field.attribute.words[0]) if field.attribute else ""
    slots = {"f": nouns, "n": name, "is": "is" if count == 1 else "are", "verb": english.INTRANSITIVE.get(verb, verb)}
    return Candidate(composer.say(wording, **slots), Select(entity, outputs_of(shown), [sql]))


async def _look_up_by_code(composer: Composer, entity: Entity, code: Attribute) -> Candidate:
    """By an email address, a phone number or the like."""
    found = await by_value(composer, Route(entity), code, equality=True)
    [field] = fields(composer, Route(entity), 1, [code])
    noun, outputs = field.noun, field.outputs
    if entity.label and composer.chance(0.3):
        noun, outputs = _name_field(composer, Route(entity))
    row = rows_phrase(composer, composer.word(entity.nouns), [found])
    question = composer.say("{What is|What is|Find|Give me} the <f> of the <row>", f=noun, row=row)
    return Candidate(question, Select(entity, outputs, [found.sql]))


def _without_its_name(field: Field) -> str:
    attribute, route = field.attribute, field.route
    is_in = attribute.is_place if attribute else route.end.is_place or head(route.nouns[0]) in english.CONTAINERS
    if is_in and " " not in field.noun:
        return "{{Which|What} <f> is <n> in?|In which <f> is <n>?}"
    if not attribute:
        return "Who is {<n>'s <f>|the <f> {of|for} <n>}?" if route.end.is_person else "{Which|What} <f> does <n> have?"
    if route.steps:
        return ""
    if attribute.kind in ("date", "year") and (verb := english.participle(attribute.words[0])):
        return "When did <n> <verb>?" if verb in english.INTRANSITIVE else "When was <n> <verb>?"
    return attribute.scale.question if attribute.scale else ""


async def list_rows(composer: Composer) -> Candidate:
    entity = _named_entity(composer, 0.2)
    found = await conditions.some(composer, Route(entity), [0.05, 0.5, 0.37, 0.08])
    noun, where = composer.plural(entity.nouns), [condition.sql for condition in found]
    label = composer.graph.label(Route(entity))
    name, name_columns = _name_field(composer, Route(entity))
    say = partial(composer.say, rows=rows_phrase(composer, noun, found), name=name)
    if label and composer.chance(0.15):
        question = say(f"{SHOW} the {{<name>|<names>}} of {{all |the |}}<rows>.", names=plural(name))
        return Candidate(question, Select(entity, name_columns, where))
    if label and composer.chance(0.45):
        subject, predicate = clause(composer, noun, found)
        wording = (
            f"{{{SHOW} {{all|the|all the|}} <rows>.|<rows>|{'Who' if entity.is_person else 'What'} are the <rows>?}}"
        )
        if predicate and composer.chance(0.55):
            wording = "{Which|Which|What} <subject> <predicate>?"
            if subject != noun and not predicate.startswith(("did", "does", "were there")) and composer.chance(0.4):
                wording = "{Among|Of} {the |}<subject>, which {ones |}<predicate>?"
            if (
                subject == noun
                and entity.is_staff
                and predicate.startswith(("work", "report", "earn"))
                and composer.chance(0.5)
            ):
                wording, predicate = "Who <predicate>?", predicate.replace(" ", "s ", 1)
        question, select = say(wording, subject=subject, predicate=predicate), Select(entity, label, where)
        if len(label) == 1 and composer.chance(0.08):
            question = say(f"{SHOW} the <rows> {{in alphabetical order|alphabetically|sorted by name}}.")
            select = replace(select, order=label[0])
        return Candidate(question, select)
    shown = fields(composer, Route(entity), composer.choose([1, 1, 2] if label else [1, 2, 2, 3]), _about(found))
    nouns = listed([field.noun for field in shown])
    if label and composer.chance(0.25):
        wording = f"{SHOW} {{the |all |}}<rows>{{ with|, with| and| along with}} their <f>"
        select = Select(entity, [*label, *outputs_of(shown)], where)
    elif label and composer.chance(0.45):
        wording = (
            f"{{{SHOW} the <name>{' and' if len(shown) == 1 else ','} <f> of {{all |the |}}<rows>"
            f"|{SHOW} the <name> of {{all |the |}}<rows>{{, and add|. Also show|, with}} their <f>}}"
        )
        select = Select(entity, [*name_columns, *outputs_of(shown)], where)
    else:
        wording = f"{{{SHOW} the <f> of {{all |the |}}<rows>|<f> of <rows>}}"
        select = Select(entity, outputs_of(shown), where)
    if (attribute := shown[-1].attribute) and attribute.kind in ("number", "date") and composer.chance(0.3):
        descending = composer.chance(0.7)
        ends = ("oldest", "newest") if attribute.kind == "date" else ("lowest", "highest")
        wording += f", {{{ends[descending]} <last> first|{{sorted|ordered}} by <last>{' descending' * descending}}}"
        select = replace(select, order=shown[-1].outputs[0], descending=descending)
    return Candidate(say(f"{wording}.", f=nouns, last=shown[-1].noun), select)


async def top_rows(composer: Composer) -> Candidate:
    entity = _named_entity(composer, 0.3)
    attribute = composer.choose(entity.of_kind("number", "date"), lambda attribute: 2 if attribute.scale else 1)
    found = await conditions.some(composer, Route(entity), [0.45, 0.5, 0.05], [attribute])
    most, column = composer.chance(0.7), composer.graph.column(Route(entity), attribute.sql)
    limit, count = composer.limit() if composer.chance(0.5) else (1, "")
    noun, word = composer.word(entity.nouns), composer.word(attribute.words)
    rows = rows_phrase(composer, plural(noun) if count else noun, found)
    ends = (
        ("earliest", "{latest|most recent}") if attribute.kind == "date" else ("{lowest|smallest}", "{highest|largest}")
    )
    say = partial(
        composer.say, rows=rows, n=count, a=word, end=composer.say(ends[most]), has="have" if count else "has"
    )
    adjective = (
        composer.say(_superlative(entity, attribute, most))
        if attribute is entity.event_date or composer.chance(0.75)
        else ""
    )
    best = say("<n> <best> <rows>", best=adjective) if adjective else say("<n> <rows> with the <end> <a>")
    if not adjective and " with " in rows:
        raise NoQuestion
    where = [condition.sql for condition in found] + [f"{column} IS NOT NULL"] * bool(attribute.profile.null_share)
    is_named, be = bool(composer.graph.named(Route(entity))), "are" if count else "is"
    if composer.chance(0.15 if is_named else 0.75):
        shown = fields(composer, Route(entity), composer.choose([1, 1, 2]), _about(found))
        wording = f"{{What {be}|Show|Give me}} the <f> of the <best>"
        question, outputs = say(wording, f=listed([field.noun for field in shown]), best=best), outputs_of(shown)
    elif composer.chance(0.25):
        question = say(
            f"{SHOW} the <best>, {{with|and}} {'their' if count or entity.is_person else 'its'} <a>.", best=best
        )
        outputs = [*naming(composer, entity), column]
    else:
        wordings = [
            f"{'Who' if entity.is_person else '{What|Which}'} {be} the <best>?",
            f"{SHOW} the <best>.",
            "<best>",
        ]
        wordings += ["Which <n> <rows> <has> the <end> <a>?"] * 2 * (attribute is not entity.event_date) + [
            "Top <n> <rows> by <a>"
        ] * 2 * bool(count and most and attribute.kind == "number")
        question, outputs = say(composer.choose(wordings), best=best), naming(composer, entity)
    return Candidate(question, Select(entity, outputs, where, order=column, descending=most, limit=limit))


def _superlative(entity: Entity, attribute: Attribute, most: bool) -> str:
    if attribute.scale:
        return attribute.scale.most if most else attribute.scale.least
    if attribute is entity.event_date:
        return "{latest|most recent|last}" if most else "{first|earliest}"
    verb = english.participle(attribute.words[0]) if attribute.kind == "date" else ""
    ends = {
        "born": ("oldest", "youngest"),
        "hired": ("longest-serving", "{newest|most recently hired}"),
        "created": ("oldest", "newest"),
    }
    return ends.get(verb, ("", ""))[most]


async def distinct_values(composer: Composer) -> Candidate:
    entity = composer.entity()
    attribute = composer.choose(entity.of_kind("category", "year"))
    found = await conditions.some(composer, Route(entity), [0.6, 0.4], [attribute])
    column, where = composer.graph.column(Route(entity), attribute.sql), [condition.sql for condition in found]
    say = partial(
        composer.say,
        a=composer.plural(attribute.words),
        rows=rows_phrase(composer, composer.plural(entity.nouns), found),
    )
    if composer.chance(0.4):
        question = say("How many {different|distinct|unique} <a> {do <rows> have|are there among <rows>}?")
        return Candidate(question, Select(entity, [f"COUNT(DISTINCT {column})"], where))
    question = say(
        f"{{{SHOW} the {{different|distinct}} <a> of <rows>."
        f"|{{What|Which}} <a> {{do <rows> have|are there for <rows>}}?}}"
    )
    return Candidate(question, Select(entity, [column], where, distinct=True))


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


async def compared_rows(composer: Composer) -> Candidate:
    """Against the average, a named row, or the row's own manager."""
    entity, graph = _named_entity(composer, 0), composer.graph
    root, more = Route(entity), composer.chance(0.7)
    if composer.chance(0.15):
        shared = dimension(composer, entity)
        if shared.route and (len(shared.route.steps) > 1 or shared.route.to_many):
            raise NoQuestion
        column = graph.key(shared.route)[0] if shared.route else shared.outputs[0]
        sql, name = await named_row(composer, root)
        where, predicate = (
            f"{column} IN ({graph.sql(Select(entity, [column], [sql]))})",
            f"have the same {shared.noun} as {name}",
        )
    else:
        attribute = composer.choose(entity.of_kind("number"))
        column, word = graph.column(root, attribute.sql), composer.word(attribute.words)
        superior = next((route for route in graph.routes(entity) if route.end is entity), None)
        if superior and composer.chance(0.25):
            other, name = graph.column(superior, attribute.sql), f"their {composer.word(superior.nouns)}"
        elif composer.chance(0.35):
            sql, name = await named_row(composer, root)
            other = f"({graph.sql(Select(entity, [column], [sql]))})"
        else:
            other, name = f"({graph.sql(Select(entity, [f'AVG({column})']))})", composer.say("{average|the average}")
        where, predicate = (
            f"{column} {'>' if more else '<'} {other}",
            f"have a {'higher' if more else 'lower'} {word} than {name}",
        )
        if attribute.scale and composer.chance(0.6):
            predicate = f"{attribute.scale.more if more else attribute.scale.less} {name}"
    is_count = composer.chance(0.3)
    question = f"{'How many' if is_count else 'Which'} {composer.plural(entity.nouns)} {predicate}?"
    return Candidate(question, Select(entity, ["COUNT(*)"] if is_count else naming(composer, entity), [where]))
