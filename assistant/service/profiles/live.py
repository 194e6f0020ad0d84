"""A database's profile as its file stands, and its refresh in a process that holds up no question."""

import asyncio
import json
import logging
import sys
import threading
import time
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from assistant.config import Config
from assistant.errors import SetupError, Unavailable
from policy import Guard

# Imported at the first question, so that `rolesql check` starts without it.
if TYPE_CHECKING:
    from assistant.profile import Profile
    from assistant.service.profiles.file import ProfileFile

log = logging.getLogger(__name__)

_RECHECK_SECONDS = 3600
_RETRY_SECONDS = 300


class LiveProfile:
    def __init__(self, config: Config, database: str) -> None:
        self._config = config
        self._database = database
        self._loading = threading.Lock()
        self._profile: Profile | None = None
        self._stamp: object = None
        self._refreshed_for: object = None
        self._due = 0.0

    @cached_property
    def _file(self) -> "ProfileFile":
        from assistant.service.profiles.file import ProfileFile

        return ProfileFile.of(self._config, self._database)

    def current(self) -> "Profile":
        """This blocks. While another thread loads a newer file, it gives the one before."""
        from assistant.profile import NO_PROFILE

        if self._profile and self._loading.locked():
            return self._profile
        with self._loading:
            stamp = None
            with suppress(OSError):
                stamp = (status := self._file.path.stat()).st_ino, status.st_mtime_ns
            if self._profile is None or stamp != self._stamp:
                try:
                    self._profile = self._file.load()
                except SetupError as error:
                    log.warning("%s Until then, questions are answered without it.", error)
                    self._profile = NO_PROFILE
                self._stamp = stamp
            return self._profile

    async def refresh(self, guard: Guard) -> None:
        """Call it often. It looks at the database only after a change of the policy or the schema, or an hour."""
        basis = await asyncio.to_thread(lambda: (guard.policy.fingerprint, guard.catalog.fingerprint))
        if basis != self._refreshed_for or time.monotonic() > self._due:
            self._refreshed_for, self._due = basis, time.monotonic() + _RETRY_SECONDS
            before = await asyncio.to_thread(self.current)
            try:
                await self._run_process(guard.policy.text)
            except Unavailable as error:
                log.error("profile not refreshed", extra={"fields": {"database": self._database, "error": str(error)}})
                return
            self._due = time.monotonic() + _RECHECK_SECONDS
            if (profile := await asyncio.to_thread(self.current)) is not before:
                counts = {"tables": len(profile.facts.tables), "errors": len(profile.facts.errors)}
                log.info("profile refreshed", extra={"fields": {"database": self._database, **counts}})

    async def _run_process(self, policy: str) -> None:
        pipe, nowhere = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL  # a traceback may quote a value
        command = sys.executable, "-P", "-m", "assistant.service.profiles"
        process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, stderr=nowhere)
        try:
            error, _ = await process.communicate(json.dumps([self._file.model_dump(mode="json"), policy]).encode())
        except asyncio.CancelledError:
            with suppress(ProcessLookupError):
                process.terminate()
            await process.wait()
            raise
        if process.returncode:
            raise Unavailable(error.decode(errors="replace").strip() or f"its process ended with {process.returncode}")
