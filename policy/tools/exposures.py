"""Lint's warnings of a grant that shows what the role lacks elsewhere: through a view, an expression or a key."""

from collections.abc import Iterator, Sequence

from policy.catalog import Table
from policy.rules.binding import Binding, BoundGrant
from policy.rules.names import NameSelection
from policy.rules.policy import GrantRule
from policy.rules.views import revealed

Exposure = tuple[GrantRule, str, str]  # the grant, the warning's code, and its message


class GrantsByTable(dict[Table, list[BoundGrant]]):
    """The grants that hold for a role on any table, inherited ones too. Each table's are found when asked for."""

    def __init__(self, binding: Binding, role: str) -> None:
        self._binding = binding
        self.roles = binding.policy.held_by([role])

    def __missing__(self, table: Table) -> list[BoundGrant]:
        self[table] = [grant for role in self.roles for grant in self._binding.grants(role, table) if not grant.stale]
        return self[table]


class ExposureFinder:
    def __init__(self, binding: Binding) -> None:
        self._binding = binding
        self._catalog = binding.catalog
        # A grant that many roles inherit is reported once, for the first.
        self._reported: set[object] = set()

    def on_table(self, role: str, table: Table, rights: GrantsByTable) -> Iterator[Exposure]:
        grants = rights[table]
        if table.is_view:
            yield from self._view(role, table, rights) if grants else self._view_passed_over(role, table)
        if grants:
            yield from self._generated(role, table, grants)
            yield from self._inheritance(role, table, rights)
            yield from self._unfiltered_child(role, table, rights)

    def _view(self, role: str, view: Table, rights: GrantsByTable) -> Iterator[Exposure]:
        rule, label = rights[view][0].source, self._catalog.label(view)
        reads = revealed(view, frozenset(c for grant in rights[view] for c in grant.columns), self._catalog)
        if reads is None:
            if not any(self._binding.acknowledges(grant.source, view) for grant in rights[view]):
                message = f"what the view {label} shows cannot be worked out. Read it, then add `exposes: [{label}]`."
                yield rule, "view_unreadable", message
            return
        exposed = sorted(
            self._catalog.label(table, column)
            for table, column in reads
            if not any(other.gives_plainly(column) and other.rows is None for other in rights[table])
            and not any(self._binding.acknowledges(grant.source, table, column) for grant in rights[view])
        )
        if exposed and self._is_news(rule.table.line, view.key, *exposed):
            yield rule, "view_exposes", _exposes(f"the view {label}", exposed, role)

    def _view_passed_over(self, role: str, view: Table) -> Iterator[Exposure]:
        label = self._catalog.label(view)
        for rule, shown in self._binding.passing_over(role, view):
            start, end = f"{rule.table.text} does not grant the view {label}", "Name it in `except`, or else"
            if shown is None:
                message = f"{start}: what it shows cannot be worked out. {end} read it and add `exposes: [{label}]`."
                yield rule, "view_unreadable", message
            else:
                names = ", ".join(sorted(self._catalog.label(*read) for read in shown))
                yield rule, "view_exposes", f"{start}: it would expose {names}. {end} add `exposes: [{names}]`."

    def _generated(self, role: str, table: Table, grants: Sequence[BoundGrant]) -> Iterator[Exposure]:
        for grant in grants:
            for column in filter(grant.shows, table.sources):
                exposed = sorted(
                    self._catalog.label(table, source)
                    for source in table.sources[column] - grant.passed_over.keys()
                    if not any(other.gives_plainly(source) and _has_rows_of(other, grant) for other in grants)
                    and not self._binding.acknowledges(grant.source, table, source)
                )
                if exposed and self._is_news(grant.source.table.line, table.key, column):
                    what = f"the generated column {self._catalog.label(table, column)}"
                    yield grant.source, "view_exposes", _exposes(what, exposed, role)

    def _inheritance(self, role: str, table: Table, rights: GrantsByTable) -> Iterator[Exposure]:
        """A child's rows are its parent's too, so either one can go round what restricts the other."""
        catalog = self._catalog
        relatives = [(child, "parent_exposes", "the rows of its child") for child in catalog.descendants(table)]
        relatives += [(parent, "child_exposes", "rows of its parent") for parent in catalog.ancestors(table)]
        withheld = self._withheld_by_name(role, table, [relative for relative, _, _ in relatives])
        for relative, code, rows in relatives:
            for grant in rights[table]:
                shared = [column for column in relative.column_names if column in grant.columns]
                if others := rights[relative]:
                    exposed = [name for name in shared if not any(_covers(other, grant, name) for other in others)]
                else:
                    restricted = withheld.columns_of(relative) - withheld.columns.get(table.key, set())
                    exposed = [name for name in shared if name in restricted]
                exposed = [name for name in exposed if not self._binding.acknowledges(grant.source, relative, name)]
                if exposed and self._is_news(grant.source.table.line, table.key, relative.key):
                    other = catalog.label(relative)
                    message = (
                        f"{catalog.label(table)} shows {', '.join(exposed)} for {rows} {other}, which {role!r} cannot "
                        f"read there in full. Narrow this grant too or, if that is meant, add `exposes: [{other}]`."
                    )
                    yield grant.source, code, message

    def _withheld_by_name(self, role: str, table: Table, relatives: Sequence[Table]) -> NameSelection:
        """What is hidden, or is left out of or masked in a wildcard that the role holds on these tables' schemas."""
        binding, withheld = self._binding, NameSelection()
        if relatives:
            withheld.add(binding.hidden)
            for schema in {relative.schema for relative in (table, *relatives)}:
                rules = (rule for held in binding.policy.held_by([role]) for rule in binding.schema_rules(held, schema))
                for name in (name for rule in rules for name in (*rule.excepted, *(m.column for m in rule.masks))):
                    withheld.add(binding.names.select(name, None if name.tag else schema))
        return withheld

    def _unfiltered_child(self, role: str, child: Table, rights: GrantsByTable) -> Iterator[Exposure]:
        catalog = self._catalog
        # Foreign keys are not inherited, though the rows that they describe are.
        holders = (child, *catalog.ancestors(child), *catalog.descendants(child))
        keys = (key for holder in holders for key in holder.foreign_keys if all(map(child.column, key.columns)))
        targets = dict.fromkeys(target for key in keys if (target := catalog.table(key.table, key.schema)))
        for parent in (parent for target in targets for parent in (target, *catalog.ancestors(target))):
            if not rights[parent] or any(grant.rows is None for grant in rights[parent]):
                continue
            for rule in (grant.source for grant in rights[child] if grant.rows is None):
                if not self._binding.acknowledges(rule, parent) and self._is_news(rule.table.line, child, parent):
                    below, above = catalog.label(child), catalog.label(parent)
                    message = (
                        f"{role!r} sees only some rows of {above}, yet all of {below}, which refers to it. "
                        f"Give {below} `rows` too or, if that is meant, add `exposes: [{above}]`."
                    )
                    yield rule, "unfiltered_child", message

    def _is_news(self, *key: object) -> bool:
        is_news = key not in self._reported
        self._reported.add(key)
        return is_news


def _has_rows_of(grant: BoundGrant, other: BoundGrant) -> bool:
    return grant.source.rows in (None, other.source.rows)


def _covers(grant: BoundGrant, other: BoundGrant, column: str) -> bool:
    """Whether a grant shows as much of a column as the other does."""
    alike = column in grant.columns and column in other.masks and (grant.shows(column) or not other.shows(column))
    return _has_rows_of(grant, other) and (grant.gives_plainly(column) or alike)


def _exposes(what: str, exposed: Sequence[str], role: str) -> str:
    return (
        f"{what} exposes {', '.join(exposed)}, which {role!r} cannot read in full. "
        f"If it shows no more than is meant, add `exposes: [{', '.join(exposed)}]` to the grant."
    )
