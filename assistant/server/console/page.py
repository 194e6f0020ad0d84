"""One admin's request for one page, and the templates that render it. Every value is escaped."""

import json
from asyncio import to_thread
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.datastructures import ImmutableMultiDict
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response

from assistant.errors import BadRequest
from assistant.identity import Caller
from assistant.service.admin.console import ConsoleAdmin
from assistant.service.replica import Replica
from assistant.text import cell_text, counted, printable

MALFORMED_FORM = "The form is not as its page wrote it. Open the page again."

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; frame-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True)
class PageContext:
    request: Request
    replica: Replica
    caller: Caller
    admin: ConsoleAdmin
    fields: ImmutableMultiDict[str, str]
    """Of the form, or for a GET of the query."""
    can_sign_out: bool

    @property
    def databases(self) -> list[str]:
        return list(self.replica.config.databases)

    @property
    def database(self) -> str:
        return self.request.query_params.get("database") or self.databases[0]

    def text(self, name: str) -> str:
        return self.fields.get(name, "")

    def number(self, name: str) -> int:
        """0 when it is left out."""
        text = self.text(name) or "0"
        if not (text.isascii() and text.isdigit() and len(text) < 19):
            raise BadRequest(f"`{name}` must be a whole number. Follow the console's own links.")
        return int(text)

    def unpacked(self, name: str) -> list[Any]:
        """The values that a template wrote with `packed`."""
        try:
            return [json.loads(text) for text in self.fields.getlist(name)]
        except (ValueError, RecursionError):
            raise BadRequest(MALFORMED_FORM) from None

    def url(self, path: str, **query: object) -> str:
        """Within the same database. Empty values are left out."""
        query = {"database": self.database if len(self.databases) > 1 else ""} | query
        written = urlencode({name: value for name, value in query.items() if value}, errors="backslashreplace")
        return f"{path}?{written}" if written else path

    def redirect(self, path: str, **query: object) -> Response:
        return RedirectResponse(self.url(path, **query), 303)

    async def render(self, template: str, status: int = 200, /, **values: Any) -> Response:
        """Off the event loop, since a large grid would hold up other calls."""
        return await to_thread(render_template, template, status, page=self, url=self.url, **values)


def _visible(value: Any) -> Any:
    """Control characters show as escapes. A form's value must come back unchanged, and is written `value | e`."""
    return printable(value, keep="\n\t") if isinstance(value, str) and not isinstance(value, Markup) else value


def _when(time: datetime) -> Markup:
    time = time.astimezone(UTC)
    return Markup('<time datetime="{}">{}</time>').format(time.isoformat(), f"{time:%Y-%m-%d %H:%M:%S}")


_templates = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_visible,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {
    "when": _when,
    "count": counted,
    "cell": cell_text,
    "json": lambda value: json.dumps(value, ensure_ascii=False, default=str),
    # A browser rewrites the line breaks in a form's value, so a name that must come back exactly travels as JSON.
    "packed": json.dumps,
}


def render_template(template: str, status: int = 200, /, **values: Any) -> HTMLResponse:
    html = _templates.get_template(template).render(values)
    return HTMLResponse(html.encode(errors="backslashreplace"), status, HEADERS)
