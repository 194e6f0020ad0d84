"""Questions with their SQL, composed from what is known of a database and checked by running them."""

import math
import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from random import Random

from assistant.databases import Database
from assistant.harness import Notes, Turn
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import names_in, schema_for
from assistant.profile import Profile, VisibleProfile, visible_profile
from evolve.datasets.synthetic import checks
from evolve.datasets.synthetic.composer import Candidate, Composer, NoQuestion
from evolve.datasets.synthetic.definitions import DefinitionReader
from evolve.datasets.synthetic.entities import read_entity
from evolve.datasets.synthetic.graph import Graph
from evolve.datasets.synthetic.reader import GuardedReader
from evolve.datasets.synthetic.shapes import SHAPES, Shape
from evolve.training.normalize import normal_forms
from policy import Clearance, Guard, Table

_MOST_TABLES = 200
_NAME = re.compile(r"[A-Z][^\d'\"]*")
_TRIES = 150
"""A shape that fails so often in a row has nothing more to give."""


@dataclass(frozen=True)
class SyntheticQuestion:
    question: str
    sql: str
    """Empty if the database cannot answer it."""
    shape: str
    now: datetime
    turns: tuple[Turn, ...]
    values: tuple[str, ...]
    """The phrases that another wording must keep as they are: stored values, numbers and periods."""
    askers: tuple[tuple[str, ...], ...]
    """A question that quotes a stored value is put only to roles that can read it. No roles stands for all."""


async def synthesize(
    guard: Guard,
    reader: Clearance,
    database: Database,
    notes: Notes,
    profile: Profile,
    count: int,
    seed: int,
    advance: Callable[[], None] = lambda: None,
    *,
    seconds: float = math.inf,
    is_learnable: Callable[[SyntheticQuestion], bool] = lambda question: True,
) -> list[SyntheticQuestion]:
    """Up to `count` questions, no two with one query. A larger count begins with the questions of a smaller one.

    Nothing is read but what `reader` may read, and nothing is named that is hidden from some role.
    """
    deadline = time.monotonic() + seconds
    nobody = guard.clearance(())
    named = reader if reader.catalog == nobody.catalog else nobody
    writer = SchemaWriter(schema_for(named, notes, profile.facts.joins), "compact", False, nobody.conceals)
    composer = await _composer(
        GuardedReader(guard, reader, database), writer, visible_profile(profile, reader), notes, seed
    )
    found: list[SyntheticQuestion] = []
    seen: set[object] = set()
    shapes, made, failures = dict(SHAPES), Counter[Shape](), Counter[Shape]()
    while shapes and len(found) < count and time.monotonic() < deadline:
        shape = min(shapes, key=lambda shape: (made[shape] + 0.5) / shapes[shape])
        composer.begin()
        try:
            found.append(await _checked(composer, shape, writer, notes, seen, is_learnable))
        except NoQuestion:
            failures[shape] += 1
            if failures[shape] == _TRIES:
                del shapes[shape]
        else:
            made[shape], failures[shape] = made[shape] + 1, 0
            advance()
    return found


async def _composer(
    reader: GuardedReader, writer: SchemaWriter, profile: VisibleProfile, notes: Notes, seed: int
) -> Composer:
    schema = writer.schema
    readable = [table for table in schema.usual_tables if reader.clearance.can_read(table)]
    tables = [table for table in readable if _is_asked_about(table, readable, profile)]
    tables = sorted(tables, key=lambda table: (-len(schema.keys(table)), table.key))[:_MOST_TABLES]
    entities = [entity for table in tables if (entity := await read_entity(table, writer, profile, reader, notes))]
    graph = Graph(entities, writer, notes)
    definitions = DefinitionReader(graph, writer).read(notes)
    names = (name for table in schema.catalog.tables for name in names_in(table))
    spoken_of = [f"{schema.label(name)} {schema.describe(name)}" for name in names]
    spoken_of += [str(category.profile.values) for entity in entities for category in entity.of_kind("category")]
    vocabulary = " ".join([*spoken_of, *notes.glossary, *(name for metric in notes.metrics for name in metric.names)])
    return Composer(graph, definitions, reader, schema.catalog.dialect, vocabulary.lower(), Random(seed))


def _is_asked_about(table: Table, readable: list[Table], profile: VisibleProfile) -> bool:
    """Not a partition or a copy, nor a view of tables that can be asked about themselves: one question, one answer."""
    if profile.copy_of(table) or any(other.key in table.parents for other in readable):
        return False
    words = set(re.findall(r"\w+", (table.view_sql or "").lower()))
    return not any(other.name.lower() in words for other in readable if not other.is_view)


async def _checked(
    composer: Composer,
    shape: Shape,
    writer: SchemaWriter,
    notes: Notes,
    seen: set[object],
    is_learnable: Callable[[SyntheticQuestion], bool],
) -> SyntheticQuestion:
    """The cheapest checks come first. What has been tried is not tried again, whether or not it passed."""
    candidate, graph, reader = await shape(composer), composer.graph, composer.reader
    select, earlier = candidate.select, candidate.earlier
    text, before = _tidied(composer, candidate.question), _tidied(composer, earlier.question) if earlier else ""
    meaning = (_sql(graph, candidate), earlier and _sql(graph, earlier)) if select else text.lower()
    if meaning in seen or (before, text) in seen or (earlier and earlier.select == select):
        raise NoQuestion
    seen.add(meaning)
    if select and not await checks.has_one_order(reader, graph, select):
        raise NoQuestion
    sql = _normal(_sql(graph, candidate), writer) if select else ""
    if select and not (
        await checks.finds_something(reader, sql) and await checks.repeats_no_row(reader, graph, select)
    ):
        raise NoQuestion
    turns = (Turn(before, _normal(_sql(graph, earlier), writer)),) if earlier else ()
    if not all(reader.clearance.check(turn.query).allowed for turn in turns):
        raise NoQuestion
    roles = [reader.whole_readers(reading) for _, reading in composer.quoted]
    askers = tuple((role,) for role in sorted(frozenset.intersection(*roles))) if roles else ((),)
    values = tuple(dict.fromkeys(said for said, _ in composer.quoted if said and said in text))
    question = SyntheticQuestion(text, sql, shape.__name__, composer.now, turns, values, askers)
    if not is_learnable(question) and not is_learnable(question := _with_filters_said(question, notes)):
        raise NoQuestion
    seen.add((before, text))
    return question


def _with_filters_said(question: SyntheticQuestion, notes: Notes) -> SyntheticQuestion:
    """A usual filter's value that not every role may know can be replaced only where the question says it."""
    filters = [
        text for text in notes.filters.values() if any(value in question.sql for value in re.findall(r"'[^']+'", text))
    ]
    return replace(question, question=f"{question.question} (where {' and '.join(filters)})") if filters else question


def _sql(graph: Graph, candidate: Candidate) -> str:
    return graph.sql(candidate.select).join(candidate.around) if candidate.select else ""


def _normal(sql: str, writer: SchemaWriter) -> str:
    """Reordering a self-join changes which alias comes first, so that takes a second pass."""
    sql = normal_forms(sql, writer)[0]
    return normal_forms(sql, writer)[0] if " AS T1" in sql else sql


def _tidied(composer: Composer, text: str) -> str:
    """With the capital and the end mark that most people type, and the quotation marks that some do."""
    text = re.sub(r" (?=[?.]$)", "", text)
    if composer.chance(0.2):
        mark = composer.choose("\"'")
        if names := sorted((said for said, _ in composer.quoted if _NAME.fullmatch(said)), key=len, reverse=True):
            text = re.sub(rf"(?<= )({'|'.join(map(re.escape, names))})(?=[ ,.?]|$)", rf"{mark}\1{mark}", text)
    if re.match(r"(Wh|How|On average|For each .*, wh)", text) and not text.endswith(("?", ".")):
        text += "?"
    if re.match(r"(List|Show|Give|Find|Tell) ", text) and ". " not in text and composer.chance(0.12):
        return composer.say(
            "{Can you <text>?|Could you <text>?|Please <text>.}", text=text[0].lower() + text[1:].rstrip(".?")
        )
    opens_with_value = any(said and text.startswith(said) for said, _ in composer.quoted)
    if composer.chance(0.12):
        return (text if opens_with_value else text[0].lower() + text[1:]).removesuffix("?")
    return text if opens_with_value else text[0].upper() + text[1:]
