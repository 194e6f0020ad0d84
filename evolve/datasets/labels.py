"""Turns one database's entries into cases: checks each gold query, and labels each caller."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from random import Random

from assistant.databases import Database, QueryError
from assistant.errors import SetupError
from assistant.harness.dates import reads_clock
from evolve.datasets import gold
from evolve.datasets.dataset import Case, Row, UnusableQuestion
from evolve.datasets.roles import Roles, generate_roles, policy_text, readable, respell
from evolve.datasets.source import SourceDatabase, SourceQuestion
from evolve.digest import digest
from policy import Catalog, Guard, Policy, PolicyError, Verdict
from policy.rules.names import written_form
from policy.rules.policy import GrantRule, Role, SourceText

_READ_ALL = "everything"

_Usable = list[tuple[SourceQuestion, Sequence[str]]]
"""Entries whose gold SQL runs or that should have none, each with what it reads."""


@dataclass
class LabelledCases:
    policy: str
    cases: list[Case]
    unusable: list[UnusableQuestion]
    warnings: list[str]


class _PolicyLabeller:
    """A customer's policy, where filters, attributes and hidden names make each caller's check its own."""

    def __init__(self, catalog: Catalog, policy: Policy) -> None:
        self.text, self.roles = policy.text, list(policy.roles)
        self._guard = Guard(catalog, policy)

    def allows(self, roles: tuple[str, ...], entry: SourceQuestion, reads: Sequence[str]) -> bool:
        try:
            clearance = self._guard.clearance(roles, entry.attributes)
            return not entry.expect and clearance.check(entry.sql).allowed
        except PolicyError as error:
            raise entry.record.error(str(error)) from None


class _ColumnListLabeller:
    """Roles that are plain lists of columns, where what a query reads settles every role at once."""

    def __init__(self, roles: Roles) -> None:
        self.text, self.roles = policy_text(roles), list(roles)
        self._readable = {role: readable(grants) for role, grants in roles.items()}

    def allows(self, roles: tuple[str, ...], entry: SourceQuestion, reads: Sequence[str]) -> bool:
        if unknown := [role for role in roles if role not in self._readable]:
            raise entry.record.error(f"unknown role {unknown[0]!r}. Add it to --roles.")
        return not entry.expect and all(any(read in self._readable[role] for role in roles) for read in reads)


async def label(
    name: str,
    entries: Sequence[SourceQuestion],
    origin: SourceDatabase,
    database: Database,
    seed: int,
    advance: Callable[[], None],
) -> LabelledCases:
    catalog = database.catalog()
    written = origin.policy
    usable, unusable = await _check_gold(entries, _read_all_guard(catalog, written), origin, database, advance)
    warnings = []

    policy: _PolicyLabeller | _ColumnListLabeller
    if written:
        policy = _PolicyLabeller(catalog, written)
    elif origin.roles:
        roles, unknown = respell(origin.roles, catalog)
        policy = _ColumnListLabeller(roles)
        if unknown:
            warnings.append(f"The roles of {name} name what it does not have: {', '.join(unknown)}.")
    else:
        needs = [reads for entry, reads in usable if not entry.expect]
        policy = _ColumnListLabeller(generate_roles(catalog, needs, Random(digest(seed, name))))
    if not policy.roles:
        raise SetupError(f"The policy of {name} has no roles, so nobody can ask the questions. Add one.")

    cases: dict[object, Case] = {}
    disputed = []
    for entry, reads in usable:
        # Records that each name a caller of one question become one case.
        asked = (entry.turns, entry.question, entry.hint, entry.now, entry.wording_cleared)
        key = (asked, entry.sql, entry.expect, entry.split) if entry.roles else entry.id
        case = cases.get(key) or _case(entry, origin, catalog.dialect, seed)
        for caller in [entry.roles] if entry.roles else [(role,) for role in policy.roles]:
            allowed = policy.allows(caller, entry, reads)
            if entry.should_allow is not None and entry.should_allow != allowed:
                disputed.append(entry.id)
                allowed = entry.should_allow
            row = Row(roles=caller, attributes=dict(entry.attributes), should_allow=allowed, record=entry.record.index)
            cases[key] = case = replace(case, rows=(*case.rows, row))
    if disputed:
        warnings.append(
            f"In {name}, the policy and the recorded output disagree on whether to refuse {', '.join(disputed)}. "
            "The recorded output is kept."
        )
    return LabelledCases(policy.text, list(cases.values()), unusable, warnings)


async def _check_gold(
    entries: Sequence[SourceQuestion],
    read_all: Guard,
    origin: SourceDatabase,
    database: Database,
    advance: Callable[[], None],
) -> tuple[_Usable, list[UnusableQuestion]]:
    checked: dict[str, tuple[Sequence[str], tuple[str, str] | None]] = {}
    usable: _Usable = []
    unusable = []
    for entry in entries:
        key = digest(entry.sql, entry.attributes)
        if entry.expect:
            checked[key] = (), None
        elif key not in checked:
            verdict = read_all.check(entry.sql, [_READ_ALL], entry.attributes)
            checked[key] = verdict.reads, await _gold_error(verdict, entry, origin, database)
        reads, error = checked[key]
        if error:
            unusable.append(UnusableQuestion(entry.id, *error, entry.question))
        else:
            usable.append((entry, reads))
        advance()
    return usable, unusable


def _read_all_guard(catalog: Catalog, policy: Policy | None) -> Guard:
    """A guard with one more role, which may read all. What it refuses is wrong with the gold SQL, not with a role."""
    policy = policy or Policy.from_yaml(policy_text({_READ_ALL: {}}))
    wildcards = (f"{written_form(schema)}.*" if schema else "*" for schema in catalog.schemas)
    grants = tuple(GrantRule(_READ_ALL, SourceText(name, 0), (SourceText("*", 0),)) for name in wildcards)
    functions = frozenset(function for role in policy.roles.values() for function in role.functions)
    others = {f"_{name}": role for name, role in policy.roles.items()}  # kept for the attributes that they name
    roles = {**others, _READ_ALL: Role(_READ_ALL, 0, grants=grants, functions=functions)}
    return Guard(catalog, replace(policy, roles=roles, hidden=()))


async def _gold_error(
    verdict: Verdict, entry: SourceQuestion, origin: SourceDatabase, database: Database
) -> tuple[str, str] | None:
    if verdict.sql is None:
        return "gold_invalid", verdict.message
    try:
        sql = entry.sql if origin.file and not entry.attributes else verdict.sql
        result = await database.run(sql, max_rows=gold.MAX_ROWS, seconds=gold.SECONDS)
    except QueryError as error:
        return "gold_fails", str(error)
    return ("gold_too_large", f"It returns over {gold.MAX_ROWS:,} rows.") if result.truncated else None


def _case(entry: SourceQuestion, origin: SourceDatabase, dialect: str, seed: int) -> Case:
    meaning = entry.question.casefold().split() if entry.expect else gold.spelling(entry.sql, dialect)
    return Case(
        id=entry.id,
        database=entry.database,
        split=entry.split,
        question=entry.question,
        hint=entry.hint,
        now=entry.now,
        sql=entry.sql,
        ordered=not entry.expect and gold.is_ordered(entry.sql, dialect),
        cluster=digest(entry.database, meaning),
        draw=int(digest(seed, entry.database, entry.question), 16) / 16**16,
        file=entry.record.file.name,
        rows=(),
        synthetic=entry.synthetic,
        turns=entry.turns,
        wording_cleared=entry.wording_cleared,
        follows_clock=not origin.file and reads_clock(entry.sql),  # a benchmark's prompts stay the same on any day
        expect=entry.expect,
    )
