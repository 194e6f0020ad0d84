"""All that a stage can reach: the model, the schema, the guard's check, a bounded probe, and value look-up."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from assistant.databases import Database, QueryError, Rows
from assistant.harness.notes import Example, Notes
from assistant.harness.retrieval.embeddings import embeddings_of
from assistant.harness.retrieval.encoder import Matrix
from assistant.harness.schema import Name, SchemaIndex, schema_for
from assistant.models.protocol import Model
from assistant.profile import NO_PROFILE, Profile, VisibleProfile, visible_profile
from policy import Clearance, Verdict
from policy.sql.table_nodes import table_node

_PROBE_ROWS = 200
_PROBE_SECONDS = 3.0
_LOOKUP_SECONDS = 1.0


@dataclass(frozen=True)
class Toolbox:
    """Bound to one caller's clearance. Every statement that it runs has passed the guard for that caller."""

    model: Model
    clearance: Clearance
    database: Database | None
    """None when the caller may learn verdicts only. Nothing is then probed or looked up."""
    notes: Notes
    name: str = ""
    """The database's name. A playbook's entries for other databases stay out of the prompt."""
    exclude: Callable[[Example], bool] | None = None
    """Examples and verified queries to keep out of reach, as when their question is being scored."""
    connection_turn: Callable[[], AbstractAsyncContextManager[object]] = nullcontext
    """Held while a statement runs, so that callers take turns for the database's connections."""
    stored_profile: Profile = NO_PROFILE
    """Stages read `profile`, which is this caller's part of it."""
    waits_for_embeddings: bool = True
    """A server does not: until they are made, it finds tables and values by their words."""
    checker: Callable[[str], Awaitable[Verdict]] | None = None
    """A server's own way to the clearance's verdicts, which remembers them and keeps slow ones off its event loop."""

    @cached_property
    def profile(self) -> VisibleProfile:
        return visible_profile(self.stored_profile if self.database else NO_PROFILE, self.clearance)

    @cached_property
    def schema(self) -> SchemaIndex:
        return schema_for(self.clearance, self.notes, self.profile.join_evidence)

    @property
    def dialect(self) -> str:
        return self.clearance.catalog.dialect

    def check(self, sql: str) -> Verdict:
        """This blocks, so it is for code on a thread. On the event loop, use `verdict`."""
        return self.clearance.check(sql)

    async def verdict(self, sql: str) -> Verdict:
        return await self.checker(sql) if self.checker else self.check(sql)

    def compare(self, queries: Sequence[str], texts: Sequence[str]) -> Matrix | None:
        """The cosine of each query (a row) and each text; None without the embedding model. It blocks."""
        return embeddings_of(self.stored_profile).compare(queries, texts, wait=self.waits_for_embeddings)

    def can_read(self, name: Name) -> bool:
        return self.clearance.can_read(name.table, name.column)

    def check_reading(self, name: Name) -> Verdict:
        """The guard's verdict on reading just this name, with the rule that decides it."""
        return self.check(select_column(name, self.dialect).sql(self.dialect))

    async def probe(self, verdict: Verdict, *, max_rows: int = _PROBE_ROWS, seconds: float = _PROBE_SECONDS) -> Rows:
        """The first rows of an allowed statement. Raises QueryError."""
        if verdict.sql is None:
            raise QueryError(verdict.message)
        if self.database is None:
            raise QueryError("No rows can be read for this question.")
        async with self.connection_turn():
            return await self.database.run(verdict.sql, max_rows=max_rows, seconds=seconds)

    async def values(self, name: Name, like: str | None = None, limit: int = _PROBE_ROWS) -> list[str] | None:
        """Distinct texts in a column, as this caller sees them; None when they cannot be looked up.

        With `like`, only those equal to it but for letter case and padding.
        """
        query = select_column(name, self.dialect).distinct()
        if like is not None:
            stored, sought = query.selects[0].copy(), exp.Literal.string(like)
            query = query.where(exp.Lower(this=exp.Trim(this=stored)).eq(exp.Lower(this=exp.Trim(this=sought))))
        verdict = await self.verdict(query.sql(self.dialect))
        try:
            found = await self.probe(verdict, max_rows=limit, seconds=_LOOKUP_SECONDS)
        except QueryError:
            return None
        return [value for (value,) in found.rows if isinstance(value, str)]

    async def holds(self, name: Name, literal: exp.Expr, comparison: type[exp.Expr] = exp.EQ) -> bool | None:
        """Whether a row that this caller sees matches, by the engine's comparison; None if it cannot be looked up."""
        query = select_column(name, self.dialect)
        return await self.finds(query.where(comparison(this=query.selects[0].copy(), expression=literal.copy())))

    async def may_match(self, near: Name, far: Name) -> bool:
        """False only when two columns are seen to hold values, and none in common."""
        query = select_column(near, self.dialect)
        shared = query.where(query.selects[0].isin(query=select_column(far, self.dialect)))
        verdict = await self.verdict(shared.sql(self.dialect))
        if verdict.filtered or verdict.masked or await self.finds(shared) is not False:
            return True
        for side in (query, select_column(far, self.dialect)):
            if not await self.finds(side.where(side.selects[0].is_(exp.Null()).not_())):
                return True
        return False

    async def has_row(self, name: Name, condition: exp.Expr) -> bool | None:
        """As `holds`, for a condition in which every column is `name`, however it is written there."""
        query = select_column(name, self.dialect)
        own = condition.transform(lambda node: query.selects[0].copy() if isinstance(node, exp.Column) else node)
        return await self.finds(query.where(own))

    async def finds(self, query: exp.Select) -> bool | None:
        """Whether it has a row; None when that cannot be looked up."""
        rows = await self.rows(query)
        return None if rows is None else bool(rows)

    async def rows(self, query: exp.Select, limit: int = 1) -> Sequence[Sequence[object]] | None:
        """Its first rows, as this caller sees them; None when they cannot be looked up."""
        try:
            verdict = await self.verdict(as_written(query.limit(limit), self.dialect))
            return (await self.probe(verdict, max_rows=limit, seconds=_LOOKUP_SECONDS)).rows
        except QueryError:
            return None


def as_written(node: exp.Expr, dialect: str) -> str:
    """sqlglot would print an attribute such as `:country` as a driver's parameter."""
    return node.transform(lambda part: exp.var(f":{part.name}") if isinstance(part, exp.Placeholder) else part).sql(
        dialect
    )


def select_column(name: Name, dialect: str) -> exp.Select:
    read = exp.column(name.column, quoted=True) if name.column else exp.Count(this=exp.Star())
    return exp.select(read).from_(table_node(name.table, dialect))
