"""A coding agent's command as the coder.

It is confined, and can write to no file of this machine. Its copy of the harness lies in its private /tmp and comes
back as a tar stream, so a link, a device or a huge file is an entry to refuse, and never a path that we open.
"""

import asyncio
import os
import re
import shlex
import shutil
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from tempfile import TemporaryDirectory

from assistant import sandbox
from assistant.config.evolve import AgentSettings
from assistant.errors import SetupError
from assistant.text import printable
from evolve.archive import Archive
from evolve.archive.records import Candidate, Evidence
from evolve.editors.base import EditFailed, listed, log_entry
from evolve.editors.code import CodingJob, RetryableEditError
from evolve.editors.library import Library

_MOST_BYTES, _LARGEST_FILE, _OUTPUT_KEPT = 4_000_000, 256_000, 64_000
_MOST_LINES = 5000  # the time of a diff can grow with their cube
_SHORTEST_SECRET = 8
_NAME = re.compile(r"[\w/.-]{1,100}", re.ASCII)
_SCRIPT = """
given=$1; shift
mkdir /tmp/home /tmp/harness && ln -s "$given/archive" /tmp/archive && cp -R "$given/harness" /tmp && cd /tmp/harness &&
(eval "$(cat)" && exec "$@" <"$given/task.md" >&2) &&
exec tar -C /tmp/harness --format=gnu -cf - --exclude='.[!/]*' --exclude=__pycache__ .
"""
_PLACE = """
You are in a copy of the harness. Edit it in place: a skill is the file skills/NAME.py. Leave no other files here.
../archive is read-only, and has more failures, the library of skills and what was tried before. See its README.md.
When you exit, each skill's examples are run. If one fails, you are started again and told why."""

_ROUNDS = 12

_README = """\
# What is known so far

| path | holds |
|---|---|
| `questions/ROUND.jsonl` | A question a line, with the `gold` query, the `draft`, and the `kind` of failure if any |
| `library/NAME.py` | A skill that an editor has written. Copy it into `skills/`, or write `from skills import NAME` |
| `edits/ROUND-SLOT.diff` | An earlier edit, after a line on what came of it |

## The library

{library}
"""


@dataclass
class AgentCoder:
    settings: AgentSettings
    archive_files: Callable[[], Mapping[str, str]]
    say: Callable[[str], None]

    async def attempt(self, job: CodingJob) -> Mapping[str, str]:
        task = f"{job.task}\n{_PLACE}\n" + (f"\nYour last attempt failed: {job.problem}\n" if job.problem else "")
        log_entry("Started the agent", f"... Your last attempt failed: {job.problem}" if job.problem else task)
        given = {f"harness/{name}": text for name, text in job.files.items()}
        given |= {f"archive/{name}": text for name, text in self.archive_files().items()} | {"task.md": task}
        with TemporaryDirectory(prefix="rolesql-agent-") as folder:
            for name, text in given.items():
                (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
                path.write_text(text, "utf-8", "replace")
            stream = await self._run(Path(folder))
        if any(os.fsencode(secret) in stream for secret in self._secrets()):
            raise EditFailed("The agent wrote one of the values of `evolve.agent.environment` into the harness.")
        return _unpacked(stream)

    async def _run(self, given: Path) -> bytes:
        settings = self.settings
        confined = sandbox.confine(
            ["/bin/sh", "-c", _SCRIPT, "agent", str(given), str(_program(settings)), *settings.command[1:]],
            readable=[given, *_readable(settings)],
            environment={"HOME": "/tmp/home", "PATH": os.environ.get("PATH", os.defpath), "LANG": "C.UTF-8"},
            network=settings.network,
        )
        process = await asyncio.create_subprocess_exec(*confined, env={}, stdin=PIPE, stdout=PIPE, stderr=PIPE)
        assert process.stdin and process.stdout and process.stderr
        # Its keys go down a pipe: every user can read a command line, and a run that is killed would leave a file.
        exports = (f"export {name}={shlex.quote(os.environ[name])}\n" for name in settings.environment)
        process.stdin.write(os.fsencode("".join(exports)))
        process.stdin.close()
        output = bytearray()
        printing = asyncio.create_task(_keep_the_end(process.stderr, output))
        try:
            async with asyncio.timeout(settings.minutes * 60):
                stream = await _read(process.stdout)
                status = await process.wait()
        except TimeoutError:
            raise EditFailed(f"The agent was stopped after {settings.minutes:g} minutes.") from None
        finally:
            if process.returncode is None:
                process.kill()
            await asyncio.gather(printing, _keep_the_end(process.stdout, bytearray()), process.wait())
            log_entry("It printed", printed := self._without_secrets(output.decode(errors="replace")))
        if status:  # most often a slip in the settings, which would else pass for a round without good ideas
            last = printable(printed.strip().rpartition("\n")[2][:200])
            self.say(f"warning: `evolve.agent.command` ended with status {status}. {last}")
            raise EditFailed(f"The agent's command ended with status {status}. Its log has what it printed.")
        return stream

    def _secrets(self) -> list[str]:
        return [value for name in self.settings.environment if len(value := os.environ[name]) >= _SHORTEST_SECRET]

    def _without_secrets(self, text: str) -> str:
        for secret in self._secrets():
            text = text.replace(secret, "***")
        return text


def check_agent(settings: AgentSettings, private: Iterable[Path]) -> None:
    """Refuses an agent that could not start, or that could read any of the `private` files and folders."""
    if unset := [name for name in settings.environment if name not in os.environ]:
        raise SetupError(f"`evolve.agent.environment` names {unset[0]}, which is not set. Set it, or take it out.")
    if missing := [path for path in settings.reads if not path.exists()]:
        raise SetupError(f"`evolve.agent.reads` names {missing[0]}, which does not exist.")
    shown = [path.resolve() for path in (Path("/usr"), *_readable(settings))]
    for secret in (path.resolve() for path in private):
        if way := next((path for path in shown if secret.is_relative_to(path) or path.is_relative_to(secret)), None):
            raise SetupError(
                f"Through {way}, the agent could read {secret}. Name less in `evolve.agent.reads`, or move one of them."
            )


def _readable(settings: AgentSettings) -> list[Path]:
    program = _program(settings)
    is_shown = any(program.is_relative_to(folder) for folder in (Path("/usr"), Path("/bin"), *settings.reads))
    return [*settings.reads] if is_shown else [*settings.reads, program]


def _program(settings: AgentSettings) -> Path:
    if not (found := shutil.which(settings.command[0])):
        raise SetupError(f"`evolve.agent.command` names {settings.command[0]}, which is no program that can be run.")
    return Path(found).absolute()


async def _read(pipe: asyncio.StreamReader) -> bytes:
    try:
        await pipe.readexactly(_MOST_BYTES)
    except asyncio.IncompleteReadError as end:
        return end.partial
    raise RetryableEditError(f"The folder grew to over {_MOST_BYTES:,} bytes, so your edit was undone.")


async def _keep_the_end(pipe: asyncio.StreamReader, kept: bytearray) -> None:
    while chunk := await pipe.read(_OUTPUT_KEPT):
        kept += chunk
        del kept[:-_OUTPUT_KEPT]


def _unpacked(stream: bytes) -> dict[str, str]:
    """Plain files of text, by names that stay inside a folder. Whether they belong in a harness is checked later."""
    try:
        files = {name: content.decode() for name, content in _entries(stream)}
    except UnicodeDecodeError:
        raise RetryableEditError("A file is not text in UTF-8, so your edit was undone.") from None
    except tarfile.TarError:
        raise EditFailed("The agent's folder could not be read back.") from None
    if long := [name for name, text in files.items() if len(text.splitlines()) > _MOST_LINES]:
        raise RetryableEditError(f"{long[0]} has over {_MOST_LINES:,} lines, so your edit was undone.")
    if any(str(folder) in files for name in files for folder in Path(name).parents):
        raise EditFailed("The agent's folder could not be read back.")
    return files


def _entries(stream: bytes) -> Iterator[tuple[str, bytes]]:
    """Header by header, and always forwards. An agent can forge the stream, and `tarfile.open` hangs on some."""
    start = 0
    while any(header := stream[start : start + tarfile.BLOCKSIZE]):
        entry = tarfile.TarInfo.frombuf(header, "utf-8", "surrogateescape")
        name, start = entry.name.removeprefix("./"), start + tarfile.BLOCKSIZE
        if entry.isdir():
            continue
        if not _NAME.fullmatch(name) or any(part[:1] in ("", ".") for part in name.split("/")):
            raise RetryableEditError(f"{name[:100]!a} is no name for a file of a harness, so your edit was undone.")
        if entry.type != tarfile.REGTYPE or not 0 <= entry.size <= _LARGEST_FILE:
            raise RetryableEditError(
                f"{name} is no plain file of under {_LARGEST_FILE:,} bytes, so your edit was undone."
            )
        yield name, stream[start : start + entry.size]
        start += entry.size + -entry.size % tarfile.BLOCKSIZE


def archive_files(archive: Archive, round: int, earlier: Sequence[Candidate], library: Library) -> dict[str, str]:
    """Of this round, and of the latest ones that the `earlier` candidates come from."""
    recent = [candidate for candidate in earlier if candidate.round > round - _ROUNDS]
    lines = (f"{name}: {entry.skill.description} ({entry.gain * 100:+.1f})" for name, entry in library.entries.items())
    files = {"README.md": _README.format(library=listed(lines) or "It is empty.")}
    files |= {f"library/{name}.py": entry.skill.source for name, entry in library.entries.items()}
    for number in {round, *(candidate.round for candidate in recent)}:
        if evidence := archive.get(Evidence, number):
            files[f"questions/{number}.jsonl"] = "".join(f"{case.model_dump_json()}\n" for case in evidence.sightings)
    for candidate in recent:
        patch = archive.diff(candidate.hypothesis.base, candidate.child) if candidate.child else ""
        files[f"edits/{candidate.key}.diff"] = f"{candidate.hypothesis}. {candidate.result}\n{patch}"
    return files
