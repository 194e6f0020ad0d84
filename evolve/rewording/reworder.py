"""Has a model word each query anew, and keeps the wordings from which it writes a query with the same result."""

import asyncio
import re
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from sqlglot import exp

from assistant.databases import Database, QueryError, Rows
from assistant.harness import Notes
from assistant.harness.literals import says, words_in
from assistant.harness.prompting.cues import needs_today
from assistant.harness.prompting.formats import SchemaWriter
from assistant.models import ContextOverflow, Model
from evolve.datasets import gold
from evolve.datasets.source import SourceQuestion
from evolve.privacy.shared import SharedVisibility
from evolve.privacy.substitute import Pseudonymizer
from evolve.privacy.values import ColumnValue, compared_values
from evolve.rewording.checks import aggregates_alike, lines_of, may_mean_the_same
from evolve.rewording.joins import with_joins_of, without_joins
from evolve.rewording.prompts import WAYS, rewording_request, sql_question, sql_request
from evolve.rewording.store import WordingStore
from evolve.scoring.matching import contains_result
from policy import Clearance, Table

_EXAMPLES, _EXAMPLE_POOL = 6, 60
_SCHEMA_BYTES = 5000  # a larger schema would slow every token, so each request then has just its own tables
_MOST_TERMS, _NEARLY = 2, 0.75
_SECONDS = 5


@dataclass(frozen=True)
class _SharedQuery:
    """An entry as the model may see it: with invented values for those that some role cannot read."""

    question: str
    sql: str
    tables: tuple[Table, ...]
    values: Sequence[ColumnValue]
    pseudonymizer: Pseudonymizer


class Reworder:
    """For one database. Queries run as `reader`, and the model is shown only what every role may know."""

    def __init__(
        self,
        database: Database,
        reader: Clearance,
        visibility: SharedVisibility,
        notes: Notes,
        entries: Sequence[SourceQuestion],
        seed: int = 0,
    ) -> None:
        self._database, self._reader, self._visibility, self._seed = database, reader, visibility, seed
        self._dialect = visibility.catalog.dialect
        self._writer = SchemaWriter(visibility.schema, "compact", False, visibility.conceals, lists_keys=True)
        self._glossary = [entry for entry in notes.glossary.items() if not visibility.conceals(" ".join(entry))]
        self.entries = list({(entry.question, entry.sql): entry for entry in entries if _is_plain(entry)}.values())
        self.counts: Counter[str] = Counter()
        """Wordings that were `kept`, and that were dropped as `changed` or as `other_result`."""
        schema = self._writer.tables(visibility.schema.usual_tables)
        self._schema = schema if len(schema) <= _SCHEMA_BYTES else ""
        self._examples = _varied(filter(None, map(self._shared, self.entries[:_EXAMPLE_POOL])))

    async def wordings(self, model: Model, entry: SourceQuestion, language: str) -> list[str]:
        if not (shared := self._shared(entry)) or not (expected := await self._result(entry.sql)):
            return []
        request = rewording_request(shared.question, language, self._terms_for(shared, language), self._seed)
        (reply,) = (await model.complete(request)).completions
        lines = lines_of(request.prefill + reply.text)
        lines = (lines if reply.finished else lines[:-1])[:WAYS]
        plausible = [line for line in lines if self._is_plausible(line, entry, shared)]
        passed = await asyncio.gather(*(self._round_trip(model, line, entry, shared, expected) for line in plausible))
        kept = [line for line, has_passed in zip(plausible, passed, strict=True) if has_passed]
        self.counts.update(kept=len(kept), changed=len(lines) - len(plausible), other_result=passed.count(False))
        return [shared.pseudonymizer.restore(line, entry.question) for line in kept]

    def _is_plausible(self, wording: str, entry: SourceQuestion, shared: _SharedQuery) -> bool:
        """Training must also be able to make it fit for every role, and with no more invented values than before."""
        if not may_mean_the_same(wording, shared.question, shared.sql, self._dialect):
            return False
        real = shared.pseudonymizer.restore(wording, entry.question)
        pseudonymizer = self._visibility.pseudonymizer(real, entry.sql, today=entry.now.date())
        return pseudonymizer is not None and (real != wording or pseudonymizer(real) == real)

    async def _round_trip(
        self, model: Model, wording: str, entry: SourceQuestion, shared: _SharedQuery, expected: Rows
    ) -> bool:
        background = [f"{term}: {meaning}" for term, meaning in self._glossary if says(wording, term)]
        background += [f"Today is {shared.pseudonymizer.moved(entry.now):%A %Y-%m-%d}."] * needs_today(shared.question)
        examples = [
            f"{self._asked(example.question, example)}\n```sql\n{without_joins(example.sql, self._dialect)}\n```"
            for example in self._examples
            if example.sql != shared.sql
        ]
        own_schema = [] if self._schema else [self._writer.tables(shared.tables)]
        asked = self._asked(wording, shared, [*own_schema, *background])
        request = sql_request(self._dialect, self._schema, examples, asked, shared.sql)
        (reply,) = (await model.complete(request)).completions
        sql = with_joins_of(shared.sql, reply.text.strip().removesuffix(";"), self._dialect)
        sql = shared.pseudonymizer.restore(sql, f"{entry.question}\n{entry.sql}")
        if not (reply.finished and (found := await self._result(sql))):
            return False
        has_result = contains_result(expected.rows, found.rows, ordered=False)
        return has_result and aggregates_alike(entry.sql, self._reader.check(sql).query, self._dialect)

    def _asked(self, question: str, shared: _SharedQuery, background: Sequence[str] = ()) -> str:
        """As a served prompt would, it says how the values are stored, and in which column."""
        writer = self._writer
        values = [
            f"{writer.table_name(name.table)}.{writer.identifier(name.column or '')} has "
            f"{exp.Literal.string(value).sql(self._dialect)}."
            for name, value in shared.values
            if says(question, value)
        ]
        return sql_question(question, list(map(writer.table_name, shared.tables)), [*background, *values])

    def _shared(self, entry: SourceQuestion) -> _SharedQuery | None:
        verdict = self._visibility.reader(entry.attributes).check(entry.sql)
        if not (pseudonymizer := self._visibility.pseudonymizer(entry.question, entry.sql, today=entry.now.date())):
            return None
        question, sql = pseudonymizer(entry.question), pseudonymizer(verdict.query)
        if pseudonymizer.restore(question, entry.question) != entry.question:
            return None  # an invented number is also one of the question's own
        tables = dict.fromkeys(name.table for name in self._visibility.schema.read_by(verdict))
        values = compared_values(verdict, self._visibility.schema)
        shared_values = [(name, pseudonymizer(value)) for name, value in values]
        return _SharedQuery(question, sql, tuple(tables), shared_values, pseudonymizer)

    def _terms_for(self, shared: _SharedQuery, language: str) -> list[str]:
        """The glossary's entries whose meanings the query most nearly spells out."""
        used = set(words_in(f"{shared.question} {shared.sql}"))

        def overlap(entry: tuple[str, str]) -> float:
            words = {word for word in words_in(entry[1]) if len(word) > 3}
            return len(words & used) / max(2, len(words))

        usable = [entry for entry in self._glossary if entry[0].isascii() or language.casefold() != "english"]
        nearest = sorted(usable, key=overlap, reverse=True)[:_MOST_TERMS]
        return [f'"{term}" for: {meaning}' for term, meaning in nearest if overlap((term, meaning)) >= _NEARLY]

    async def _result(self, sql: str) -> Rows | None:
        if allowed := self._reader.check(sql).sql:
            with suppress(QueryError):
                found = await self._database.run(allowed, max_rows=gold.MAX_ROWS, seconds=_SECONDS)
                return None if found.truncated else found
        return None


async def reword(
    reworder: Reworder,
    model: Model,
    store: WordingStore,
    languages: Sequence[str],
    seconds: float,
    side_by_side: int,
    advance: Callable[[], None] = lambda: None,
) -> None:
    """Adds to the store until every query has been tried in every language, or the time is up."""
    waiting, deadline = iter(untried(reworder.entries, store, languages)), time.monotonic() + seconds

    async def work() -> None:
        for entry, language in waiting:
            start = time.monotonic()
            with suppress(ContextOverflow):
                store.put(entry, language, await reworder.wordings(model, entry, language))
            advance()
            if (now := time.monotonic()) - start > deadline - now:  # another would be cut off, and its work lost
                return

    workers = [asyncio.create_task(work()) for _ in range(side_by_side)]
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*workers), seconds)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)


def untried(
    entries: Iterable[SourceQuestion], store: WordingStore, languages: Sequence[str]
) -> list[tuple[SourceQuestion, str]]:
    return [(entry, language) for entry in entries for language in languages if store.get(entry, language) is None]


def with_wordings(
    entries: Sequence[SourceQuestion], store: WordingStore, languages: Sequence[str]
) -> list[SourceQuestion]:
    """The entries, and a copy for each stored wording. A copy has its entry's SQL, and so its cluster and split."""
    first = 1 + max((entry.record.index for entry in entries), default=0)
    copies = [
        replace(entry, question=wording)
        for entry in filter(_is_plain, entries)
        for wording in dict.fromkeys(found for language in languages for found in store.get(entry, language) or ())
    ]
    numbered = (replace(copy, record=replace(copy.record, index=index)) for index, copy in enumerate(copies, first))
    return [*entries, *numbered]


def _is_plain(entry: SourceQuestion) -> bool:
    """Composed, answerable, standing alone, and not reviewed."""
    return bool(entry.synthetic and entry.sql and not (entry.turns or entry.split == "gate"))


def _varied(queries: Iterable[_SharedQuery]) -> list[_SharedQuery]:
    """A few that show the most words of SQL between them."""
    left = {query.sql: (query, set(re.findall(r"\b[A-Z_]{2,}\b", query.sql))) for query in queries}
    chosen: list[_SharedQuery] = []
    shown: set[str] = set()
    while left and len(chosen) < _EXAMPLES:
        query, words = left.pop(max(left, key=lambda sql: (len(left[sql][1] - shown), -len(sql))))
        chosen.append(query)
        shown |= words
    return chosen
