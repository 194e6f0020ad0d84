"""Whether a composed query is a fair answer to its question, found by running it."""

from dataclasses import replace

from evolve.datasets.synthetic.graph import Graph, Route, Select
from evolve.datasets.synthetic.reader import MOST_ROWS, GuardedReader

_MOST_ORDERED_ROWS = 200


async def finds_something(reader: GuardedReader, sql: str) -> bool:
    """Something that a wrong query is unlikely to find too."""
    rows = await reader.rows(sql)
    return len(rows) <= MOST_ROWS and any(cell not in (None, 0) for row in rows for cell in row)


async def has_one_order(reader: GuardedReader, graph: Graph, select: Select) -> bool:
    """No two rows tie, the first past the LIMIT included, and a LIMIT leaves something out."""
    if not select.order:
        return True
    probe = replace(select, outputs=[select.order], limit=(select.limit or _MOST_ORDERED_ROWS) + 1)
    keys = [key for (key,) in await reader.rows(graph.sql(probe))]
    is_whole = len(keys) > select.limit if select.limit else 1 < len(keys) <= _MOST_ORDERED_ROWS
    return is_whole and None not in keys and len(set(keys)) == len(keys)


async def repeats_no_row(reader: GuardedReader, graph: Graph, select: Select) -> bool:
    """Through a link table a row may count in several groups, and never twice in one, nor twice in a grand total."""
    links = [route for route in graph.joined(select) if route.steps[-1].to_many]
    if not links or select.distinct or "COUNT(DISTINCT" in select.outputs[0]:
        return True
    if not (key := graph.key(Route(select.root))):
        return False
    is_share = any("OVER ()" in output for output in select.outputs)
    shown = [output for output in select.outputs if "(" not in output and " AS " not in output]
    apart = [] if is_share else select.group or shown
    # The conditions and outputs that bring the joins in must stay, though nothing is grouped by them.
    kept = [f"COUNT({graph.column(route, route.steps[-1].pairs[0][1])})" for route in graph.joined(select)]
    probe = Select(
        select.root, ["COUNT(*)", *kept], select.where, [*key, *apart], order="COUNT(*)", descending=True, limit=1
    )
    return [row[0] for row in await reader.rows(graph.sql(probe))] == [1]
