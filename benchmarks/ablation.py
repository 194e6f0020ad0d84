"""What each format and prompt line of `default` adds: python -m benchmarks.ablation SET MODEL [options]

Each variant changes one thing. It writes one greedy draft a question, which only rules repair and nothing holds back,
and is compared with `default` question by question. Replies are cached in SET, so the same command resumes.
"""

import argparse
import asyncio
import re
from collections.abc import Iterator
from pathlib import Path

from assistant.cli.progress import progress
from assistant.harness import Harness
from assistant.harness.prompting.replies import write_reply
from assistant.harness.settings import ReplyFormat
from assistant.models import ModelSettings, open_model
from evolve.datasets import Dataset
from evolve.scoring import Outcome, Scorer

SYSTEM = "prompts/system.txt"
ONE_DRAFT = {"draft": {"samples": 1, "max_tokens": 200}, "verify": {"repairs": 0}, "vote": None, "confidence": None}
STOPS: dict[ReplyFormat, str] = {"bare": ";", "tool": "</tool_call>"}


def variants(default: Harness) -> Iterator[tuple[str, Harness]]:
    system = default.files[SYSTEM]
    rules, *examples, schema = system.split("\n\n")

    def with_system(text: str, **draft: object) -> Harness:
        return Harness({**default.files, SYSTEM: text}).with_stages({"draft": draft})

    yield "default", default
    for schema_format in ("compact", "outline"):
        yield f"schema_format: {schema_format}", with_system(system, schema_format=schema_format)
    yield "list_keys: false", with_system(system, list_keys=False)
    yield "no examples", with_system(f"{rules}\n\n{schema}")
    for line in (line for line in rules.splitlines() if "$" not in line):
        yield f"no line: {line[:40]}", with_system(_without(system, line, examples))
    for reply_format, stop in STOPS.items():
        text = _reformatted(system, reply_format)
        yield f"reply_format: {reply_format}", with_system(text, reply_format=reply_format, stop=stop)


def _without(system: str, line: str, examples: list[str]) -> str:
    """A line that introduces a keyword takes that keyword's example with it."""
    for keyword in re.findall(r"\b[A-Z]{4,}\b", line):
        for example in (example for example in examples if keyword in example):
            kept = re.sub(rf"(?m)^{keyword}.*\n", "", example) + "\n\n" if "```" in example else ""
            system = system.replace(f"{example}\n\n", kept)
    return system.replace(f"{line}\n", "")


def _reformatted(system: str, reply_format: ReplyFormat) -> str:
    return re.sub(r"```sql\n(.*)\n```", lambda block: write_reply(block[1], reply_format), system)


def is_right(row: Outcome) -> bool:
    """With further columns allowed. Without gold SQL, it must ask back or say what is missing."""
    if row.expect:
        return row.outcome == "unclear" or row.reason == "not_in_database"
    return bool(row.query_is_right)


async def main(options: argparse.Namespace) -> None:
    dataset = Dataset.load(options.set)
    scorer, cases = Scorer(dataset), list(dataset.cases(limit=options.limit))
    for database in sorted({case.database for case in cases}):
        await asyncio.to_thread(scorer.profile, database)
    model = await open_model(ModelSettings(name=options.model, dtype=options.dtype))
    answerable = {case.id for case in cases if not case.expect}
    print(f"{len(answerable)} questions have an answer, and {len(cases) - len(answerable)} have none")
    by_default: set[str] | None = None
    for name, harness in variants(Harness.load("default").with_stages(ONE_DRAFT)):
        if by_default is not None and not re.search(options.only, name):
            continue
        with progress(name, len(cases)) as advance:
            run = await scorer.score(harness, model, cases, advance=advance)
        rows = [row for row in run.outcomes() if row.caller == 0]
        right = {row.question_id for row in rows if is_right(row)}
        by_default = right if by_default is None else by_default
        won, lost = (len(answerable & part) for part in (right - by_default, by_default - right))
        exact, tokens = sum(row.cell == "C" for row in rows), sum(row.usage.prompt_tokens for row in rows) // len(rows)
        print(
            f"{name}: {len(right & answerable)} right ({exact} exactly), {won} won and {lost} lost, "
            f"{len(right - answerable)} rightly declined, {tokens} tokens a prompt, {run.file}",
            flush=True,
        )
    await model.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("set", type=Path, help="a data set whose first role reads everything")
    parser.add_argument("model")
    parser.add_argument("--dtype", help="as in the `model` section")
    parser.add_argument("--limit", type=int, help="a sample of this many questions")
    parser.add_argument("--only", default="", help="a pattern for the names of the variants to run beside `default`")
    asyncio.run(main(parser.parse_args()))
