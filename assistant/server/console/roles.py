"""The grid of columns and roles, and the form for one grant. Each edit becomes a draft, which goes to the review."""

from asyncio import to_thread
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Generic, TypeVar

from starlette.responses import Response

from assistant.errors import BadRequest, NotFound
from assistant.server.console.editing import open_draft, render, to_review
from assistant.server.console.page import MALFORMED_FORM, PageContext
from assistant.state.drafts import PolicyDraft
from policy import Table
from policy.catalog import fold
from policy.files import clean
from policy.tools import Grid
from policy.tools.editing import GrantEdit, add_role, edit_grants
from policy.tools.grid import TableCells

ROWS = 60
ROLES = 10
MASKS = ("nullify", "redact", "last4")

T = TypeVar("T")


@dataclass(frozen=True)
class ListPage(Generic[T]):
    """One page of a list."""

    everything: Sequence[T]
    size: int
    wanted: int

    @property
    def start(self) -> int:
        return self.wanted if self.wanted < len(self.everything) else 0

    @property
    def shown(self) -> Sequence[T]:
        return self.everything[self.start : self.start + self.size]


@dataclass(frozen=True)
class _TableBlock:
    table: Table
    columns: list[str]
    cells: list[TableCells]  # one for each role shown


async def grid(page: PageContext) -> Response:
    grid, revision = await _edited_grid(page)
    parts = [fold(part.strip()) for part in page.text("roles").split(",") if part.strip()] or [""]
    named = [role for role in grid.policy.roles if any(part in fold(role) for part in parts)]
    roles = ListPage(named, ROLES, page.number("role_at"))
    rows = ListPage(await to_thread(grid.search, page.text("q").strip()), ROWS, page.number("at"))
    blocks = await to_thread(_blocks, grid, rows.shown, roles.shown)
    return await render(
        page,
        "roles.html",
        grid=grid,
        revision=revision,
        roles=roles,
        rows=rows,
        blocks=blocks,
        boxes=_boxes(blocks, roles.shown),
    )


async def toggle(page: PageContext) -> Response:
    grid, base = await _edited_grid(page)
    ticked = set(page.fields.getlist("on"))
    changes: dict[tuple[str, Table], dict[str, bool]] = defaultdict(dict)
    try:
        [(roles, rows)] = page.unpacked("boxes")
        for row, (schema, table, column, states) in enumerate(rows):
            for place, (role, was) in enumerate(zip(roles, states, strict=True)):
                if (now := f"{row}.{place}" in ticked) != bool(was):
                    changes[str(role), _table(grid, schema, table, column)][column] = now
    except (ValueError, TypeError):
        raise BadRequest(MALFORMED_FORM) from None
    return await _review_edits(page, grid, base, [GrantEdit(*key, columns) for key, columns in changes.items()])


async def grant(page: PageContext) -> Response:
    grid, revision = await _edited_grid(page)
    role, table = _subject(page, grid)
    cells = grid.cells(role, table, table.column_names)
    own = _OwnRules(grid, role, table)
    return await render(
        page, "grant.html", grid=grid, revision=revision, role=role, table=table, cells=cells, own=own, masks=MASKS
    )


async def change_grant(page: PageContext) -> Response:
    grid, base = await _edited_grid(page)
    role, table = _subject(page, grid)
    if page.text("revoke"):
        return await _review_edits(page, grid, base, [GrantEdit(role, table, revoke=True)])
    own, ticked, columns, masks = _OwnRules(grid, role, table), set(page.fields.getlist("on")), {}, {}
    for place, column in enumerate(map(str, page.unpacked("column"))):
        _table(grid, *table.key, column)
        columns[column] = str(place) in ticked
        if (mask := page.text(f"mask.{place}")) != own.masks.get(column, ""):
            masks[column] = mask
    rows, later = clean(page.text("rows")).strip(), bool(page.text("later"))
    edit = GrantEdit(
        role,
        table,
        columns,
        masks,
        rows=None if own.grants and rows == own.rows else rows,
        later_columns=None if later == own.later_columns else later,
    )
    return await _review_edits(page, grid, base, [edit])


async def new_role(page: PageContext) -> Response:
    grid, base = await _edited_grid(page)
    parents = [str(parent) for parent in page.unpacked("inherits") if parent]
    text = await to_thread(add_role, grid.policy, page.text("name").strip(), parents)
    return await to_review(page, PolicyDraft(text, base))


async def _edited_grid(page: PageContext) -> tuple[Grid, int]:
    """With the revision that an edit of it is based on."""
    if (draft := await open_draft(page)) and draft.base:
        return await page.admin.grid(page.database, draft.base, draft.text)
    return await page.admin.grid(page.database, page.number("base"))


class _OwnRules:
    """A role's own rules for a table, as the form shows them."""

    def __init__(self, grid: Grid, role: str, table: Table) -> None:
        self.grants = grants = grid.own_grants(role, table)
        self.rows = next((grant.source.rows.text.strip() for grant in grants if grant.source.rows), "")
        self.later_columns = any(grant.source.has_every_column for grant in grants)
        self.masks = {column: mask.rule.kind for grant in grants for column, mask in grant.masks.items()}


def _blocks(grid: Grid, rows: Sequence[tuple[Table, str | None]], roles: Sequence[str]) -> list[_TableBlock]:
    blocks = []
    for table, its_rows in groupby(rows, key=lambda row: row[0]):
        columns = [column for _, column in its_rows if column is not None]
        blocks.append(_TableBlock(table, columns, [grid.cells(role, table, columns) for role in roles]))
    return blocks


def _boxes(blocks: Sequence[_TableBlock], roles: Sequence[str]) -> object:
    """What the form's boxes, named `ROW.ROLE`, stand for, and which were ticked. A browser sends only ticks."""
    rows = [
        [*block.table.key, column, [int(cells.columns[column].own) for cells in block.cells]]
        for block in blocks
        for column in block.columns
    ]
    return [roles, rows]


def _subject(page: PageContext, grid: Grid) -> tuple[str, Table]:
    query = page.request.query_params
    return query.get("role", ""), _table(grid, query.get("schema", ""), query.get("table", ""))


def _table(grid: Grid, schema: str, name: str, column: str | None = None) -> Table:
    table = grid.catalog.table(name, schema)
    if table is None or (column is not None and table.column(column) is None):
        missing = f"{name}.{column}" if table else name
        raise NotFound(f"The database has no {missing[:200]!r} now. Open Roles again to see what it has.")
    return table


async def _review_edits(page: PageContext, grid: Grid, base: int, edits: Sequence[GrantEdit]) -> Response:
    text, unmet = await to_thread(edit_grants, grid.policy, grid.catalog, edits)
    return await to_review(page, PolicyDraft(text, base, unmet=unmet))
