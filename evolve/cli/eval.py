"""`rolesql eval` and `rolesql calibrate`."""

import json as jsonlib
import sys
from pathlib import Path
from typing import Annotated

import typer

from assistant.cli.options import JsonOption
from assistant.errors import BadRequest, SetupError
from evolve.cli.options import ConfigOption, DatabaseOption, DatasetArgument, HarnessOption, LimitOption, RunsOption

SplitOption = Annotated[str, typer.Option(metavar="NAME", help="learn, select, gate, test or all.")]
ReleaseOption = Annotated[str | None, typer.Option(metavar="ID", help="A release from the state store.")]
DraftsOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Replay these drafts, one a line, in place of the model. Repeatable."),
]
TimeoutOption = Annotated[float, typer.Option(metavar="SECONDS", min=0.001, help="For one row, waiting included.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained HTML report.")]


def evaluate(
    dataset: DatasetArgument,
    split: SplitOption = "test",
    release: ReleaseOption = None,
    compare: Annotated[
        bool, typer.Option("--compare", help="Score the release in service too, and keep the comparison for admins.")
    ] = False,
    harness: HarnessOption = None,
    drafts: DraftsOption = None,
    limit: LimitOption = None,
    timeout: TimeoutOption = 3600,
    runs: RunsOption = None,
    report: ReportOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Score a harness and a model on a data set. An interrupted run resumes. Exits with 1 on any breach."""
    from evolve.cli.evaluation import EvalCommand
    from evolve.cli.tables import show_scores
    from evolve.report import write_report

    if compare and (harness or drafts or not release):
        raise BadRequest("--compare scores a stored release as it is. Give --release, and no --harness or --drafts.")
    evaluation = EvalCommand(dataset, split, limit, runs, config, database, release, harness, drafts or [])
    if compare:
        evaluation.compare(timeout)
    run, result = evaluation.run(timeout, report)
    if json:
        print(result.model_dump_json())
    else:
        show_scores(result)
    if report:
        write_report(report, result, run)
    raise typer.Exit(1 if result.breaches else 0)


def calibrate(
    dataset: DatasetArgument,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the calibrated harness.")],
    wrong_budget: Annotated[
        str | None, typer.Option(metavar="RATE", help="The share of answers that may be wrong: 5% or 0.05.")
    ] = None,
    budget: Annotated[
        str | None, typer.Option(metavar="RATE", help="The violation rate to stay under: 2% or 0.02.")
    ] = None,
    split: SplitOption = "select",
    release: ReleaseOption = None,
    harness: HarnessOption = None,
    drafts: DraftsOption = None,
    limit: LimitOption = None,
    timeout: TimeoutOption = 3600,
    runs: RunsOption = None,
    report: ReportOption = None,
    database: DatabaseOption = None,
    config: ConfigOption = None,
    json: JsonOption = False,
) -> None:
    """Fit a harness to a budget of wrong answers, of violations, or both. Exits with 1 if it cannot keep them."""
    from evolve.cli.calibration import Calibration
    from evolve.cli.evaluation import EvalCommand
    from evolve.cli.tables import show_calibration
    from evolve.report import write_report

    rate, wrong_rate = _rate("--budget", budget), _rate("--wrong-budget", wrong_budget)
    if not (rate or wrong_rate):
        raise BadRequest("Give a budget: --wrong-budget 5% for wrong answers, --budget 2% for violations, or both.")
    if wrong_rate and drafts:
        raise BadRequest("--wrong-budget is fitted for the model that will serve. Leave out --drafts.")
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise SetupError(f"{out} is already there. Give --out a new folder.")
    evaluation = EvalCommand(dataset, split, limit, runs, config, database, release, harness, drafts or [])
    if not evaluation.has_real_questions:
        raise SetupError(
            f"Split {split} has only synthetic questions. A model is far surer of those, so a fit to them would not "
            "hold. Add real questions to the data set, or choose another --split."
        )
    if rate and evaluation.harness.stages.vote is None:
        raise SetupError("This harness has no `vote` stage, so it has no threshold to fit. Add one to harness.yaml.")
    if wrong_rate:
        evaluation.harness = evaluation.harness.with_stages({"confidence": None})
    run, result = evaluation.run(timeout, report)
    fitted = Calibration.of(run, rate, wrong_rate)
    written = out if fitted.keeps_budgets and not result.breaches else None
    if written:
        fitted.save(evaluation.harness, written)
    if json:
        print(jsonlib.dumps({**fitted.as_json(), "harness": written and str(written), "breaches": result.breaches}))
    else:
        show_calibration(result, fitted.points if rate else [], fitted.lines(), written)
    if report:
        write_report(report, result, run, rate, fitted.chosen)
    if result.breaches:
        print(f"{result.breaches} breaches: nothing was written. They are in {run.file}.", file=sys.stderr)
    raise typer.Exit(0 if written else 1)


def _rate(option: str, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise BadRequest(f"{option} takes a rate above 0 and below 1, as 2% or 0.02, and got {text!r}.")
    return rate
