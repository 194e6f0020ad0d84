"""From "this role may not read that column" to the smallest change of the policy that says so."""

import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from policy.access import MASK_ORDER
from policy.catalog import Catalog, Table
from policy.errors import PolicyError
from policy.rules.binding import Binding
from policy.rules.names import NameSelection, written_form
from policy.rules.policy import Policy, SourceText
from policy.sql.table_nodes import short_name
from policy.tools.editing.splicing import rewrite

_SHARING = re.compile(r"&[\w-]|<<")  # an anchor or a merge key, or something that looks like one
_ROLES_BLOCK = re.compile(r"^roles: *(?:#.*)?\n(?: *(?:#.*)?\n)* +[^\s{?#]", re.MULTILINE)
_NEXT_SECTION = re.compile(r"[\"']?(?:version|tags|hidden|renames|upcoming|functions|tests)\b|\.\.\.|---")


@dataclass(frozen=True)
class GrantEdit:
    """What one role's own rules should come to give on one table. What is left out stays as it is."""

    role: str
    table: Table
    columns: Mapping[str, bool] = field(default_factory=dict)
    masks: Mapping[str, str] = field(default_factory=dict)
    """A column's kind of mask, or "" for none."""
    rows: str | None = None
    """The row filter, or "" for none. Without it, a new grant takes the filters that the role has on the table."""
    later_columns: bool | None = None
    """Whether the grant is written "*". To change this, give every column in `columns`."""
    revoke: bool = False


class EditResult(NamedTuple):
    text: str
    unmet: tuple[str, ...] = ()
    """What was asked for and could not be done, each with the reason."""


def edit_grants(policy: Policy, catalog: Catalog, edits: Sequence[GrantEdit]) -> EditResult:
    policy.held_by(edit.role for edit in edits)  # raises on an unknown one
    binding = Binding(catalog, policy)
    shared: set[int] = set()

    def change(roles: dict[str, Any], names: Container[str]) -> None:
        for number, edit in enumerate(edits):
            if edit.role in names and _comes_by_merge(binding, edit, roles):
                shared.add(number)
            elif edit.role in names:
                _GrantEditor(binding, edit, _section(_section(roles, edit.role), "tables")).apply()

    text = _rewrite_roles(policy, {edit.role for edit in edits}, change)
    edited = Binding(catalog, Policy.from_yaml(text))
    unmet = (line for number, edit in enumerate(edits) for line in _unmet(edited, edit, by_merge=number in shared))
    return EditResult(text, tuple(unmet))


def _rewrite_roles(policy: Policy, names: set[str], change: Callable[..., None]) -> str:
    """`change` is given the entries under `roles`, and the `names` of those to edit.

    A role that has its lines to itself is rewritten alone, since composing a large policy takes seconds.
    """
    lines = policy.text.split("\n")
    if not (spans := _role_spans(policy, lines)):
        return rewrite(policy.text, lambda document: change(document["roles"], names))
    for name in sorted(names, key=lambda name: spans[name].start, reverse=True):
        # A final line break belongs to a block scalar that ends there.
        written = rewrite("\n".join([*lines[spans[name]], ""]), partial(change, names=[name]))
        lines[spans[name]] = [written.removesuffix("\n")]
    return "\n".join(lines)


def _role_spans(policy: Policy, lines: list[str]) -> dict[str, slice]:
    """Each role's lines. There are none where roles may share text, or `roles` is not a plain block."""
    if not (policy.roles and _ROLES_BLOCK.search(policy.text)) or _SHARING.search(policy.text):
        return {}
    starts = [role.line - 1 for role in policy.roles.values()]
    after = (number for number in range(starts[-1], len(lines)) if _NEXT_SECTION.match(lines[number]))
    return dict(zip(policy.roles, map(slice, starts, [*starts[1:], next(after, len(lines))]), strict=True))


def _comes_by_merge(binding: Binding, edit: GrantEdit, roles: dict[str, Any]) -> bool:
    """Whether `<<` brings the role, its `tables`, or all or part of its grant on this table."""
    if edit.role not in roles:
        return True
    tables = roles[edit.role].get("tables") if isinstance(roles[edit.role], dict) else None
    if not isinstance(tables, dict):
        return bool(binding.policy.roles[edit.role].grants)
    entries = [tables.get(grant.source.table.text) for grant in binding.grants(edit.role, edit.table)]
    return any(entry is None or (isinstance(entry, dict) and "<<" in entry) for entry in entries)


def add_role(policy: Policy, name: str, inherits: Sequence[str] = ()) -> str:
    if not name.strip() or name in policy.roles:
        raise PolicyError(f"There is a role {name!r} already. Choose another name." if name else "Name the role.")
    role = {"inherits": list(inherits)} if inherits else {}
    return rewrite(policy.text, lambda document: _section(document, "roles").update({name: role}))


def _section(parent: dict[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(parent.get(key), dict):
        parent[key] = {}
    section: dict[str, Any] = parent[key]
    return section


class _GrantEntry:
    """One entry under a role's `tables`, in whichever of its forms it is written."""

    def __init__(self, tables: dict[str, Any], key: str) -> None:
        self._tables, self.key = tables, key

    def get(self, name: str) -> Any:
        written = self._tables.get(self.key, [])
        return (written if isinstance(written, dict) else {"columns": written}).get(name)

    def names(self, name: str) -> list[str]:
        value = self.get(name)
        if value is None:
            return ["*"] if name == "columns" else []
        return [value] if isinstance(value, str) else list(value)

    def set(self, name: str, value: Any) -> None:
        if value == (self.names(name) if isinstance(value, list) else self.get(name) or type(value)()):
            return
        written = self._tables.get(self.key, [])
        fields = written if isinstance(written, dict) else {"columns": written}
        fields[name] = "*" if value == ["*"] else value
        if not value and name != "columns":
            del fields[name]
            if "except" not in fields:
                fields.setdefault("columns", "*")
        self._tables[self.key] = fields if written is fields or len(fields) > 1 else fields["columns"]


class _GrantEditor:
    """A role's own rules for one table: the one that names it, and those for its whole schema."""

    def __init__(self, binding: Binding, edit: GrantEdit, tables: dict[str, Any]) -> None:
        self._binding, self._names, self._edit, self._tables = binding, binding.names, edit, tables
        self._table = table = edit.table
        self._hidden = binding.hidden.columns.get(table.key, set())
        bound = binding.grants(edit.role, table)
        self._given = {column for grant in bound for column in grant.columns}
        self._passed_over = {column for grant in bound for column in grant.passed_over}
        self._wide = [(_GrantEntry(tables, g.source.table.text), g) for g in bound if g.source.is_schema_wide]
        named = (grant.source.table.text for grant in bound if not grant.source.is_schema_wide)
        self._own = _GrantEntry(tables, next(named, written_form(*short_name(table, binding.catalog))))

    def apply(self) -> None:
        edit, own = self._edit, self._own
        if edit.revoke:
            self._tables.pop(own.key, None)
            for entry, _ in self._wide:
                entry.set("except", [*entry.names("except"), written_form(self._table.name)])
            return
        is_new = own.key not in self._tables
        if edit.later_columns is not None and not self._wide:
            listed = [name for name in own.names("columns") if name != "*"]
            beyond_star = {*self._hidden, *self._table.sources}
            named = [name for name in listed if self._names.column(name, self._table) in beyond_star]
            own.set("columns", ["*", *named] if edit.later_columns else listed)
        for column, granted in edit.columns.items():
            (self._give if granted else self._withhold)(column)
        if is_new and own.key in self._tables:
            self._keep_limits()
        for column, kind in edit.masks.items():
            if not kind or edit.columns.get(column, column in self._given):
                self._mask(column, kind)
        if edit.rows is not None and (own.key in self._tables or not self._wide):
            own.set("rows", edit.rows)

    def _keep_limits(self) -> None:
        """Grants add up, so a bare new one would open every row, and undo the masks on the role's whole schema."""
        binding, role, table = self._binding, self._edit.role, self._table
        wide = binding.schema_rules(role, table.schema)
        held = [grant.source for name in binding.policy.held_by([role]) for grant in binding.grants(name, table)]
        filters = list(dict.fromkeys(rule.rows.text.strip() if rule.rows else "" for rule in held or wide))
        if all(filters):
            # A filter may end in a comment.
            closed = (f"({text}\n)" if "--" in text or "#" in text else f"({text})" for text in filters)
            self._own.set("rows", filters[0] if len(filters) == 1 else " OR ".join(closed))
        masks: dict[str, Any] = {}
        for rule in wide:
            entry = _GrantEntry(self._tables, rule.table.text)
            for mask in sorted(rule.masks, key=lambda mask: MASK_ORDER.index(mask.kind), reverse=True):
                columns = sorted(self._select(entry, mask.column.text).columns_of(table))
                names = [mask.column.text] if columns and mask.column.tag else map(written_form, columns)
                masks |= dict.fromkeys(names, entry.get("masks")[mask.column.text])
        self._own.set("masks", masks)

    def _give(self, column: str) -> None:
        for entry, grant in self._wide:
            if column in grant.columns or self._drop(entry, "except", column):
                return
        self._drop(self._own, "except", column)
        if self._is_excepted(column):
            return
        listed = self._own.names("columns")
        by_star = "*" in listed and column not in self._hidden and column not in self._passed_over
        if not by_star and not any(self._names.column(name, self._table) == column for name in listed):
            self._own.set("columns", [*listed, written_form(column)])

    def _withhold(self, column: str) -> None:
        for entry, grant in self._wide:
            if column in grant.columns:
                entry.set("except", [*entry.names("except"), written_form(self._table.name, column)])
        own = self._own
        listed, excepted = own.names("columns"), own.names("except")
        kept = [name for name in listed if name == "*" or self._names.column(name, self._table) != column]
        own.set("columns", kept)
        if "*" in listed and column not in self._hidden and not self._is_excepted(column):
            own.set("except", [*excepted, written_form(column)])

    def _is_excepted(self, column: str) -> bool:
        own = self._own
        return any(column in self._select(own, name).columns_of(self._table) for name in own.names("except"))

    def _mask(self, column: str, kind: str) -> None:
        places = [(entry, written_form(self._table.name, column)) for entry, _ in self._wide]
        if self._own.key in self._tables:
            places.append((self._own, written_form(column)))
        for entry, name in places:
            others = {k: v for k, v in (entry.get("masks") or {}).items() if not self._means(entry, k, column)}
            entry.set("masks", others | ({name: kind} if kind else {}))

    def _drop(self, entry: _GrantEntry, key: str, column: str) -> bool:
        names = entry.names(key)
        entry.set(key, [name for name in names if not self._means(entry, name, column)])
        return entry.names(key) != names

    def _means(self, entry: _GrantEntry, name: str, column: str) -> bool:
        """Whether a name stands for this column alone, now and later."""
        many = name.startswith(("tag:", "*.")) or ".*." in name
        return not many and self._select(entry, name) == NameSelection(columns={self._table.key: {column}})

    def _select(self, entry: _GrantEntry, name: str) -> NameSelection:
        written = SourceText(str(name), 0)
        if written.tag is None and entry is self._own and (column := self._names.column(name, self._table)):
            return NameSelection(columns={self._table.key: {column}})
        return self._names.select(written, None if written.tag else self._table.schema)


def _unmet(binding: Binding, edit: GrantEdit, *, by_merge: bool) -> Iterator[str]:
    grants, label = binding.grants(edit.role, edit.table), binding.catalog.label
    wishes = {}
    for column, wanted in edit.columns.items():
        met = wanted == any(column in grant.columns for grant in grants)
        wishes[f"{'Granting' if wanted else 'Withholding'} {label(edit.table, column)}"] = met
    for column, kind in edit.masks.items():
        kinds = {g.masks[column].rule.kind if column in g.masks else "" for g in grants if column in g.columns}
        if kind and not (kinds or edit.columns.get(column)):
            yield (
                f"Masking {label(edit.table, column)} for {edit.role}: a mask applies only to a column that this grant "
                "gives. Tick the column too."
            )
        wishes[f"Changing the mask of {label(edit.table, column)}"] = kinds <= {kind}
    if edit.rows is not None:
        filters = {grant.source.rows.text if grant.source.rows else "" for grant in grants}
        wishes[f"Changing the row filter of {label(edit.table)}"] = filters <= {edit.rows}
    if edit.later_columns is not None:
        met = edit.later_columns == any(grant.source.has_every_column for grant in grants)
        wishes[f"Changing who gets later columns of {label(edit.table)}"] = met
    wishes[f"Revoking {label(edit.table)}"] = not (edit.revoke and grants)
    rules = " and ".join(str(grant.rule) for grant in grants) or f"roles.{edit.role}"
    if by_merge:
        reason = f"{rules} comes through `<<`, from text that others may share"
    else:
        reason = f"a tag or a wildcard in {rules} decides that"
    for wish in (wish for wish, met in wishes.items() if not met):
        yield f"{wish} for {edit.role}: {reason}. Change it in the YAML."
