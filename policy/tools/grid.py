"""A policy as a grid of columns and roles. A cell is worked out only when it is asked for."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from sqlglot import exp

from policy.access import MASK_ORDER, Access, Grant, Mask
from policy.catalog import Catalog, Table, fold
from policy.rules.binding import Binding, BoundGrant
from policy.rules.policy import Policy


@dataclass(frozen=True)
class Cell:
    """What a role gets of one column, or of a table, when it has every attribute."""

    own: bool = False
    """The role's own rules give it."""
    inherited: tuple[str, ...] = ()
    """The other roles whose rules give it."""
    filters: tuple[str, ...] = ()
    """A row is seen when any of these holds. Empty for all rows."""
    mask: str = ""
    suspended: bool = False
    """Every rule that gives it has a name that no longer resolves."""
    excepted_by: str = ""
    """The tag by which the role's own rules withhold it."""
    computed_from: tuple[str, ...] = ()
    """The withheld or masked columns for whose sake the role's own "*" does not give this generated one."""


@dataclass(frozen=True)
class TableCells:
    table: Cell
    readable: int
    """How many of all its columns."""
    columns: dict[str, Cell]


class Grid:
    """For an admin, since it shows hidden names and the text of filters."""

    def __init__(self, catalog: Catalog, policy: Policy) -> None:
        self.catalog = catalog
        self.policy = policy
        self._binding = Binding(catalog, policy)

    def search(self, text: str) -> Sequence[tuple[Table, str | None]]:
        """Each column whose `table.column` holds the text, in the catalog's order. None is a table without any."""
        wanted = fold(text)
        if not wanted:
            return self._rows
        return [row for label, row in zip(self._labels, self._rows, strict=True) if wanted in label]

    def cells(self, role: str, table: Table, columns: Iterable[str]) -> TableCells:
        bound = [grant for name in self.policy.held_by([role]) for grant in self._binding.grants(name, table)]
        if not bound:
            return TableCells(Cell(), 0, dict.fromkeys(columns, Cell()))
        access = Access(table, tuple(_shape(grant) for grant in bound if not grant.stale))
        cells = {column: self._cell(role, bound, access, column) for column in columns}
        return TableCells(self._cell(role, bound, access, None), len(access.columns), cells)

    def own_grants(self, role: str, table: Table) -> Sequence[BoundGrant]:
        self.policy.held_by([role])  # raises on an unknown one
        return self._binding.grants(role, table)

    def is_hidden(self, table: Table, column: str | None = None) -> bool:
        return (table.key, column) in self._binding.secrets

    @cached_property
    def _rows(self) -> list[tuple[Table, str | None]]:
        return [(table, column) for table in self.catalog.tables for column in table.column_names or [None]]

    @cached_property
    def _labels(self) -> list[str]:
        return [fold(self.catalog.label(*row)) for row in self._rows]

    def _cell(self, role: str, bound: list[BoundGrant], access: Access, column: str | None) -> Cell:
        giving = [grant for grant in bound if column is None or column in grant.columns]
        holding = [grant for grant in giving if not grant.stale]
        givers = dict.fromkeys(grant.source.role for grant in giving)
        filtered = access.is_filtered([] if column is None else [column])
        masks = [g.masks[column].rule.kind for g in holding if column in g.masks] if column else []
        held_back = {name for g in bound if column and g.source.role == role for name in g.passed_over.get(column, ())}
        return Cell(
            own=role in givers,
            inherited=tuple(name for name in givers if name != role),
            filters=tuple(dict.fromkeys(g.source.rows.text for g in holding if filtered and g.source.rows)),
            mask=min(masks, key=MASK_ORDER.index) if column and masks and access.is_masked(column) else "",
            suspended=bool(giving) and not holding,
            excepted_by="" if role in givers or column is None else self._tag(role, access.table, column),
            computed_from=() if role in givers else tuple(sorted(held_back)),
        )

    def _tag(self, role: str, table: Table, column: str) -> str:
        for grant in self._binding.grants(role, table):
            for name in grant.source.excepted if column in grant.excepted else ():
                if name.tag is not None and column in self._binding.names.select(name).columns_of(table):
                    return name.tag
        return ""


def _shape(grant: BoundGrant) -> Grant:
    """With stand-ins for its SQL, so that `Access` says what the grants mean together, as it does for the guard."""
    masks = {column: Mask(mask.rule.kind, exp.null(), exp.null()) for column, mask in grant.masks.items()}
    return Grant(grant.rule, grant.columns, None if grant.rows is None else exp.true(), masks)
