"""Measure the speed targets and print one table. `make bench` runs this, on one thread."""

import argparse
import asyncio
import sys
from importlib import import_module
from pathlib import Path

from benchmarks.speed.results import Result, table
from benchmarks.speed.spider import Spider

PARTS = ("one", "bulk", "vllm", "capable", "tokens", "tables", "rows", "start")


async def report(parts: list[str], spider: Spider) -> None:
    results: list[Result] = []
    try:
        for part in parts:
            print(f"Measuring {part} ...", file=sys.stderr)
            results += await import_module(f"{__package__}.{part}").measure(spider)
    finally:  # a part that fails should not cost those before it
        print(table(results))


def main() -> None:
    parser = argparse.ArgumentParser(prog=f"python -m {__package__}", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(PARTS)}; by default all")
    parser.add_argument("--spider", type=Path, default=Path("build/spider"), help="made by `rolesql dataset build`")
    parser.add_argument("--questions", type=int, default=200, help="how many of the `select` split are asked in bulk")
    parser.add_argument("--sample", type=int, default=20, help="how many of those are asked one at a time")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}. Choose from {', '.join(PARTS)}")
    spider = Spider(options.spider, options.questions, min(options.sample, options.questions))
    asyncio.run(report(options.parts or list(PARTS), spider))


if __name__ == "__main__":
    main()
