"""Progress on standard error: a bar on a terminal, and a line now and then in a log."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 15


@contextmanager
def progress(what: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function to call after each of `total` steps."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    if sys.stderr.isatty():
        with Progress(*Progress.get_default_columns(), MofNCompleteColumn(), console=Console(stderr=True)) as bar:
            task = bar.add_task(what, total=total)
            yield lambda: bar.advance(task)
        return

    done, start = 0, time.monotonic()
    due = start

    def advance() -> None:
        nonlocal done, due
        done += 1
        if (now := time.monotonic()) >= due or done == total:
            due = now + LOG_SECONDS
            print(f"{what}: {done:,} of {total:,} after {now - start:.0f} s", file=sys.stderr, flush=True)

    yield advance
