"""Fills the templates in, as pages that need no other file. All text is escaped."""

from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from assistant.errors import SetupError
from assistant.text import counted
from evolve.report.tables import percent

_templates = Environment(
    loader=PackageLoader(__package__), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
)
_templates.filters |= {"counted": counted, "percent": percent, "points": lambda change: f"{change * 100:+.1f}"}


def render(template: str, **values: object) -> str:
    return _templates.get_template(template).render(values)


def write_page(path: Path, page: str, option: str) -> None:
    try:
        path.write_text(page, "utf-8")
    except OSError as error:
        raise SetupError(f"cannot write {path}: {error.strerror}. Give another {option}.") from None
