"""The join paths between entities, and the SELECT that follows them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from assistant.harness import Notes
from assistant.harness.prompting.formats import SchemaWriter
from assistant.harness.schema import JoinKey, Name
from evolve.datasets.synthetic.english import SELLERS, head, in_words
from evolve.datasets.synthetic.entities import OWNER, Entity, names_for

_LONGEST_ROUTE = 4
_ALIAS = re.compile("\0(\\d+)\0")


@dataclass(frozen=True, eq=False)
class Step:
    """One join. Only a step into a link table leads to many rows."""

    far: Entity
    pairs: tuple[tuple[str, str], ...]
    """As SQL."""
    roles: tuple[str, ...] = ()
    """What the key calls `far`, if not by its own name: "manager"."""
    to_many: bool = False
    extends: bool = False
    """Whether `far` holds more columns about the same thing."""
    is_optional: bool = False

    @property
    def nouns(self) -> Sequence[str]:
        return self.roles or self.far.nouns


@dataclass(frozen=True)
class Route:
    root: Entity
    steps: tuple[Step, ...] = ()

    @property
    def end(self) -> Entity:
        return self.steps[-1].far if self.steps else self.root

    @property
    def nouns(self) -> Sequence[str]:
        return self.steps[-1].nouns if self.steps else self.root.nouns

    @property
    def parent(self) -> "Route":
        return Route(self.root, self.steps[:-1])

    @property
    def to_many(self) -> bool:
        return any(step.to_many for step in self.steps)

    @property
    def entities(self) -> set[Entity]:
        return {self.root, *(step.far for step in self.steps)}

    @property
    def leads_to_goods(self) -> bool:
        """Whether its end may be what was sold, and not who sold or bought it, or where."""
        return not any(far.is_person or far.is_place or head(far.nouns[0]) in SELLERS for far in self.entities)

    def then(self, *steps: Step) -> "Route":
        return Route(self.root, (*self.steps, *steps))


@dataclass(frozen=True)
class Select:
    """Its parts are SQL with columns from `Graph.column`, which imply its joins."""

    root: Entity
    outputs: Sequence[str]
    where: Sequence[str] = ()
    group: Sequence[str] = ()
    having: str = ""
    order: str = ""
    descending: bool = False
    limit: int = 0
    distinct: bool = False


class Graph:
    def __init__(self, entities: Sequence[Entity], writer: SchemaWriter, notes: Notes) -> None:
        self.entities, self._writer, self._notes = entities, writer, notes
        self.usual_filters: dict[Entity, str] = {}
        """Conditions that a query has unless it speaks of their columns itself."""
        self._numbers: dict[Route, int] = {}
        self._numbered: list[Route] = []
        by_table = {entity.table.key: entity for entity in entities}
        self._steps: dict[Entity, list[Step]] = {entity: [] for entity in entities}
        children: defaultdict[Entity, list[Entity]] = defaultdict(list)
        for entity in entities:
            for key in writer.schema.foreign_keys(entity.table):
                if (far := by_table.get(key.far.key)) and (step := self._step(entity, far, key)):
                    is_optional = any(near in entity.nullable_columns for near, _ in key.pairs)
                    self._steps[entity].append(replace(step, is_optional=is_optional))
                    children[far].append(entity)
        self.links = [
            entity
            for entity in entities
            if len(writer.schema.foreign_keys(entity.table)) >= 2
            and not (entity.attributes or entity.label or children[entity])
        ]
        self._bridges: defaultdict[Entity, list[tuple[Step, Step]]] = defaultdict(list)
        for link in self.links:
            for back in self._steps[link] if len(writer.schema.foreign_keys(link.table)) == 2 else ():
                into = Step(link, tuple((far, near) for near, far in back.pairs), to_many=True)
                self._bridges[back.far] += [(into, out) for out in self._steps[link] if out is not back]
        for entity in entities:
            connected = 1 + min(len(self._steps[entity]) + len(children[entity]), 6) / 2
            content = 0.25 if entity.is_lookup or entity.is_place else 1 if entity.attributes or entity.label else 0.3
            is_minor = (entity.is_place and not entity.label) or re.search(r"\b(history|log|audit)\b", entity.nouns[0])
            content *= 0.3 if is_minor else 1
            entity.weight *= math.log10(10 + min(entity.rows, 10_000)) * connected * content
        self.routes = cache(self._routes)

    def column(self, route: Route, sql: str) -> str:
        if route not in self._numbers:
            self._numbers[route] = len(self._numbered)
            self._numbered.append(route)
        return sql.replace(OWNER, f"\0{self._numbers[route]}\0")

    def key(self, route: Route) -> list[str]:
        """From the table that points at it, where that saves a join."""
        near = {far: near for near, far in route.steps[-1].pairs} if route.steps else {}
        return [
            self.column(route.parent, near[sql]) if sql in near else self.column(route, sql) for sql in route.end.key
        ]

    def named(self, route: Route) -> Route | None:
        """The route on to the table with the names of its rows, such as an employee's `person`."""
        for _ in range(3):
            if route.end.label:
                return route
            if not (step := next((step for step in self._steps[route.end] if step.extends), None)):
                break
            route = route.then(step)
        return None

    def label(self, route: Route) -> list[str]:
        named = self.named(route)
        return [self.column(named, sql) for sql in named.end.label] if named else []

    def is_usual(self, route: Route) -> bool:
        """Whether it is the way that people mean when they name only its end."""
        return next(other for other in self.routes(route.root) if other.end is route.end or other == route) == route

    def joined(self, select: Select) -> list[Route]:
        """Each after the one that it continues."""
        text = " ".join([*select.outputs, *select.where, *select.group, select.having, select.order])
        used = (self._numbered[int(number)] for number in _ALIAS.findall(text))
        own = (route for route in used if route.root is select.root)
        return list(
            dict.fromkeys(
                Route(select.root, route.steps[:end]) for route in own for end in range(1, len(route.steps) + 1)
            )
        )

    def sql(self, select: Select) -> str:
        """As a subquery, it may hold the columns of a query around it with another root."""
        root, joined = Route(select.root), self.joined(select)
        parts = [f"SELECT {'DISTINCT ' * select.distinct}{', '.join(select.outputs)}"]
        parts.append(f"FROM {select.root.sql} AS {self.column(root, OWNER)}")
        for route in joined:
            on = (
                f"{self.column(route.parent, near)} = {self.column(route, far)}" for near, far in route.steps[-1].pairs
            )
            parts.append(f"JOIN {route.end.sql} AS {self.column(route, OWNER)} ON {' AND '.join(on)}")
        spoken = " ".join([*select.where, *select.group, *select.outputs])
        usual = (self.column(route, self.usual_filters.get(route.end, "")) for route in (root, *joined))
        unspoken = [
            sql for sql in usual if sql and not any(name in spoken for name in re.findall("\0\\d+\0\\.[^ )]+", sql))
        ]

        def brief(sql: str) -> str:
            """A bucket or a band that is shown is named by its position."""
            is_shown = bool(re.match(r"\w+[( ]", sql)) and sql in select.outputs and sql in select.group
            return str(select.outputs.index(sql) + 1) if is_shown else sql

        clauses = {
            "WHERE": " AND ".join(dict.fromkeys([*select.where, *unspoken])),
            "GROUP BY": ", ".join(map(brief, select.group)),
            "HAVING": select.having,
            "ORDER BY": brief(select.order) + " DESC" * select.descending,
            "LIMIT": select.limit,
        }
        parts += [f"{keyword} {clause}" for keyword, clause in clauses.items() if clause]

        def alias(found: re.Match[str]) -> str:
            return f"t{found[1]}" if self._numbered[int(found[1])].root is select.root else found[0]

        return _ALIAS.sub(alias, " ".join(parts))

    def _step(self, near: Entity, far: Entity, key: JoinKey) -> Step | None:
        """None for a join that finds nothing, or that could repeat a row."""
        columns, references = zip(*key.pairs, strict=True)
        pairs = tuple(
            (f"{OWNER}.{self._writer.identifier(a)}", f"{OWNER}.{self._writer.identifier(b)}") for a, b in key.pairs
        )
        is_unique = far.table.is_unique(references) or far.unique_columns.intersection(references)
        if not is_unique or not near.filled_columns.issuperset(columns):
            return None
        extends = columns == near.table.primary_key or (near.is_person and far.nouns[0] == "person")
        names = (columns[0], far.table.name, references[0])
        column, *targets = (in_words(name, self._writer.schema.catalog) for name in names)
        role = re.sub(r"^(link to|fk|id) | (id|key|code|number|fk)$", "", column)
        own_words = set(" ".join([far.nouns[0], *targets]).split())
        if extends or len(columns) > 1 or own_words.issuperset(role.split()):
            return Step(far, pairs, extends=extends)
        if role in far.nouns[0]:  # a short form, as "cust" is
            far.nouns += [role] * (far.nouns[0].endswith(role) and role not in far.nouns)
            return Step(far, pairs)
        if far.is_person:
            role = " ".join(word for word in role.split() if word not in own_words)
        roles = names_for(Name(near.table, columns[0]), role, self._writer, self._notes)
        return Step(far, pairs, tuple(roles[1:] if role.endswith((" to", " by")) and roles[1:] else roles))

    def _routes(self, root: Entity) -> list[Route]:
        """The likeliest first. The longer of two ways to a table is left out, unless a key's name tells them apart."""
        found = sorted(self._walk(Route(root)), key=_unlikeliness)
        shortest: dict[tuple[Entity, tuple[str, ...]], int] = {}
        kept = {Route(root)}
        for route in found:
            roles = tuple(step.roles[0] for step in route.steps if step.roles)
            before = Route(root, route.steps[: -2 if route.to_many else -1])
            if before in kept and shortest.setdefault((route.end, roles), len(route.steps)) == len(route.steps):
                kept.add(route)
        return [route for route in found if route in kept]

    def _walk(self, route: Route) -> Iterator[Route]:
        """A link table and the table beyond it count as one join, and end the route."""
        if len(route.steps) == _LONGEST_ROUTE:
            return
        has_role = any(step.roles for step in route.steps)
        for step in self._steps[route.end]:
            if step.far is route.root and not route.steps:
                yield route.then(step)
            elif step.far not in route.entities and not (step.roles and (has_role or len(route.steps) > 1)):
                yield route.then(step)
                yield from self._walk(route.then(step))
        if not has_role and not (route.steps and route.end.is_person):
            yield from (
                route.then(*bridge) for bridge in self._bridges[route.end] if bridge[1].far not in route.entities
            )


def _unlikeliness(route: Route) -> tuple[bool, int, int, float]:
    """A sale's country is its customer's, and its store is its item's or else its clerk's."""
    people = [step.far for step in route.steps[:-1] if step.far.is_person]
    detour = sum(1 + (person.is_staff == route.end.is_place) for person in people)
    has_role = any(step.roles for step in route.steps)
    return has_role, len(route.steps), detour, -sum(step.far.weight for step in route.steps)
