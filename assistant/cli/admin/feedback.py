"""`rolesql feedback`."""

import json
from typing import TYPE_CHECKING, Annotated

import typer

from assistant.cli.admin.connect import connect_admin
from assistant.cli.options import DEFAULT_CONFIG, ConfigOption, JsonOption, ServerOption, TokenOption
from assistant.cli.output import message_object, say, show, when
from assistant.text import printable

if TYPE_CHECKING:
    from assistant.v1.admin_pb2 import Feedback

app = typer.Typer(help="Review what callers said about their answers.", no_args_is_help=True)

IdArgument = Annotated[int, typer.Argument(min=1, max=2**63 - 1, metavar="ID", help="As `feedback list` shows it.")]


@app.command("list")
def list_feedback(
    status: Annotated[str, typer.Option(help="pending, accepted, rejected or all.")] = "pending",
    limit: Annotated[int, typer.Option(min=1, max=10**9, help="At most this many.")] = 50,
    database: Annotated[str, typer.Option(metavar="NAME", help="By default, all.")] = "",
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """List feedback, newest first."""
    with connect_admin(config, server, token) as client:
        wanted = "" if status == "all" else status
        found = list(client.feedback(limit, database=database, status=wanted))
    if as_json:
        print(json.dumps([message_object(feedback) for feedback in found]))
    else:
        print("\n\n".join(map(_described, found)) or f"There is no {wanted + ' ' if wanted else ''}feedback.")


@app.command()
def accept(
    feedback: IdArgument,
    sql: Annotated[str, typer.Option(help="Keep this as the right answer, in place of the caller's.")] = "",
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run its SQL, show the first rows, and accept it as right. This does not pass its wording."""
    from assistant.wire import read_answer

    with connect_admin(config, server, token) as client:
        reply = client.review_feedback(id=feedback, accept=True, correction=sql)
    if reply.HasField("result") and not as_json:
        show(read_answer(reply.result))
    _report(reply.feedback, as_json)


@app.command()
def reject(
    feedback: IdArgument,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Reject feedback. It stays on record."""
    with connect_admin(config, server, token) as client:
        _report(client.review_feedback(id=feedback).feedback, as_json)


@app.command()
def undo(
    feedback: IdArgument,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Make reviewed feedback pending again. What it had replaced is in force once more."""
    with connect_admin(config, server, token) as client:
        _report(client.undo_review(id=feedback), as_json)


@app.command("pass")
def pass_wording(
    feedback: IdArgument,
    question: Annotated[str, typer.Option(metavar="TEXT", help="Pass these words in place of its question.")] = "",
    earlier: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="Likewise, once for each earlier turn, oldest first.")
    ] = None,
    config: ConfigOption = DEFAULT_CONFIG,
    server: ServerOption = None,
    token: TokenOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say that every role may know the words of accepted feedback, so that they may enter a release."""
    with connect_admin(config, server, token) as client:
        passed = client.pass_wording(id=feedback, question=question, earlier=earlier)
    print(json.dumps(message_object(passed)) if as_json else _described(passed))


def _report(feedback: "Feedback", as_json: bool) -> None:
    news = f"Feedback {feedback.id} is {feedback.status}. {feedback.effect}".rstrip()
    say(json.dumps(message_object(feedback)) if as_json else news)


def _described(feedback: "Feedback") -> str:
    fields = [
        *(("earlier", text) for turn in feedback.turns for text in (turn.question, turn.query)),
        *((name, getattr(feedback, name)) for name in ("question", "now", "query", "correction", "comment")),
        *(("passed as", question) for question in feedback.wording),
        ("passed by", feedback.passed_by),
        ("in force" if feedback.in_force else "effect", feedback.effect),
    ]
    lines = [
        f"{feedback.id}  {feedback.status}  {'helpful' if feedback.helpful else 'not helpful'}  "
        f"{when(feedback.time)}  {feedback.caller} as {', '.join(feedback.roles)} on {feedback.database}",
        *(f"  {name + ':':12}{text}" for name, text in fields if text),
    ]
    return "\n".join(map(printable, lines))
