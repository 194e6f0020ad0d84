"""The check that an edit of code passes before it becomes a candidate."""

import asyncio
from collections.abc import Mapping

from assistant.errors import SetupError
from assistant.harness import Harness
from assistant.harness.skills.examples import try_examples
from evolve.editors.base import EditFailed

SECONDS = 600
"""For all the examples. Each of 2,048 could else use up its own limits."""
_PROBLEMS_TOLD = 3


async def smoke_checked(files: Mapping[str, str], base: Harness) -> Harness:
    """The harness of these files, if they are one and its skills pass their examples. Else EditFailed says why.

    Every skill is tried, since one may import what has changed. Examples are invented, so the reason holds no secret.
    """
    try:
        child = Harness(files)
        async with asyncio.timeout(SECONDS):
            trials = await try_examples(child)
    except TimeoutError:
        raise EditFailed(f"The skills' examples took more than {SECONDS} s. Make them quicker.") from None
    except SetupError as error:
        raise EditFailed(str(error)) from None
    if child.id == base.id:
        raise EditFailed("The edit changed nothing.")
    if failed := [trial for trial in trials if not trial.passed][:_PROBLEMS_TOLD]:
        problems = (f'{trial.skill} fails its example "{trial.question}": {trial.problem}' for trial in failed)
        raise EditFailed("\n".join(problems))
    return child
