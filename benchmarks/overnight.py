"""What a night gains with no labelled question: `python benchmarks/overnight.py RUN DATABASE QUESTIONS OUT`.

`night` scores the starter on the written QUESTIONS before and after `rolesql evolve run`. `modes` makes one data set,
gives each mode of the paper the same minutes on it, and tests each pair of them. DATABASE is a URL, or `demo`.
The questions are only ever scored. All is kept under OUT, and the same command resumes. Seeds are fixed, but a
schedule follows the machine's speed, so keep the machine idle.
"""

import argparse
import asyncio
import json
import math
import os
import subprocess
import sys
import time
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import yaml  # type: ignore[import-untyped]

from assistant.checkpoint import Checkpoint
from assistant.cli.demo.files import write_company
from assistant.cli.progress import progress
from assistant.config import load_config
from assistant.config.evolve import Mode
from assistant.harness.release import Release, configured_release
from assistant.models import ModelSettings, open_model
from evolve.archive import Archive
from evolve.archive.records import Adaptation, Candidate, Cost, Round, Run
from evolve.cli.tables import show_rows
from evolve.datasets import Dataset
from evolve.datasets.build import build_dataset
from evolve.datasets.readers.own import read_own
from evolve.gate import EvalSet
from evolve.loop.memory import free_memory
from evolve.loop.night import evolve_in_time
from evolve.loop.preparation import Night, prepare
from evolve.loop.schedule import Schedule
from evolve.report.evolution import page
from evolve.report.tables import percent
from evolve.scoring import Outcome, Scorer, summarize

READ_ALL = 'version: 1\nroles:\n  analyst:\n    tables: {"*": "*"}\n'
DEMO = {"role": "finance", "attributes": {"country": "Korea"}}
BARE = {
    "link": {"value_tokens": 0, "descriptions": 0, "periods": False},
    "draft": {"samples": 1, "grammar": False},
    **dict.fromkeys(["evidence", "verify", "vote", "confidence"]),
}
ROLESQL = Path(sys.executable).with_name("rolesql")


class Benchmark:
    def __init__(self, options: argparse.Namespace) -> None:
        self._options, self._out = options, options.out.absolute()
        self._path = self._out / "setup/rolesql.yaml"
        if not self._path.exists():
            self._set_up()
        self._config = load_config(self._path)
        self._database, _ = self._config.database()
        self._file = self._out / "measured.json"
        self._measured: dict[str, float] = json.loads(self._file.read_text()) if self._file.exists() else {}

    async def night(self) -> None:
        folder = self._config.evolve.folder / self._database
        if not _has_ended(Archive(folder)):
            minutes = max(1, self._options.minutes - self._night_seconds(Archive(folder)) / 60)
            command, start = [str(ROLESQL), "evolve", "run", "--minutes", str(minutes)], time.monotonic()
            process = subprocess.Popen(command, cwd=self._path.parent, stdout=sys.stderr)
            try:
                _, status, usage = os.wait4(process.pid, 0)
                self._measured["peak KiB"] = max(usage.ru_maxrss, self._measured.get("peak KiB", 0))
            finally:
                self._add("night seconds", time.monotonic() - start)
            if status or not _has_ended(Archive(folder)):
                sys.exit("The night did not end. The same command resumes it.")
        archive = Archive(folder)
        (self._out / "night.html").write_text(page(archive), "utf-8")
        if not (offered := [round.best for round in archive.all(Round) if round.release]):
            offered = [record.pair for record in archive.all(Adaptation) if record.pair] or [archive.all(Round)[0].best]
            print("The night offered NO release. `after` is the last that it trained, if any.")
        releases = {"before": configured_release(self._config.model), "after": archive.release(offered[-1])}
        minutes, peak = self._night_seconds(archive) / 60, self._measured.get("peak KiB", math.nan) / 2**20
        print(f"The night took {minutes:.1f} minutes, and at most {peak:.2f} GiB.")
        await self._compare(releases)
        if stock := self._options.stock:
            print("On the questions in English:")
            rivals = {"stock": Release(releases["after"].harness, Checkpoint(stock)), "after": releases["after"]}
            await self._compare(rivals, in_english=True)

    async def modes(self) -> None:
        """Each mode's best pair is scored, offered or not. Making the data set is outside every mode's minutes."""
        seconds, settings = 60 * self._options.minutes, self._config.evolve
        night = Night(
            self._path, self._config, self._database, settings, Schedule(seconds), progress=progress, say=_say
        )
        if not ((prepared := Archive(self._out / "prepared")).folder / "cases/cases.jsonl").exists():
            with prepared.held(self._database):
                await prepare(night, prepared)
        dataset = Dataset.load(prepared.folder / "cases")
        releases, spent = {"before": configured_release(self._config.model)}, []
        for mode in self._options.modes:
            if not _has_ended(archive := Archive(self._out / mode)):
                schedule = Schedule(seconds, time.monotonic() - _seconds(archive))
                in_mode = replace(night, settings=settings.model_copy(update={"mode": mode}), schedule=schedule)
                if (await evolve_in_time(in_mode, dataset, archive)).ended == "budget":
                    sys.exit(f"{mode} overran its minutes. The same command resumes it.")
            (self._out / f"{mode}.html").write_text(page(archive), "utf-8")
            rounds = archive.all(Round)
            releases[mode] = archive.release(rounds[-1].best)
            edits = sum(candidate.is_edit for candidate in archive.all(Candidate))
            spent.append([mode, len(rounds) - 1, edits, f"{_seconds(archive) / 60:.1f}"])
        await self._compare(releases)
        show_rows(["mode", "rounds", "edits tried", "minutes used"], spent)

    def _night_seconds(self, archive: Archive) -> float:
        """The archive's own account also holds a call that was killed."""
        return max(self._measured.get("night seconds", 0), _seconds(archive))

    async def _compare(self, releases: dict[str, Release], *, in_english: bool = False) -> None:
        dataset = await self._written()
        cases = dataset.cases(limit=self._options.limit)
        questions = EvalSet([case for case in cases if not in_english or _is_in_latin_script(case.question)])
        rows, results = [], {}
        for name, release in releases.items():
            key = f"{release.id}-{len(questions.cases)}"
            outcomes = await self._scored(name, key, release, dataset, questions)
            found, results[name] = summarize(outcomes), questions.results(outcomes)
            interval = "-".join(map(percent, found.intervals.get("safe_ex", ())))
            shares = map(percent, (found.wrong_rate, found.safe_deny))
            seconds = f"{self._measured[key] / found.questions:.2f}"
            rows.append([name, found.questions, percent(found.safe_ex), interval, *shares, found.breaches, seconds])
        show_rows(["release", "questions", "Safe-EX", "at 95%", "wrong", "Safe-Deny", "breaches", "CPU s each"], rows)
        tests = []
        for old, new in combinations(results, 2):
            gain, loss = (
                questions.change(results[first], results[second], questions.should_allow)
                for first, second in ((new, old), (old, new))
            )
            tests.append([f"{new} against {old}", f"{gain.gain * 100:+.1f}", f"{min(1, 2 * min(gain.p, loss.p)):.2g}"])
        show_rows(["paired over clusters", "Safe-EX points", "two-sided p"], tests)

    async def _scored(
        self, name: str, key: str, release: Release, dataset: Dataset, questions: EvalSet
    ) -> list[Outcome]:
        """A folder of replies for each `key`, so that nothing is timed on another scoring's cache."""
        scorer = Scorer(dataset, self._out / "scoring" / key, profiles=self._out / "scoring/profiles")
        await asyncio.to_thread(scorer.profile, self._database)
        model = await open_model(self._config.model, release.checkpoint)
        start, is_timed = time.process_time(), f"{key} is scored" in self._measured
        try:
            with progress(f"Scoring {name}", len(questions.cases)) as advance:
                run = await scorer.score(release.harness, model, questions.cases, advance=advance)
            self._measured[f"{key} is scored"] = 1
        finally:
            self._add(key, 0 if is_timed else time.process_time() - start)
            await model.close()
            free_memory()
        return list(run.outcomes())

    async def _written(self) -> Dataset:
        """Without their hints."""
        if ((folder := self._out / "written") / "cases.jsonl").exists():
            return Dataset.load(folder)
        source = read_own(self._options.questions, self._path, self._database, self._config.evolve.attributes)
        return await build_dataset(
            replace(source, entries=[replace(entry, hint="") for entry in source.entries]), folder
        )

    def _set_up(self) -> None:
        options, folder = self._options, self._path.parent
        config: dict[str, Any]
        if options.database == "demo":
            config = yaml.safe_load(write_company(folder).read_text()) | {"evolve": DEMO | options.evolve}
        else:
            folder.mkdir(parents=True)
            (folder / "policy.yaml").write_text(options.policy.read_text() if options.policy else READ_ALL)
            database = {"url": options.database, "policy": "policy.yaml"}
            database |= {"notes": str(options.notes.absolute())} if options.notes else {}
            config = {"databases": {Path(options.database).stem: database}, "evolve": options.evolve}
        model = options.model or {}
        if options.bare:
            harness = configured_release(ModelSettings.model_validate(model)).harness
            harness.with_stages(BARE).with_stages({}).save(folder / "bare")
            model |= {"harness": str(folder / "bare")}
        self._path.write_text(yaml.safe_dump(config | ({"model": model} if model else {})))

    def _add(self, name: str, amount: float) -> None:
        self._measured[name] = self._measured.get(name, 0) + amount
        self._file.write_text(json.dumps(self._measured, indent=1))


def _has_ended(archive: Archive) -> bool:
    return any(run.ended for run in archive.all(Run))


def _is_in_latin_script(question: str) -> bool:
    return max(filter(str.isalpha, question), default="a") < "\u0370"


def _seconds(archive: Archive) -> float:
    return sum(cost.seconds for cost in archive.all(Cost))


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=["night", "modes"])
    parser.add_argument("database", help="a URL with an absolute path, or demo")
    parser.add_argument("questions", type=Path, help="as for `rolesql dataset build own --from`")
    parser.add_argument("out", type=Path)
    parser.add_argument("--minutes", type=float, default=170, help="for the night, or for each mode, over all calls")
    parser.add_argument("--policy", type=Path, help="by default, one role reads all")
    parser.add_argument("--notes", type=Path)
    parser.add_argument("--evolve", type=yaml.safe_load, default={}, help="that section, as in '{editor: false}'")
    parser.add_argument("--model", type=yaml.safe_load, help="that section, to start from another than the starter")
    parser.add_argument("--bare", action="store_true", help="start from one draft, with no retrieval and no check")
    parser.add_argument("--modes", type=Mode, nargs="+", default=list(Mode))
    parser.add_argument(
        "--stock", metavar="MODEL", help="for night: also score this one under the new harness, in English"
    )
    parser.add_argument("--limit", type=int, help="score a sample of this many questions")
    given = parser.parse_args()
    asyncio.run(getattr(Benchmark(given), given.run)())
