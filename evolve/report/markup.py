"""The pieces of a page that needs no other file. All text is escaped here."""

import io
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from assistant.errors import SetupError
from evolve.report.tables import Grid

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1f2328; max-width: 70rem; margin: 2rem auto; padding: 0 1rem }
p { margin: .3rem 0; overflow-wrap: anywhere } svg { max-width: 100%; height: auto }
table { display: block; overflow-x: auto; border-collapse: collapse; margin: 1.5rem 0; white-space: nowrap }
th, td { font-variant-numeric: tabular-nums; padding: .2rem .5rem; text-align: right; border-bottom: 1px solid #d8dee4 }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
details { margin: .3rem 0 .3rem 1rem } summary { cursor: pointer; margin-left: -1rem }
pre { background: #f6f8fa; padding: .6rem; overflow-x: auto; font-size: 13px }
"""


def document(title: str, parts: Iterable[str]) -> str:
    head = '<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">'
    return "\n".join([head, tag("title", title), f"<style>{_STYLE}</style>", tag("h1", title), *parts, ""])


def write_page(path: Path, page: str, option: str) -> None:
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}. Give another {option}.") from None


def tag(name: str, text: str) -> str:
    return f"<{name}>{escape(text)}</{name}>"


def paragraph(text: str) -> str:
    return tag("p", text)


def details(summary: str, parts: Iterable[str]) -> str:
    return "\n".join(["<details>", tag("summary", summary), *parts, "</details>"])


def table(grid: Grid) -> str:
    def line(name: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(tag(name, cell) for cell in cells) + "</tr>"

    return "\n".join(["<table>", line("th", grid.columns), *(line("td", row) for row in grid.rows), "</table>"])


def svg(figure: "Figure") -> str:
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return text.getvalue()[text.getvalue().index("<svg") :]
