"""`rolesql skill`."""

import json
from typing import Annotated

import typer

from assistant.cli.options import JsonOption
from assistant.cli.output import print_table, say
from assistant.errors import SetupError
from assistant.text import counted

HarnessArgument = Annotated[str, typer.Argument(help="A harness's folder.")]

app = typer.Typer(help="List and test the skills of a harness: stages and tools in Python.", no_args_is_help=True)


@app.command("list")
def list_skills(harness: HarnessArgument, as_json: JsonOption = False) -> None:
    """List the skills and what they do, without running any."""
    from assistant.harness import Harness

    headings = ("name", "kind", "examples", "description")
    skills = Harness.load(harness).skills.values()
    rows = [(skill.name, skill.kind, len(skill.examples), skill.description) for skill in skills]
    if as_json:
        print(json.dumps([dict(zip(headings, row, strict=True)) for row in rows]))
    else:
        print_table(headings, rows, f"{harness} has no skills.")


@app.command("test")
def test_skills(
    harness: HarnessArgument,
    names: Annotated[list[str] | None, typer.Argument(help="The skills to test. By default, all.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Run the skills' own examples in the sandbox. Exits with 1 if any fails."""
    import asyncio

    from assistant.harness import Harness
    from assistant.harness.skills.examples import try_examples

    if not (loaded := Harness.load(harness)).skills:
        raise SetupError(f"{harness} has no skills. Put one in its folder `skills`: docs/skills.md has an example.")
    trials = asyncio.run(try_examples(loaded, names or None))
    failed = sum(not trial.passed for trial in trials)
    if as_json:
        print(json.dumps([vars(trial) | {"passed": trial.passed} for trial in trials]))
    else:
        for trial in trials:
            say(f"{'ok  ' if trial.passed else 'FAIL'}  {trial.skill}: {trial.question}")
            for line in trial.problem.splitlines():
                say(f"      {line}")
        say(f"{counted(len(trials), 'example')}, {failed} failed.")
    raise typer.Exit(1 if failed else 0)
