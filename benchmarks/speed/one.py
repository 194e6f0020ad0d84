"""One question at a time, beside `generate`. The two take turns, so that the machine's load falls on both alike."""

from dataclasses import replace
from statistics import mean

from assistant.models import Message
from benchmarks.speed import plain
from benchmarks.speed.clocks import Stopwatch
from benchmarks.speed.results import Result, faster
from benchmarks.speed.spider import Spider, opened, tracked


async def measure(spider: Spider) -> list[Result]:
    warm: list[tuple[float, float]] = []
    first: dict[str, tuple[float, float]] = {}  # by database
    plain.network_and_tokenizer()
    async with opened() as model:
        for case in tracked(spider.asked_once(spider.sample)):
            request = await spider.request(case)
            with Stopwatch() as schema:
                await model.complete(
                    replace(request, messages=(request.messages[0], Message("user", "")), max_tokens=1)
                )
            with Stopwatch() as ours:
                await spider.ask([case], model)
            with Stopwatch() as theirs:
                plain.generate([request])
            warm.append((ours.seconds, theirs.seconds))
            first.setdefault(case.database, (schema.seconds + ours.seconds, theirs.seconds))

    def result(work: str, pairs: list[tuple[float, float]], at_least: float | None = None) -> Result:
        ours, theirs = map(mean, zip(*pairs, strict=True))
        return faster(f"{work}, mean of {len(pairs)}", ours, "generate", theirs, at_least)

    return [result("one question, warm", warm, 2), result("a database's first question", list(first.values()))]
