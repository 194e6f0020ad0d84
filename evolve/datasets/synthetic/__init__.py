"""Questions with their SQL, made from a schema by templates and checked by running them."""

from collections.abc import Callable
from itertools import chain, zip_longest
from random import Random

from assistant.databases import Database
from assistant.harness import Notes
from evolve.datasets.synthetic.profiler import SchemaProfiler
from evolve.datasets.synthetic.templates import SyntheticQuestion, questions_about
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
    profiler = SchemaProfiler(guard, reader, database, notes, seed)
    tables = sorted(profiler.tables(), key=lambda table: digest(seed, table.key))[: -(-count // _FEWEST_A_TABLE)]
    groups: list[list[SyntheticQuestion]] = []
    for table in tables:
        profile, parents = await profiler.profile(table), await profiler.parents(table)
        groups += questions_about(profile, parents, Random(digest(seed, table.key)))

    found: list[tuple[str, str, tuple[str, ...]]] = []
    questions: set[str] = set()
    # One from each table's each template in turn, so that no kind of question crowds out another.
    groups.sort(key=lambda group: digest(seed, group[0].sql))
    for candidate in filter(None, chain.from_iterable(zip_longest(*groups))):
        if len(questions) == count:
            break
        if candidate.question not in questions and await profiler.is_answerable(candidate.sql):
            questions.add(candidate.question)
            found += [(candidate.question, candidate.sql, roles) for roles in profiler.askers(candidate.quotes)]
            advance()
    return found
