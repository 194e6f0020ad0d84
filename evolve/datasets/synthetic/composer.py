"""What the shapes of question share: the graph, the random choices, and the record of what one question quotes."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from random import Random
from typing import Any, TypeVar

from sqlglot import exp

from evolve.datasets.source import BENCHMARK_DATE
from evolve.datasets.synthetic import english
from evolve.datasets.synthetic.definitions import Definitions
from evolve.datasets.synthetic.entities import OWNER, Entity
from evolve.datasets.synthetic.graph import Graph, Route, Select
from evolve.datasets.synthetic.reader import MOST_ROWS, GuardedReader, Row

T = TypeVar("T")

_NUMBER_WORDS = {2: "two", 3: "three", 5: "five", 10: "ten"}
_LONGEST_VALUE = 50


class NoQuestion(Exception):
    """The choices made so far lead to none."""


@dataclass(frozen=True)
class Candidate:
    question: str
    select: Select | None
    """None for a question that the database cannot answer."""
    around: tuple[str, str] = ("", "")
    """The SQL before and after it, where it is a subquery or a CTE."""
    earlier: "Candidate | None" = None


@dataclass
class Composer:
    graph: Graph
    definitions: Definitions
    reader: GuardedReader
    dialect: str
    vocabulary: str
    """All that the database and its notes speak of, in lower case."""
    random: Random
    now: datetime = BENCHMARK_DATE
    quoted: list[tuple[str, str]] = field(default_factory=list)
    """Each value as the question says it, with a query that reads where it came from."""
    _reached: dict[Entity, list[tuple[Route, float]]] = field(default_factory=dict)

    def begin(self) -> None:
        self.now, self.quoted = BENCHMARK_DATE, []

    def say(self, wording: str, **slots: object) -> str:
        return english.fill(self.random, wording, **slots)

    def chance(self, share: float) -> bool:
        return self.random.random() < share

    def choose(self, options: Sequence[T], weight: Callable[[T], float] = lambda option: 1) -> T:
        if not any(weights := list(map(weight, options))):
            raise NoQuestion
        return self.random.choices(options, weights)[0]

    def word(self, names: Sequence[str]) -> str:
        """Its own name more often than any other, and one in another script seldom."""
        return self.choose(names, lambda name: 3 if name == names[0] else 1 if name.isascii() else 0.4)

    def plural(self, names: Sequence[str]) -> str:
        return english.plural(self.word(names))

    def entity(self, fitness: Callable[[Entity], float] = lambda entity: 1) -> Entity:
        def weight(entity: Entity) -> float:
            return float(entity.weight**1.3) * fitness(entity) * (entity not in self.graph.links)

        return self.choose(self.graph.entities, weight)

    def reach(self, root: Entity) -> list[tuple[Route, float]]:
        """The root itself and each route from it, with how likely a question is to take it."""
        if found := self._reached.get(root):
            return found
        self._reached[root] = found = [(Route(root), 1.0)]
        for route in self.graph.routes(root):
            plain = self.graph.is_usual(route) or len(route.steps) == 1
            through_role = len(route.steps) > 1 and any(step.roles for step in route.steps)
            found.append((route, 0.75 ** len(route.steps) * (1 if plain else 0.08) * (0.2 if through_role else 1)))
        return found

    def limit(self) -> tuple[int, str]:
        """A number of rows, and how it is said."""
        count = self.random.choice((2, 3, 3, 5, 5, 5, 10, 10))
        return count, _NUMBER_WORDS[count] if self.chance(0.3) else str(count)

    def literal(self, value: Any) -> str:
        return exp.convert(value).sql(self.dialect)

    def quote(self, said: str, route: Route, *columns: str) -> str:
        """Notes that the question gives away something of these columns of the route's end."""
        listed = ", ".join(columns or [f"{OWNER}.*"]).replace(OWNER, "t")
        self.quoted.append((said, f"SELECT {listed} FROM {route.end.sql} AS t"))
        return said

    async def values(self, route: Route, *columns: str) -> list[Row]:
        """The short values that the root's rows lead to."""
        outputs = [self.graph.column(route, sql) for sql in columns]
        select = Select(route.root, outputs, order=", ".join(outputs), limit=MOST_ROWS, distinct=True)
        return await self.reader.remembered(self.graph.sql(select))

    async def value(self, route: Route, *columns: str) -> Row:
        rows = await self.values(route, *columns)
        for row in self.random.sample(rows, min(len(rows), 10)):
            row = tuple(cell.rstrip() if isinstance(cell, str) else cell for cell in row)
            if all(map(_is_sayable, row)):
                return row
        raise NoQuestion

    async def threshold(self, select: Select, low: float = 0.15, high: float = 0.9) -> str:
        """A round number within those that it finds."""
        cells = (cell for (cell,) in await self.reader.remembered(self.graph.sql(select)))
        numbers = sorted(number for cell in cells if math.isfinite(number := _number(cell)))
        if len(set(numbers)) < 2:
            raise NoQuestion
        number = numbers[int(self.random.uniform(low, high) * len(numbers))]
        for digits in (self.random.choice((1, 2)), 2, 3):
            rounded = float(f"{number:.{digits}g}")
            rounded = round(rounded) if numbers[-1] - numbers[0] > 3 else rounded
            if numbers[0] <= rounded < numbers[-1]:
                return f"{rounded:f}".rstrip("0").rstrip(".")
        raise NoQuestion


def _number(cell: Any) -> float:
    try:
        return float(cell)
    except (TypeError, ValueError):
        return math.nan


def _is_sayable(cell: Any) -> bool:
    if not isinstance(cell, str):
        return isinstance(cell, int)
    is_tidy = cell.isprintable() and cell == " ".join(cell.split())
    return is_tidy and len(cell) <= _LONGEST_VALUE and bool(re.search(r"\w", cell))
