"""`rolesql ask --batch`: many questions at once, and one line out for each line in, in order."""

import asyncio
import sys
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ConfigDict, JsonValue, ValidationError
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_random_exponential

from assistant.cli.connect import ServiceClient
from assistant.cli.output import as_json
from assistant.errors import BadRequest, Overloaded, RolesqlError
from assistant.messages import Ask, Reply
from assistant.text import printable
from policy import PolicyError
from policy.files import decode, read_text
from policy.nearest import nearest


class _BatchLine(BaseModel):
    """What a line leaves out comes from the command's options."""

    model_config = ConfigDict(extra="allow", strict=True)

    question: str
    database: str | None = None
    roles: list[str] | None = None
    attributes: dict[str, JsonValue] | None = None


def read_lines(path: Path) -> list[tuple[int, str]]:
    text = decode(sys.stdin.buffer.read()) if str(path) == "-" else read_text(path)
    # Not splitlines(), which also splits at separators that JSON allows inside a string.
    return [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]


async def ask_all(client: ServiceClient, lines: list[tuple[int, str]], defaults: Ask) -> int:
    """Returns how many lines failed. A refusal is a result, not a failure."""
    slots = asyncio.Semaphore(client.concurrency)

    @retry(
        retry=retry_if_exception_type(Overloaded),
        wait=wait_random_exponential(0.1, max=10),
        stop=stop_after_delay(120),
        reraise=True,
    )
    async def ask_with_retries(ask: Ask) -> Reply:
        return await client.ask(ask)

    async def ask_line(line: str) -> Reply | Exception:
        try:
            async with slots:
                return await ask_with_retries(_read(line, defaults))
        except (RolesqlError, PolicyError) as error:
            return error
        except Exception as error:  # not even a bug may cost the other lines
            return RolesqlError(f"rolesql failed on this line ({type(error).__name__}). Ask it alone to see why.")

    failed = 0
    tasks = [asyncio.create_task(ask_line(line)) for _, line in lines]
    try:
        for done, ((number, _), task) in enumerate(zip(lines, tasks, strict=True), 1):
            result = await task
            if isinstance(result, Reply):
                print(as_json(result), flush=True)
            else:
                failed += 1
                print(_error_json(f"line {number}: {result}"), flush=True)
                print(f"error: line {number}: {printable(str(result))}", file=sys.stderr)
            if done % max(1, len(lines) // 20) == 0 or done == len(lines):
                print(f"{done} of {len(lines)} done", file=sys.stderr)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    return failed


def _read(text: str, defaults: Ask) -> Ask:
    try:
        line = _BatchLine.model_validate_json(text)
    except ValidationError as error:
        first = error.errors()[0]
        key = f"{first['loc'][0]}: " if first["loc"] else ""
        raise BadRequest(f'{key}{first["msg"]}. A line is {{"question": "...", "roles": ["..."]}}.') from None
    # A key such as "id" is the file's own business, but "role" would leave the line with the options' roles.
    for key in line.model_extra or ():
        if (meant := nearest(key, _BatchLine.model_fields)) and meant not in line.model_fields_set:
            raise BadRequest(f"{key}: not a key of a question. Did you mean {meant!r}?")
    return replace(defaults, **line.model_dump(include=set(_BatchLine.model_fields), exclude_none=True))


def _error_json(message: str) -> str:
    """With the keys of any other line, so that a reader needs no second shape."""
    return as_json(Reply(outcome="error", reason="error", message=message, dialect="", request_id=""))
