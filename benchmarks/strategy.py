"""The strategy layer on and off: `python benchmarks/strategy.py OUT [on|off --seed N]`.

Each arm edits the harness alone. It starts from OUT/warm-start if `benchmarks/evolution.py` has made that, else from
the starter's weights under a bare harness. Arms share their model's replies and can run side by side, and the same
command resumes one. Without an arm, it compares those in OUT, over the rounds that both arms of a seed have finished.
"""

import argparse
import asyncio
from dataclasses import replace
from pathlib import Path

from assistant.checkpoint import Checkpoint
from assistant.config.evolve import EvolveSettings
from assistant.harness.release import configured_release
from assistant.models import Model, ModelSettings, open_model
from evolve.archive import Archive
from evolve.archive.records import Candidate, Round, Run, Strategy
from evolve.cli.progress import progress
from evolve.cli.tables import show_rows
from evolve.datasets import Dataset
from evolve.loop import Plan, evolve
from evolve.report.status import Status
from evolve.report.tables import percent
from evolve.scoring.cache import CachedModel, ReplyStore

ARMS = ("on", "off")
BARE = {"draft": {"samples": 1, "grammar": False, "max_tokens": 96}} | dict.fromkeys(("evidence", "verify", "vote"))


async def run(options: argparse.Namespace) -> None:
    out = options.out
    out.mkdir(parents=True, exist_ok=True)
    archive, start = Archive(out / f"strategy-{options.seed}-{options.arm}"), Archive(out / "warm-start")
    if first := start.get(Round, 0):
        release = start.release(first.best)
    else:
        starter = configured_release(ModelSettings())
        release = replace(starter, harness=starter.harness.with_stages(BARE))

    async def opened(settings: ModelSettings, checkpoint: Checkpoint) -> Model:
        return CachedModel(await open_model(settings, checkpoint), ReplyStore(out / "replies.sqlite"))

    settings = EvolveSettings(
        mode="harness-only",
        strategy=options.arm == "on",
        seed=options.seed,
        rounds=options.rounds,
        patience=options.rounds,
        minutes=options.minutes,
        hypotheses=4,  # few, so that it matters which are chosen
        gate={"margin": 1},  # so that it tests nothing: the comparison is of the search
        questions={"diagnose": options.select // 4, "select": options.select, "test": options.select},
        editor=options.editor and {"name": options.editor},
    )
    plan = Plan(
        Dataset.load(options.spider), settings, None, None, release.harness, release.checkpoint, opened, progress
    )
    if not any(run.ended for run in archive.all(Run)):
        print((await evolve(plan, archive)).message)


def compare(out: Path) -> None:
    rows = []
    for seed in sorted({folder.name.split("-")[1] for folder in out.glob("strategy-*-on")}):
        archives = {arm: Archive(out / f"strategy-{seed}-{arm}") for arm in ARMS}
        if not (rounds := min(Status.of(archive).rounds for archive in archives.values())):
            continue
        for arm, archive in archives.items():
            first, *_, last = Status.of(archive).history[: rounds + 1]
            # Round 1 has no record to learn from, so it is the same in both arms.
            gains = [
                candidate.gain or 0
                for candidate in archive.all(Candidate)
                if candidate.is_edit and 1 < candidate.round <= rounds
            ]
            scores = [
                f"{percent(first.scores[name])} → {percent(last.scores[name])}" for name in ("safe_ex", "safe_deny")
            ]
            mean = f"{sum(gains) / max(1, len(gains)) * 100:+.1f}"
            rows.append([seed, arm, rounds, *scores, f"{sum(gain > 0 for gain in gains)} of {len(gains)}", mean])
        print(f"Seed {seed} ended with: {archives['on'].get(Strategy, rounds)!r}")
    show_rows(["seed", "strategy", "rounds", "Safe-EX on select", "Safe-Deny", "later edits that gained", "mean"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out", type=Path)
    parser.add_argument("arm", nargs="?", choices=ARMS)
    parser.add_argument("--spider", type=Path, default=Path("sets/spider"), help="made by `rolesql dataset build`")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--rounds", type=int, default=8)
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--select", type=int, default=144, help="questions")
    parser.add_argument("--editor", help="an editing model, which also rewrites the principles")
    options = parser.parse_args()
    if options.arm:
        asyncio.run(run(options))
    else:
        compare(options.out)
