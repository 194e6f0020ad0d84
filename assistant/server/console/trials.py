"""Try a question or a statement as one role, or as two side by side."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby, takewhile
from typing import Any

from starlette.responses import Response

from assistant.errors import BadRequest
from assistant.harness import Step
from assistant.messages import Ask, Statement
from assistant.server.console.page import PageContext
from assistant.server.http.requests import report_failure, while_connected
from assistant.service.request import Trial
from assistant.text import confidence_text, typed_attribute
from policy import Policy
from policy.files import clean
from policy.verdict import Reference

_MAX_ROWS = 50
_RULE_LINES = 8
_SIDES = ("a", "b")
_NAME = r"""(?:"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\]|[\w$]+|\S)"""
_REFERENCE = re.compile(rf"{_NAME}(?:\.{_NAME})*")
_RULE = re.compile(r"(.*) \(line (\d+)\)", re.DOTALL)


@dataclass(frozen=True)
class _RoleTrial:
    role: str
    trial: Trial | None = None
    error: str = ""


async def form(page: PageContext) -> Response:
    grid, _ = await page.admin.grid(page.database)
    return await _render(page, grid.policy, [])


async def run(page: PageContext) -> Response:
    grid, _ = await page.admin.grid(page.database)
    chosen = [(side, str(role)) for side in _SIDES for role in page.unpacked(f"{side}.role") if role]
    if not chosen:
        raise BadRequest("Choose a role to try this as.")
    trying = asyncio.gather(*(_try(page, grid.policy, side, role) for side, role in chosen))
    return await _render(page, grid.policy, await while_connected(page.request, trying))


async def _try(page: PageContext, policy: Policy, side: str, role: str) -> _RoleTrial:
    typed = {name: page.text(f"{side}.attribute.{name}").strip() for name in policy.attribute_names}
    attributes = {name: typed_attribute(text) for name, text in typed.items() if text}
    scope: dict[str, Any] = {"database": page.database, "roles": [role], "attributes": attributes}
    kind = Statement if page.text("kind") == "sql" else Ask
    request = kind(clean(page.text("text")), max_rows=_MAX_ROWS, **scope)
    try:
        return _RoleTrial(role, await page.replica.service.trial(page.caller, request, execute=bool(page.text("rows"))))
    except Exception as error:
        return _RoleTrial(role, error=report_failure(error, page.request, page.caller).message)


async def _render(page: PageContext, policy: Policy, sides: Sequence[_RoleTrial]) -> Response:
    return await page.render(
        "try.html", policy=policy, sides=sides, marked=_marked, rule_of=_rule, runs=_runs, confidence=confidence_text
    )


def _runs(steps: Sequence[Step]) -> list[tuple[Step, int]]:
    """Samples that agree repeat a step."""
    return [(step, len(list(alike))) for step, alike in groupby(steps)]


def _marked(sql: str, references: Sequence[Reference]) -> Iterator[tuple[str, list[str]]]:
    """The statement in pieces, each with the withheld names that it reads."""
    lines = [0, *accumulate(len(line) + 1 for line in sql.split("\n"))]
    places: dict[int, list[str]] = {}
    for reference in references:
        places.setdefault(lines[reference.line - 1] + reference.column - 1, []).append(reference.name)
    done = 0
    for start, names in sorted(places.items()):
        if start >= done and (found := _REFERENCE.match(sql, start)):
            yield sql[done:start], []
            yield found[0], names
            done = found.end()
    yield sql[done:], []


def _rule(policy: Policy, rule: str) -> tuple[str, int, str]:
    """Its name, its line, and the start of its text."""
    if not (found := _RULE.fullmatch(rule)):
        return rule, 0, ""
    first, *rest = policy.text.split("\n")[int(found[2]) - 1 :][:_RULE_LINES]
    indent = len(first) - len(first.lstrip())
    lines = [first, *takewhile(lambda line: line.startswith(" " * (indent + 1)), rest)]
    return found[1], int(found[2]), "\n".join(line[indent:][:300] for line in lines)
