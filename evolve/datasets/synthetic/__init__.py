"""Questions with their SQL, made from a schema by templates and checked by running them."""

from collections.abc import Callable
from itertools import chain, zip_longest
from random import Random

from assistant.databases import Database
from assistant.harness import Notes
from evolve.datasets.synthetic.profiler import SchemaProfiler
from evolve.datasets.synthetic.templates import SyntheticQuestion, about_table
from evolve.digest import digest
from policy import Clearance, Guard

_FEWEST_A_TABLE = 5


async def synthesize(
    guard: Guard,
    reader: Clearance,
    database: Database,
    notes: Notes,
    count: int,
    seed: int,
    advance: Callable[[], None],
) -> list[tuple[str, str, tuple[str, ...]]]:
    """Up to `count` questions, each with its SQL and, unless every role may ask it, once for each role that may.

    Nothing is read but through `reader`.
    """
    survey = SchemaProfiler(guard, reader, database, notes, seed)
    tables = sorted(survey.tables(), key=lambda table: digest(seed, table.key))[: -(-count // _FEWEST_A_TABLE)]
    piles: list[list[SyntheticQuestion]] = []
    for table in tables:
        subject, parents = await survey.subject(table), await survey.parents(table)
        piles += about_table(subject, parents, Random(digest(seed, table.key)))

    found: list[tuple[str, str, tuple[str, ...]]] = []
    questions: set[str] = set()
    # One from each table's each template in turn, so that no kind of question crowds out another.
    for made in filter(None, chain.from_iterable(zip_longest(*sorted(piles, key=lambda pile: digest(seed, pile))))):
        if len(questions) == count:
            break
        if made.question not in questions and await survey.is_answerable(made.sql):
            questions.add(made.question)
            found += [(made.question, made.sql, roles) for roles in survey.askers(made.quotes)]
            advance()
    return found
