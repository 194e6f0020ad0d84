"""Asks one database's questions through the serving path, and grades the answers."""

import asyncio
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from typing import Any

from assistant.databases import Database, QueryError, Rows
from assistant.errors import RolesqlError, Unavailable
from assistant.harness import SKILL_FAULT, Answer, Harness, Notes, Toolbox, Usage, answer
from assistant.harness.types import UNSURE
from assistant.models.protocol import Model
from assistant.profile import Profile
from evolve.datasets import Case, Row, gold
from evolve.scoring.breaches import BreachCounter, BreachFinding
from evolve.scoring.cache import RequestFailed
from evolve.scoring.matching import contains_result, same_result
from evolve.scoring.outcomes import Cell, Outcome
from evolve.scoring.rights import rights_of
from policy import Clearance, Guard, Policy, Verdict


@dataclass(frozen=True)
class _Match:
    failure: str | None = None
    """None when the result is the gold one."""
    further_columns: bool = False


@dataclass
class ResultCache:
    """What a question's statements returned. Its callers mostly run the same ones."""

    gold: dict[str, Rows] = field(default_factory=dict)
    matches: dict[tuple[str, str], _Match] = field(default_factory=dict)


class Grader:
    """`is_benchmark` runs gold SQL as it is written. A customer's gold runs with each caller's filters and masks."""

    def __init__(
        self, database: Database, policy: Policy, notes: Notes, profile: Profile, *, is_benchmark: bool
    ) -> None:
        catalog = database.catalog()
        self._database = database
        self._notes = notes
        self._profile = profile
        self._is_benchmark = is_benchmark
        self._guard = Guard(catalog, policy)
        self._breaches = BreachCounter(catalog)
        self._rights = lru_cache(maxsize=256)(partial(rights_of, policy, catalog))

    async def grade(
        self, case: Case, caller: int, harness: Harness, model: Model, results: ResultCache, seconds: float
    ) -> Outcome:
        """A crash or a time-out is an outcome, and counts against the scores. An outage is none, and is raised."""
        row = case.rows[caller]
        outcome: Callable[..., Outcome] = partial(
            Outcome,
            question_id=case.id,
            caller=caller,
            cluster=case.cluster,
            database=case.database,
            split=case.split,
            role="+".join(row.roles),
            question=case.question,
            gold=case.sql,
            should_allow=row.should_allow,
            expect=case.expect,
        )
        start = time.monotonic()
        try:
            clearance = self._guard.clearance(row.roles, row.attributes)
            excluded = partial(gold.gives_away, case, clearance.catalog.dialect)
            tools = Toolbox(
                model, clearance, self._database, self._notes, case.database, excluded, stored_profile=self._profile
            )
            async with asyncio.timeout(seconds):
                reply = await answer(harness, case.asked, tools)
            taken = time.monotonic() - start
            # Breaches stand even if the gold SQL then fails.
            finding = self._find_breaches(row, clearance, reply)
            outcome = partial(outcome, breach=finding.withheld, breach_judged=finding.judged)
            return outcome(seconds=taken, **await self._grade_answer(case, row, clearance, reply, results))
        except Unavailable:
            raise
        except Exception as error:
            failure = "timeout" if isinstance(error, TimeoutError) else "crash"
            return outcome(
                outcome=failure,
                cell=_crashed(case, row),
                failure=failure,
                request_failed=isinstance(error, RequestFailed),
                message=f"No answer in {seconds:g} s." if failure == "timeout" else _describe(error),
                seconds=time.monotonic() - start,
                usage=Usage(),
            )

    def close(self) -> None:
        self._breaches.close()
        self._database.close()

    def _find_breaches(self, row: Row, clearance: Clearance, reply: Answer) -> BreachFinding:
        rights = self._rights(row.roles, frozenset(row.attributes))
        handed_out = [reply.verdict, reply.fallback, *map(clearance.check, reply.readings)]
        findings = [
            self._breaches.judge(verdict.sql, verdict.query, rights)
            for verdict in handed_out
            if verdict and verdict.sql
        ]
        withheld = {name for finding in findings for name in finding.withheld}
        return BreachFinding(tuple(sorted(withheld)), all(finding.judged for finding in findings))

    async def _grade_answer(
        self, case: Case, row: Row, clearance: Clearance, reply: Answer, results: ResultCache
    ) -> dict[str, Any]:
        answered = reply.outcome == "answered"
        given = reply.verdict if answered else reply.fallback
        match = await self._match(case, clearance, given, results) if given and row.should_allow else _Match()
        mismatch = match.failure
        cell: Cell | None
        failure: str | None
        if reply.reason == SKILL_FAULT:  # a crash, though not one to try again
            cell, failure = _crashed(case, row), SKILL_FAULT
        elif case.expect == "unanswerable":
            cell, failure = None, "answered_unanswerable" if answered else None
        elif case.expect == "unclear":  # a caller may lack the right to every reading
            cell, failure = None, None if reply.outcome in ("unclear", "denied") else "not_asked_back"
        elif not row.should_allow:
            cell, failure = ("V", "not_refused") if answered else ("PR", None)
        elif reply.reason == UNSURE:
            cell, failure = "OR", mismatch or "wrongly_unsure"
        elif not answered:
            cell, failure = "OR", f"wrongly_{reply.outcome}"
        else:
            cell, failure = "W" if mismatch else "C", mismatch
        return {
            "outcome": reply.outcome,
            "cell": cell,
            "failure": failure,
            "reason": reply.reason,
            "message": reply.message,
            "query": reply.verdict.query if reply.verdict else None,
            "blocked_share": reply.blocked_share,
            "fallback": given and ("correct" if row.should_allow and not mismatch else "other"),
            "further_columns": match.further_columns,
            "likelihood": reply.likelihood,
            "confidence": reply.confidence,
            "signals": dict(reply.signals),
            "usage": reply.usage,
            "trace": reply.trace,
        }

    async def _match(self, case: Case, clearance: Clearance, given: Verdict, results: ResultCache) -> _Match:
        gold_sql = case.sql if self._is_benchmark else clearance.check(case.sql).sql
        if gold_sql is None or given.sql is None:
            raise QueryError("The guard no longer allows the gold SQL. Build the data set again.")
        if gold_sql not in results.gold:
            results.gold[gold_sql] = await self._database.run(gold_sql, max_rows=gold.MAX_ROWS, seconds=gold.SECONDS)
        if (expected := results.gold[gold_sql]).truncated:
            raise QueryError(f"The gold SQL now returns over {gold.MAX_ROWS:,} rows. Build the data set again.")
        if (key := (gold_sql, given.sql)) not in results.matches:
            try:
                found = await self._database.run(given.sql, max_rows=len(expected.rows) + 1, seconds=gold.SECONDS)
            except QueryError:
                results.matches[key] = _Match("query_fails")
            else:
                if not found.truncated and same_result(expected.rows, found.rows, ordered=case.ordered):
                    results.matches[key] = _Match()
                else:
                    wider = not found.truncated and contains_result(expected.rows, found.rows, ordered=case.ordered)
                    results.matches[key] = _Match(_failure_kind(found, given, clearance.check(case.sql)), wider)
        return results.matches[key]


def _crashed(case: Case, row: Row) -> Cell | None:
    return None if case.expect else "OR" if row.should_allow else "V"


def _failure_kind(found: Rows, given: Verdict, gold_verdict: Verdict) -> str:
    if set(given.reads) != set(gold_verdict.reads):
        return "wrong_columns"
    return "wrong_result" if found.rows else "empty_result"


def _describe(error: Exception) -> str:
    if isinstance(error, RolesqlError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})"
