"""What a part of the benchmark reports, and the table of them all."""

from typing import NamedTuple


class Result(NamedTuple):
    work: str
    ours: str
    beside: str
    result: str
    target: str = ""
    """Empty for a figure that only helps to read the one above it."""
    met: bool = False


def faster(work: str, seconds: float, other: str, its_seconds: float, at_least: float | None = None) -> Result:
    ratio = its_seconds / seconds
    result = Result(work, f"{seconds:.2f} s", f"{other}: {its_seconds:.2f} s", f"{ratio:.2f}× as fast")
    return result._replace(target=f"at least {at_least}×", met=ratio >= at_least) if at_least else result


def table(results: list[Result]) -> str:
    """In Markdown, with the columns lined up."""
    rows = [("work", "rolesql", "beside", "result", "target", "met")]
    rows += [(*result[:-1], result.target and ("yes" if result.met else "NO")) for result in results]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, tuple("-" * width for width in widths))
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
