"""A customer's cases with no file to write: verified queries, accepted feedback, and synthetic ones."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime, time
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from assistant.config import Config, load_config
from assistant.databases import open_database
from assistant.errors import SetupError
from assistant.harness import Notes
from assistant.plain import counted
from evolve.datasets.enforced import enforced_policy
from evolve.datasets.records import Record
from evolve.datasets.source import Entry, Origin, Source
from evolve.datasets.synthetic import synthesize
from policy import Clearance, Guard

SYNTHETIC = 400
_MOST_FEEDBACK = 1_000_000


async def collect(
    written: Source | None,
    config_path: Path,
    database: str | None,
    role: str | None,
    attributes: Mapping[str, Any],
    synthetic: int,
    seed: int,
    advance: Callable[[], None] = lambda: None,
) -> Source:
    """One database's cases, as far as one role may run them. `written` ones take the place of notes and feedback."""
    config = load_config(config_path)
    name, settings = config.database(database)
    policy = enforced_policy(config, name)
    if not (role := role or config.evolve.role):
        raise SetupError(
            f"Name the role that evolution reads data as: give --role, or set `evolve.role` in {config_path}. "
            f"The roles are: {', '.join(policy.roles)}."
        )
    attributes = {**config.evolve.attributes, **attributes}
    notes, zone = Notes.load(settings.notes), ZoneInfo(settings.time_zone)
    source = written or Source("own", [], {}, config_path.resolve())
    with open_database(settings.url, time_zone=settings.time_zone) as opened:
        guard = Guard(opened.catalog(), policy)
        reader = guard.clearance([role], attributes)
        made = await synthesize(guard, reader, opened, notes, synthetic, seed, advance)
    entries = [
        Entry(_record("synthetic", index), name, question, sql, roles=roles, attributes=attributes, synthetic=True)
        for index, (question, sql, roles) in enumerate(made)
    ]
    warnings = [f"It has {counted(count, 'synthetic question')}."] if (count := len({one[0] for one in made})) else []
    if missing := sorted(policy.attribute_names - attributes.keys()):
        warnings.append(
            f"Grants that use :{', :'.join(missing)} are void in these cases, so their roles count as ones to refuse. "
            f"Give --attribute {missing[0]}=VALUE, or set `evolve.attributes`."
        )
    if not written:
        found = [*_verified(name, notes, zone, attributes), *_accepted(name, config, zone)]
        kept = [one for one in found if policy.roles.keys() >= set(one.roles) and not _barred(one, reader, guard)]
        entries += kept
        if left_out := len(found) - len(kept):
            cases = counted(left_out, "case")
            warnings.append(f"Left out {cases} that {role} may not run, or whose asker's role is gone.")
    if not (entries := source.entries + entries):
        raise SetupError(f"{name} has no verified query, accepted feedback or table that {role} may read.")
    origin = Origin(settings.url, policy=policy, time_zone=settings.time_zone)
    databases = {**source.databases, name: origin}
    return replace(source, entries=entries, databases=databases, warnings=(*source.warnings, *warnings))


def _barred(entry: Entry, reader: Clearance, guard: Guard) -> bool:
    """To the reader, a hidden name looks like a slip in the SQL. Real slips stay, for the build to report."""
    verdict = reader.check(entry.sql)
    unknown = verdict.unresolved and not guard.check(entry.sql, list(guard.policy.roles), entry.attributes).unresolved
    return bool(verdict.withheld or unknown)


def _verified(database: str, notes: Notes, zone: ZoneInfo, attributes: Mapping[str, Any]) -> Iterator[Entry]:
    today = datetime.combine(datetime.now(zone).date(), time(), zone)
    for index, one in enumerate(notes.verified):
        yield Entry(_record("verified", index), database, one.question, one.sql, now=today, attributes=attributes)


def _accepted(database: str, config: Config, zone: ZoneInfo) -> Iterator[Entry]:
    """Only its sender's roles ask a question from feedback, since it may hold what no other role may read."""
    from assistant.state import State

    with State(config.state) as state:
        accepted = state.feedback.search(database=database, status="accepted", limit=_MOST_FEEDBACK)
    newest = {one.topic: one for one in reversed(accepted)}
    answered = [(one, one.right_sql) for one in newest.values() if one.right_sql]
    for index, (one, sql) in enumerate(answered):
        asker: dict[str, Any] = {"roles": tuple(one.roles), "attributes": one.attributes}
        yield Entry(_record("feedback", index), database, one.question, sql, now=one.time.astimezone(zone), **asker)


def _record(kind: str, index: int) -> Record:
    return Record(Path(kind), index, index + 1, {})
