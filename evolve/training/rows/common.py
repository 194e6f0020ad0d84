"""What every role of a database may know. A release serves them all, so it may hold no more than that."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import sqlglot
from sqlglot import exp

from assistant.harness import Notes
from assistant.harness.mending.scopes import Scope
from assistant.harness.schema import Name, schema_of
from evolve.training.rows.disguise import Disguise, mentions, values_in, words_in
from policy import Catalog, Clearance, Guard, Policy, Table, Verdict
from policy.rules.policy import GrantRule, Role, Written

_READER = " reader"  # no policy file can name it
_TELL_NOTHING = {"0", "1", "0.0", "1.0", "100", "100.0"}
_STRINGS = (exp.ByteString, exp.RawString, exp.National, exp.UnicodeString, exp.HexString, exp.BitString)
_LITERALS = (exp.Literal, exp.JSONPathKey, *_STRINGS)
# Where a literal shapes the query, and is no value from the data.
_SHAPING_NODES = (exp.Limit, exp.Offset, exp.Fetch, exp.Group, exp.Ordered, exp.DataTypeParam, exp.Interval)
_SHAPING_ARGUMENTS = {"format", "unit", "decimals", "start", "length"}


class CommonKnowledge:
    def __init__(self, catalog: Catalog, policy: Policy, notes: Notes | None = None) -> None:
        self.guard = Guard(catalog, policy)
        self._nobody = self.guard.clearance(())
        self.catalog = self._nobody.catalog
        """The names that are hidden from nobody."""
        self.schema = schema_of(self.catalog, notes or Notes())
        self._any_attributes = dict.fromkeys(policy.attribute_names, "")
        self._roles = [self.guard.clearance([role], self._any_attributes) for role in policy.roles]
        written = [*notes.descriptions.values(), *notes.glossary.values()] if notes else []
        self._published = "\n".join(text for text in written if not self.conceals(text))

        functions = frozenset().union(*(role.functions for role in policy.roles.values()))
        reader = Role(_READER, 0, grants=tuple(map(self._grant, self.catalog.tables)), functions=functions)
        self._reading = Guard(catalog, replace(policy, roles={**policy.roles, _READER: reader}))

    def reader(self, attributes: Mapping[str, Any]) -> Clearance:
        """A caller who knows just those names, and may read them all. Drafts ignore the role, so it stands for any."""
        return self._reading.clearance([_READER], {**self._any_attributes, **attributes})

    def conceals(self, text: str) -> bool:
        """Whether free text mentions a name that is hidden from some role."""
        return self._nobody.conceals(text)

    def scrub(self, question: str, sql: str) -> tuple[str, str] | None:
        """The pair with invented literals in place of those that some role cannot read. None if it must be left out."""
        query = self.reader({}).check(sql).query
        disguise = self.disguise(question, query)
        return (disguise(question), disguise(query)) if disguise else None

    def disguise(self, question: str, sql: str) -> Disguise | None:
        """What makes a question and its SQL fit for every role, or None if nothing does.

        Nothing does when they name something hidden; when the question gives a secret value in other words than the
        SQL, as "Korea" for 'KR'; or when a secret word is also a name or a LIMIT, which must not change with it.
        """
        verdict = self.reader({}).check(sql)
        if not verdict.allowed or self.conceals(f"{question}\n{sql}"):
            return None
        tree, names = self._parsed(verdict), {word for label in verdict.reads for word in words_in(label)}
        literals = list(tree.find_all(*_LITERALS))
        values = [literal for literal in literals if not _shapes(literal)]
        reads_openly = all(self.is_open(self.schema.named(label)) for label in verdict.reads)
        secrets = [] if reads_openly else [one.name for one in values if self._is_secret(one)]
        kept = [one.name for one in literals if one.name not in secrets]
        # A question can hold a secret that its SQL does not: "Does Ada really earn 9,100?"
        words = [word for secret in secrets for word in words_in(secret)]
        loose = [word for word in values_in(question, but=kept) if word not in names and word not in words]
        if loose and not all(one in _TELL_NOTHING or _says(question, one) for one in kept):
            return None  # they may be one value in two spellings, as "5k" and 5000, and only one would change
        if not all(_says(question, secret) for secret in secrets):
            return None
        for literal in values:
            literal.replace(None if isinstance(literal, exp.JSONPathKey) else exp.Null())
        frame, disguise = tree.sql(self.catalog.dialect), Disguise(words + loose, question)
        return disguise if disguise(frame) == frame and disguise.covers(verdict.query) else None

    def _parsed(self, verdict: Verdict) -> exp.Expr:
        """With a literal where SQLite reads a quoted name that matches nothing as text."""
        tree = sqlglot.parse_one(verdict.query, self.catalog.dialect)
        names = [one.column for one in map(self.schema.named, verdict.reads) if one and one.column]
        names += (alias.alias for alias in tree.find_all(exp.Alias))
        names += (column.name for alias in tree.find_all(exp.TableAlias) for column in alias.columns)
        known = set(map(str.casefold, names))
        for column in list(tree.find_all(exp.Column)):
            quoted = isinstance(column.this, exp.Identifier) and column.this.quoted
            if quoted and not column.table and column.name.casefold() not in known:
                column.replace(exp.Literal.string(column.name))
        return tree

    def _grant(self, table: Table) -> GrantRule:
        columns = tuple(Written(column, 0) for column in table.column_names)
        return GrantRule(_READER, Written(self.catalog.label(table), 0), columns)

    def _is_secret(self, literal: exp.Expr) -> bool:
        """Unless it is compared with nothing but open columns, it may be a value of any column that is read."""
        if literal.name in _TELL_NOTHING or (literal.is_string and re.search(mentions(literal.name), self._published)):
            return False
        comparison = literal.find_ancestor(exp.Predicate, exp.Select)
        columns = list(comparison.find_all(exp.Column)) if isinstance(comparison, exp.Predicate) else []
        return not columns or not all(map(self.is_open, map(self._name_of, columns)))

    def _name_of(self, column: exp.Column) -> Name | None:
        """None beside a subquery or a CTE, whose outputs may pass for any column."""
        scope = Scope(column.parent_select, self.schema) if column.parent_select else None
        if scope is None or len(scope.sources) < len(scope.nodes):
            return None
        renamed = any(node.alias_column_names for node in scope.nodes)
        shadowed = not column.table and any(
            one.alias.casefold() == column.name.casefold() for one in scope.select.selects
        )
        return None if renamed or shadowed else scope.name_of(column)

    def is_open(self, name: Name | None) -> bool:
        """Whether every role reads it, on every row and unmasked."""
        if name is None:
            return False
        columns = [name.column] if name.column else []
        return all(
            not (access.withheld(name.column) or access.is_filtered(columns) or any(map(access.is_masked, columns)))
            for access in (role.access(name.table) for role in self._roles)
        )


def _says(question: str, literal: str) -> bool:
    """Whether the question has each of its words. A symbol is no word, and nothing could stand in for it."""
    words = words_in(literal)
    return all(re.search(mentions(word), question) for word in words) if words else literal.isascii()


def _shapes(literal: exp.Expr) -> bool:
    return isinstance(literal.parent, _SHAPING_NODES) or literal.arg_key in _SHAPING_ARGUMENTS
