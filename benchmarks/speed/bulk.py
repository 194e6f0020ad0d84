"""Many questions at once, with no schema read beforehand, beside `generate` on a sample of them."""

from assistant.models import Request
from benchmarks.speed import plain
from benchmarks.speed.clocks import Stopwatch
from benchmarks.speed.results import Result, faster
from benchmarks.speed.spider import Spider, opened, tracked

_measured: dict[Spider, float] = {}


async def measure(spider: Spider) -> list[Result]:
    requests = [await spider.request(case) for case in spider.asked_once(spider.sample)]
    plain.network_and_tokenizer()
    # Half before and half after, in case the machine's load changes.
    theirs = _one_by_one(requests[::2])
    ours = await seconds_a_question(spider)
    theirs += _one_by_one(requests[1::2])
    work = f"{spider.questions} questions in bulk, each"
    return [faster(work, ours, f"generate, on {len(requests)}", theirs / len(requests), 5)]


async def seconds_a_question(spider: Spider) -> float:
    """Measured once in a run, for both of its rivals."""
    if spider not in _measured:
        cases = spider.asked_once(spider.questions)
        async with opened() as model:
            with Stopwatch() as watch:
                await spider.ask(cases, model)
        _measured[spider] = watch.seconds / len(cases)
    return _measured[spider]


def _one_by_one(requests: list[Request]) -> float:
    with Stopwatch() as watch:
        for request in tracked(requests):
            plain.generate([request])
    return watch.seconds
