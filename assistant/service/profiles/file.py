"""Where a configured database's profile lies, and bringing it up to date."""

import asyncio
import os
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from hashlib import sha256
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel

from assistant.config import Config, DatabaseSettings
from assistant.databases import open_database
from assistant.databases.urls import file_of, kind_of, server_of
from assistant.errors import SetupError
from assistant.harness import Notes
from assistant.harness.retrieval.prepare import embed_profile
from assistant.profile.collect import SECONDS, Progress, collect, no_progress
from assistant.profile.plan import plan_profile
from assistant.profile.store import NO_PROFILE, Profile
from policy import Policy

MAX_AGE = timedelta(hours=24)


class ProfileFile(BaseModel):
    path: Path
    settings: DatabaseSettings
    source: str
    """Stands for the data. A file with another one is of another database, and is not used."""

    @classmethod
    def of(cls, config: Config, name: str) -> "ProfileFile":
        settings = config.databases[name]
        if kind_of(settings.url).is_file:
            place = os.path.relpath(file_of(settings.url), config.folder)  # so that the folder can be moved
        else:
            place = server_of(settings.url).set(query={}).render_as_string(hide_password=True)
        path = config.profiles / f"{quote(name, safe='')}.sqlite"
        source = sha256(ascii(place).encode()).hexdigest()[:32]
        return cls(path=path, settings=settings, source=source)

    def load(self) -> Profile:
        """NO_PROFILE when there is none. Raises SetupError for a file that cannot be read."""
        profile = Profile.load(self.path) if os.path.exists(self.path) else NO_PROFILE  # noqa: PTH110
        return profile if profile.facts.source == self.source else NO_PROFILE

    def refresh(
        self,
        policy: Policy,
        *,
        max_age: timedelta = timedelta(0),
        every_role: bool = False,
        seconds: float = SECONDS,
        progress: Progress = no_progress,
    ) -> Profile:
        """This blocks. One younger than `max_age` is kept, unless the schema or what roles read has changed."""
        with open_database(self.settings.url, time_zone=self.settings.time_zone) as database:
            plan = plan_profile(database.catalog(), policy, every_role=every_role)
            with suppress(SetupError):
                known = self.load()
                if known.facts.plan == plan.digest and datetime.now(UTC) - known.facts.made < max_age:
                    return known
            profile = asyncio.run(
                collect(database, plan, self.path, source=self.source, seconds=seconds, progress=progress)
            )
        with ExitStack() as stack:
            bar = cache(lambda total: stack.enter_context(progress("embeddings", total)))
            shown = 0

            def advance(done: int, total: int) -> None:
                nonlocal shown
                for _ in range(shown, shown := done):
                    bar(total)()

            embed_profile(profile, plan.catalog, Notes.load(self.settings.notes), advance)
        return profile
