"""Questions whose answer is some of a table's rows."""

from dataclasses import replace
from functools import partial

from evolve.datasets.synthetic import conditions, english
from evolve.datasets.synthetic.composer import Candidate, Composer, NoQuestion
from evolve.datasets.synthetic.conditions.attributes import by_value
from evolve.datasets.synthetic.conditions.names import named_row
from evolve.datasets.synthetic.conditions.phrases import Condition, clause, follows_any_subject, rows_phrase
from evolve.datasets.synthetic.english import head, plural
from evolve.datasets.synthetic.entities import Attribute, Entity
from evolve.datasets.synthetic.fields import SHOW, Field, fields, listed, name_field, naming, outputs_of
from evolve.datasets.synthetic.graph import Route, Select
from evolve.datasets.synthetic.measures import dimension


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
        noun, outputs = name_field(composer, entity)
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
    name, name_columns = name_field(composer, entity)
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
            if subject != noun and follows_any_subject(predicate) and composer.chance(0.4):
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
