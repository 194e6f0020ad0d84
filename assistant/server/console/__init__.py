"""The admins' console. Each page's module turns a form into calls of the service, and their results into a template."""

from functools import partial
from pathlib import Path

from starlette.responses import Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from assistant.errors import NotFound
from assistant.identity.sign_in import CALLBACK_PATH
from assistant.server.console import (
    audit,
    editing,
    feedback,
    overview,
    profile,
    proposals,
    releases,
    review,
    roles,
    trials,
)
from assistant.server.console.auth import ConsoleAuth, PageHandler
from assistant.server.console.page import PageContext
from assistant.server.http.requests import HttpBackend


async def _missing(page: PageContext) -> Response:
    raise NotFound("There is no such page. Choose one from the menu.")


# Only an admin reaches any of these, and a GET changes nothing.
PAGES: dict[tuple[str, str], PageHandler] = {
    ("GET", "/"): overview.show,
    ("GET", "/roles"): roles.grid,
    ("POST", "/roles"): roles.toggle,
    ("GET", "/roles/grant"): roles.grant,
    ("POST", "/roles/grant"): roles.change_grant,
    ("POST", "/roles/new"): roles.new_role,
    ("GET", "/roles/yaml"): editing.yaml,
    ("POST", "/roles/review"): editing.submit_text,
    ("GET", "/roles/review"): editing.review,
    ("POST", "/roles/save"): editing.save,
    ("GET", "/roles/history"): editing.history,
    ("GET", "/roles/revision"): editing.revision,
    ("GET", "/profile"): profile.tables,
    ("GET", "/profile/table"): profile.table,
    ("POST", "/profile/table"): profile.correct,
    ("GET", "/try"): trials.form,
    ("POST", "/try"): trials.run,
    ("GET", "/audit"): audit.search,
    ("GET", "/audit.csv"): audit.export,
    ("GET", "/feedback"): feedback.queue,
    ("POST", "/feedback"): feedback.review,
    ("GET", "/review"): review.show,
    ("POST", "/review"): review.act,
    ("GET", "/review/notes"): proposals.show,
    ("POST", "/review/notes"): proposals.act,
    ("GET", "/releases"): releases.overview,
    ("POST", "/releases"): releases.switch,
    ("GET", "/releases/report"): releases.report,
}


def routes(backend: HttpBackend, link_codes: dict[str, str]) -> list[BaseRoute]:
    """`link_codes` has the token that each unused sign-in link stands for."""
    auth = ConsoleAuth(backend, link_codes)
    return [
        Mount("/static", StaticFiles(directory=Path(__file__).with_name("static"))),
        Route("/enter", auth.enter),
        Route("/sign-in", auth.sign_in, methods=["POST"]),
        Route("/sign-in/oidc", auth.leave_for_issuer),
        Route(CALLBACK_PATH, auth.return_from_issuer),
        Route("/sign-out", auth.sign_out, methods=["POST"]),
        *(
            Route(path, partial(auth.serve_page, handler), methods=[method])
            for (method, path), handler in PAGES.items()
        ),
        Route("/{path:path}", partial(auth.serve_page, _missing), methods=["GET", "POST"]),
    ]
