"""`evolve run` with no data set: from one of the configuration's databases to a release on offer, within a budget."""

import asyncio
import math
from dataclasses import replace

from assistant import starter
from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.errors import SetupError
from assistant.harness.release import Release, configured_release
from evolve.archive import Archive
from evolve.archive.records import Round
from evolve.datasets import Dataset
from evolve.loop.context import Plan, checked_recipe
from evolve.loop.general import open_general
from evolve.loop.preparation import Night, prepare
from evolve.loop.publisher import Publisher
from evolve.loop.run import RunResult, evolve

MINUTES = 300
"""The budget where none is set."""

_CPU_GIB = 5  # for training, so that the whole run stays in 8 GB
# So small a model needs a high rate, and then forgets how people ask unless it is averaged with its parent.
_FOR_STARTER = {"rate": 5e-4, "keep": 0.5}
_REPAIRS = 0.1  # thousands of first drafts alone would undo what the model knows of repairing one
_OVERRUN, _OVERRUN_MINUTES = 0.25, 10


async def evolve_overnight(night: Night, archive: Archive) -> RunResult:
    """Raises Conflict if a run is going on."""
    checked_recipe(night.settings, night.config)
    if night.settings.general and night.settings.mode.trains:
        open_general(night.settings.general)
    with archive.held(night.database):
        dataset = await prepare(night, archive)
    return await evolve_in_time(night, dataset, archive)


async def evolve_in_time(night: Night, dataset: Dataset, archive: Archive) -> RunResult:
    """The schedule is kept by planning. `minutes` only stops a run whose plan has gone far wrong."""
    schedule, settings = night.schedule, night.settings
    if rounds := archive.all(Round):
        start = archive.release(rounds[-1].best)
    else:
        served = Publisher(archive, night.config, night.database).served()
        assert served
        start = Release(night.harness or served.harness, night.checkpoint or served.checkpoint)
        if not night.checkpoint and await asyncio.to_thread(_is_too_large, night, start.checkpoint, archive):
            start = configured_release(ModelSettings.model_validate({}))
            night = replace(night, harness=night.harness or start.harness, checkpoint=start.checkpoint)
    minutes = math.ceil((max(0, schedule.left) + _OVERRUN * schedule.seconds) / 60) + _OVERRUN_MINUTES
    settings = settings.model_copy(update={"minutes": minutes, "training": _training(night, start.checkpoint)})
    plan = Plan(dataset, settings, night.config, night.database, night.harness, night.checkpoint, night.open_model)
    return await evolve(replace(plan, progress=night.progress, say=night.say, schedule=schedule), archive)


def _training(night: Night, start: Checkpoint) -> dict[str, object]:
    defaults: dict[str, object] = {"cpu_gib": _CPU_GIB, "repairs": _REPAIRS}
    given = night.settings.training
    if start.base == starter.BASE and given.get("method") != "full" and not given.get("shard"):
        defaults |= _FOR_STARTER
    return defaults | given


def _is_too_large(night: Night, served: Checkpoint, archive: Archive) -> bool:
    """Whether the served model cannot be trained here, while the starter could take its place."""
    if not night.settings.mode.trains or night.config.model.backend != "embedded" or served.base == starter.BASE:
        return False
    from evolve.training.run import check_run

    recipe = checked_recipe(night.settings.model_copy(update={"training": _training(night, served)}), night.config)
    try:
        check_run(served, archive.work_path("check"), recipe)
    except SetupError as error:
        night.say(f"warning: {served.base} cannot be trained here, so the starter is trained to beat it. {error}")
        return True
    return False
