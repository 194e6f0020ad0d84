"""Commands for admins. Each works on the state store directly, or through a running service."""

import typer

from assistant.cli import policy
from assistant.cli.admin import audit, feedback, keys, release, revisions, skill

policy.app.add_typer(revisions.app)


def register(app: typer.Typer) -> None:
    app.add_typer(release.app, name="release")
    app.add_typer(skill.app, name="skill")
    app.add_typer(audit.app, name="audit")
    app.add_typer(feedback.app, name="feedback")
    app.add_typer(keys.app, name="key")
