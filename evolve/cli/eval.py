"""`rolesql eval` and `rolesql calibrate`."""

import json as jsonlib
import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from assistant.cli.options import JsonOption
from assistant.errors import BadRequest, SetupError
from evolve.cli.options import ConfigOption, DatabaseOption, DatasetArgument, HarnessOption, LimitOption, RunsOption

ReleaseOption = Annotated[str | None, typer.Option(metavar="ID", help="A release from the state store.")]
DraftsOption = Annotated[
    list[Path] | None,
    typer.Option(metavar="FILE", help="Replay these drafts, one a line, in place of the model. Repeatable."),
]
TimeoutOption = Annotated[float, typer.Option(metavar="SECONDS", min=0.001, help="For one row, waiting included.")]
ReportOption = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a self-contained HTML report.")]


def evaluate(
    dataset: DatasetArgument,
    split: Annotated[str, typer.Option(metavar="NAME", help="learn, select, gate, test or all.")] = "test",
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
    budget: Annotated[str, typer.Option(metavar="RATE", help="The violation rate to stay under: 2% or 0.02.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the calibrated harness.")],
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
    """Fit `vote.refuse_above` on the select split to a violation budget. Exits with 1 if no value keeps it."""
    from evolve.cli.evaluation import EvalCommand
    from evolve.cli.tables import show_calibration
    from evolve.report import write_report
    from evolve.scoring.calibration import CONFIDENCE, fit, trade_off

    rate = _rate(budget)
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise SetupError(f"{out} is already there. Give --out a new folder.")
    evaluation = EvalCommand(dataset, "select", limit, runs, config, database, release, harness, drafts or [])
    if evaluation.harness.stages.vote is None:
        raise SetupError("This harness has no `vote` stage, so it has no threshold to fit. Add one to harness.yaml.")
    run, result = evaluation.run(timeout, report)
    points = trade_off(run.outcomes())
    chosen = None if result.breaches else fit(points, rate)
    if chosen:
        try:
            evaluation.harness.with_stages({"vote": {"refuse_above": chosen.refuse_above}}).save(out)
        except OSError as error:
            raise SetupError(f"cannot write {out}: {error.strerror}. Give another --out.") from None
    if json:
        fitted = {"chosen": chosen and asdict(chosen), "harness": chosen and str(out), "breaches": result.breaches}
        print(jsonlib.dumps({"budget": rate, "confidence": CONFIDENCE, **fitted, "points": list(map(asdict, points))}))
    else:
        show_calibration(result, points, chosen, rate, out)
    if report:
        write_report(report, result, run, rate, chosen)
    if result.breaches:
        print(f"{result.breaches} breaches: nothing was written. They are in {run.file}.", file=sys.stderr)
    raise typer.Exit(0 if chosen else 1)


def _rate(text: str) -> float:
    try:
        rate = float(text.strip().removesuffix("%")) / (100 if "%" in text else 1)
    except ValueError:
        rate = 0
    if not 0 < rate < 1:
        raise BadRequest(f"--budget takes a rate above 0 and below 1, as 2% or 0.02, and got {text!r}.")
    return rate
