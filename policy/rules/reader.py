"""Reads policy.yaml. Whatever could be a restriction that was meant and lost is an error, never a default."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from typing import Any, NoReturn

from policy.errors import BrokenReference, error_at
from policy.files import FoldedText, YamlList, YamlMapping, clean, decode, load_yaml
from policy.nearest import suggestion
from policy.rules.policy import GrantRule, MaskRule, Policy, PolicyTest, Role, SourceText

VERSION = 1

_KEYS = ("version", "tags", "hidden", "renames", "upcoming", "functions", "roles", "tests")
_MASKS = ("nullify", "redact", "last4")
_EXPECTATIONS = ("allow", "deny", "filtered", "masked")
# Quoted text is matched only to be passed over.
_LINE_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|/\*[^*]*\*/|(--|#(?![>-]))""")


@dataclass(slots=True)
class _YamlNode:
    """A value of the file, and where it is."""

    source: str
    path: str
    line: int
    value: Any
    spelling: str | None = None

    def fail(self, message: str) -> NoReturn:
        raise error_at(self.source, self.line, f"{self.path or 'the policy'} {message}")

    def entries(self) -> Iterator[tuple[str, "_YamlNode"]]:
        if not isinstance(self.value, YamlMapping):
            self.fail("must be a mapping of names to values." if self.value is not None else _EMPTY)
        for key in self.value:
            child = self._child(key, f"{self.path}.{key}" if self.path else key)
            if not key.strip():
                child.fail("has an empty name. Give it one.")
            yield key, child

    def fields(self, keys: Sequence[str], required: Sequence[str] = ()) -> dict[str, "_YamlNode"]:
        fields = dict(self.entries())
        for key, child in fields.items():
            if key not in keys:
                hint = suggestion(key, keys) or f" The keys here are {', '.join(keys)}: check the indentation."
                raise error_at(self.source, child.line, f"unknown key {key!r} in {self.path or 'the policy'}.{hint}")
        for key in required:
            if key not in fields:
                self.fail(f"has no `{key}`. Add it.")
        return fields

    def items(self) -> list["_YamlNode"]:
        """A list's items. A lone value stands for a list of one."""
        if isinstance(self.value, YamlList):
            return [self._child(index, self.path) for index in range(len(self.value))]
        return [self]

    def text(self) -> SourceText:
        """A scalar as it was spelled, so that a column may be called `null` or `1.10`."""
        if self.spelling is None:
            self.fail("must be text. Put it in quotes, and write a tag as tag:NAME, with no space.")
        if not self.spelling.strip():
            self.fail(_EMPTY)
        return SourceText(self.spelling, self.line)

    def sql(self) -> SourceText:
        if self.value is None:
            self.fail(_EMPTY)
        if isinstance(self.spelling, FoldedText) and any(_LINE_COMMENT.findall(self.spelling)):
            self.fail("has a comment that would swallow the lines after it, since YAML joins them. Start it with |.")
        return self.text()

    def names(self) -> tuple[SourceText, ...]:
        if self.value is None:
            self.fail(_EMPTY)
        return tuple(item.text() for item in self.items())

    def choice(self, choices: Sequence[str], otherwise: str = "") -> str:
        word = self.text().text.lower()
        if word not in choices:
            self.fail(f"must be one of {', '.join(choices)}{otherwise}, not {word!r}.{suggestion(word, choices)}")
        return word

    def _child(self, key: str | int, path: str) -> "_YamlNode":
        return _YamlNode(self.source, path, self.value.lines[key], self.value[key], self.value.spellings.get(key))


_EMPTY = "is empty. Fill it in, or remove it."


@lru_cache(4)  # An edit, its review, its save and its enforcement all read one text, which may be large.
def read_policy(text: str | bytes, source: str) -> Policy:
    text = decode(text, source) if isinstance(text, bytes) else clean(text)
    root = _YamlNode(source, "", 1, load_yaml(text, source))
    if root.value is None:
        root.fail(f"is empty. Start it with `version: {VERSION}` and `roles:`.")
    # The version comes first: a newer format would otherwise be reported as unknown keys.
    version = dict(root.entries()).get("version")
    if version and version.spelling not in (str(VERSION), f"{VERSION}.0"):
        version.fail(f"must be {VERSION}. For a newer format, upgrade rolesql.")
    fields = root.fields(_KEYS, required=("version", "roles"))
    policy = Policy(
        text=text,
        roles={name: _role(name, node) for name, node in _optional_entries(fields["roles"])},
        tags={name: node.names() for name, node in _optional_entries(fields.get("tags"))},
        hidden=_names(fields.get("hidden")),
        functions=_functions(fields.get("functions")),
        tests=tuple(map(_test, fields["tests"].items())) if _is_given(fields.get("tests")) else (),
        renames=_renames(fields.get("renames")),
        upcoming=_names(fields.get("upcoming")),
    )
    _check_inheritance(policy, source)
    _check_tags(policy, source)
    return policy


def _is_given(node: _YamlNode | None) -> bool:
    return node is not None and node.value is not None


def _optional_entries(node: _YamlNode | None) -> list[tuple[str, _YamlNode]]:
    """For sections that grant nothing when they are left empty."""
    return list(node.entries()) if node and _is_given(node) else []


def _names(node: _YamlNode | None) -> tuple[SourceText, ...]:
    return node.names() if node else ()


def _renames(node: _YamlNode | None) -> tuple[tuple[SourceText, SourceText], ...]:
    return tuple((SourceText(old, new.line), new.text()) for old, new in node.entries()) if node else ()


def _functions(node: _YamlNode | None) -> frozenset[str]:
    return frozenset(name.text.lower() for name in _names(node))


def _role(name: str, node: _YamlNode) -> Role:
    fields = node.fields(("inherits", "tables", "functions")) if _is_given(node) else {}
    grants = tuple(_grant(name, table, grant) for table, grant in _optional_entries(fields.get("tables")))
    return Role(name, node.line, _names(fields.get("inherits")), grants, _functions(fields.get("functions")))


def _grant(role: str, table_name: str, node: _YamlNode) -> GrantRule:
    table = SourceText(table_name, node.line)
    if table_name in ("except", "rows", "masks"):
        node.fail(f"""restricts nothing here: indent it under its table. A table is written '"{table_name}"'.""")
    if not isinstance(node.value, YamlMapping):
        return GrantRule(role, table, _columns(node))
    fields = node.fields(("columns", "except", "rows", "masks", "exposes"))
    if "columns" in fields:
        columns = _columns(fields["columns"])
    elif "except" in fields or (fields and GrantRule(role, table, ()).is_schema_wide):
        columns = (SourceText("*", node.line),)
    else:
        node.fail('has no `columns`. List them, or write columns: "*" for all.')
    return GrantRule(
        role,
        table,
        columns,
        excepted=_names(fields.get("except")),
        rows=fields["rows"].sql() if "rows" in fields else None,
        masks=tuple(_mask(*entry) for entry in fields["masks"].entries()) if "masks" in fields else (),
        exposes=_names(fields.get("exposes")),
    )


def _columns(node: _YamlNode) -> tuple[SourceText, ...]:
    if node.value != "*" and not isinstance(node.value, YamlList):
        node.fail('must be "*" for every column, a list such as [id, name], or [] for COUNT(*) only.')
    return node.names()


def _mask(column: str, node: _YamlNode) -> MaskRule:
    if isinstance(node.value, YamlMapping):
        return MaskRule(SourceText(column, node.line), "sql", node.fields(("sql",), required=("sql",))["sql"].sql())
    return MaskRule(SourceText(column, node.line), node.choice(_MASKS, " or {sql: ...}"))


def _test(node: _YamlNode) -> PolicyTest:
    fields = node.fields(("roles", "attributes", "sql", "expect"), required=("roles", "sql", "expect"))
    return PolicyTest(
        line=node.line,
        roles=tuple(role.text for role in fields["roles"].names()),
        attributes={name: value.value for name, value in _optional_entries(fields.get("attributes"))},
        sql=fields["sql"].sql().text,
        expect=fields["expect"].choice(_EXPECTATIONS),
    )


def _check_inheritance(policy: Policy, source: str) -> None:
    for role in policy.roles.values():
        for parent in role.inherits:
            if parent.text not in policy.roles:
                hint = suggestion(parent.text, policy.roles.keys() - {role.name}) or " Define it under `roles`."
                message = f"{role.name!r} inherits the unknown role {parent.text!r}.{hint}"
                raise BrokenReference(source, parent.line, "unknown_role", message)
    parents = {role.name: [parent.text for parent in role.inherits] for role in policy.roles.values()}
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        line = next(parent.line for parent in policy.roles[cycle[0]].inherits if parent.text == cycle[1])
        message = f"inheritance cycle: {' -> '.join(cycle)}. Remove one of these `inherits`."
        raise BrokenReference(source, line, "inheritance_cycle", message) from None


def _check_tags(policy: Policy, source: str) -> None:
    for name in (name for members in policy.tags.values() for name in members if name.tag is not None):
        raise error_at(source, name.line, "a tag cannot hold another tag. List its names here.")
    grants = [grant for role in policy.roles.values() for grant in role.grants]
    uses = [name for grant in grants for name in (*grant.excepted, *grant.exposes, *(m.column for m in grant.masks))]
    for name in (*policy.hidden, *uses):
        if name.tag is not None and name.tag not in policy.tags:
            hint = suggestion(name.tag, policy.tags) or " Define it under `tags`."
            raise BrokenReference(source, name.line, "unknown_tag", f"unknown tag {name.tag!r}.{hint}")
