"""An admin reads a database's profile, and corrects its descriptions and inferred joins."""

from asyncio import to_thread
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from assistant.errors import BadRequest, NotFound
from assistant.harness.notes import Notes, read_join, written_join
from assistant.harness.schema import Name, SchemaIndex, schema_of
from assistant.identity import Caller
from assistant.profile import NO_PROFILE, Profile, VisibleProfile, visible_profile
from assistant.profile.joins import Join, infer_joins
from assistant.service.admin.base import MAX_COMMENT, AdminBase
from assistant.service.corrections import with_corrections
from assistant.service.replica import Replica
from assistant.state.corrections import Corrections
from policy import Guard, Table
from policy.catalog import TableKey


@dataclass(frozen=True)
class JoinEntry:
    join: Join
    text: str
    rejected_in: str
    """"console", "notes", or "" while it is in use."""


@dataclass(frozen=True)
class ProfileOverview:
    """Every name, and of the rows only what the admin's own roles read."""

    schema: SchemaIndex
    visible: VisibleProfile
    made: datetime | None
    errors: dict[TableKey, str]
    joins: list[JoinEntry]
    corrections: Corrections

    def description(self, table: Table, column: str | None = None) -> str:
        return self.schema.describe(Name(table, column))

    def joins_of(self, table: Table) -> list[JoinEntry]:
        return [entry for entry in self.joins if table.key in (entry.join.table, entry.join.target)]


class ProfileAdmin(AdminBase):
    def __init__(self, replica: Replica, caller: Caller) -> None:
        super().__init__(replica, caller)
        self._replica = replica

    async def overview(self, database: str) -> ProfileOverview:
        async with self._audit_read("profile.get", database) as name:
            return await self._overview(name)

    async def describe(self, database: str, label: str, text: str) -> None:
        """It takes the place of what the notes and the database say. An empty text brings that back."""
        async with self._audit_failure("profile.describe", database) as name:
            if len(text := " ".join(text.split())) > MAX_COMMENT:
                raise BadRequest(f"A description may have {MAX_COMMENT:,} characters. Shorten it.")
            _, active_policy = await self._replica.serving(name)
            schema = await to_thread(schema_of, active_policy.guard.catalog, Notes())
            if named := schema.named(label):
                label = schema.label(named)
            elif text:
                raise NotFound(f"{name} has no table or column {label[:200]!r}. Open the page again.")
            await to_thread(self._state.corrections.describe, name, label, text, self._caller.name)

    async def review_join(self, database: str, join: str, *, reject: bool) -> None:
        """`join` is the text of one that the overview lists."""
        async with self._audit_failure("profile.reject_join" if reject else "profile.restore_join", database) as name:
            if reject:
                _check_rejectable(await self._overview(name), join)
            await to_thread(self._state.corrections.review_join, name, join, self._caller.name, reject=reject)

    async def _overview(self, name: str) -> ProfileOverview:
        live, active_policy = await self._replica.serving(name)
        corrections = await to_thread(self._state.corrections.of, name)
        profile = await to_thread(self._replica.service.profiles[name].current)
        return await to_thread(_overview, active_policy.guard, self._caller, profile, live.notes(), corrections)


def _check_rejectable(overview: ProfileOverview, text: str) -> None:
    if (entry := next((entry for entry in overview.joins if entry.text == text), None)) is None:
        raise NotFound(f"{text[:200]!r} is no longer among the inferred joins. Open the page again.")
    with suppress(ValueError):
        if (read := read_join(text, overview.schema.catalog)) and read.ends == entry.join.ends:
            return
    raise BadRequest("A name in this join holds a dot, = or AND, so it cannot be rejected. Declare the right key.")


def _overview(guard: Guard, admin: Caller, profile: Profile, notes: Notes, corrections: Corrections) -> ProfileOverview:
    catalog, evidence = guard.catalog, profile.facts.joins
    roles = [role for role in guard.policy.roles if admin.reads_data and (admin.roles is None or role in admin.roles)]
    clearance = guard.clearance(roles, admin.attributes)
    visible = visible_profile(profile, clearance)
    inferred = infer_joins(catalog, evidence, visible.reads_whole) if evidence else ()
    in_notes = {join.ends for join in notes.dropped_joins(catalog)}
    in_console = Notes().amended({}, corrections.rejected_joins).dropped_joins(catalog)
    entries = {
        join.ends: JoinEntry(join, written_join(join, catalog), "notes" if join.ends in in_notes else "")
        for join in inferred
    }
    for join in in_console:
        known = entries[join.ends].join if join.ends in entries else join
        entries[join.ends] = JoinEntry(known, written_join(join, catalog), "console")
    return ProfileOverview(
        schema_of(catalog, with_corrections(notes, corrections)),
        visible,
        None if profile is NO_PROFILE else profile.facts.made,
        dict(profile.facts.errors),
        list(entries.values()),
        corrections,
    )
