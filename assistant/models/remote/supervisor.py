"""Starting a vLLM server, and keeping it running for as long as a model uses it."""

import asyncio
import logging
import os
import re
import secrets
import shutil
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import ClassVar

from pydantic import SecretStr

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.errors import SetupError, Unavailable
from assistant.models.remote import watchdog
from assistant.models.remote.adapters import QWEN3_5, max_lora_rank
from assistant.models.remote.servers import ModelServer

log = logging.getLogger(__name__)

_START_SECONDS = 3600  # a first start downloads the weights
_PROGRESS_SECONDS = 30
_LONGEST_PAUSE_SECONDS = 60
# Two adapters are in use at once while releases switch. With --data-parallel-size, vLLM would start several API
# servers, and it refuses to load adapters at run time with more than one.
_FLAGS = (
    "--enable-lora --max-loras 2 --max-lora-rank {rank} --api-server-count 1 "
    "--enable-prefix-caching --enable-prompt-tokens-details"
)
# Memory goes to neither the vision tower nor a context of 262,144 tokens. Each sequence holds a recurrent state.
_QWEN3_5_FLAGS = "--language-model-only --max-model-len 32768 --max-num-seqs 64"


def command_line(settings: ModelSettings, checkpoint: Checkpoint) -> list[str]:
    """Of two values for one flag vLLM takes the later, so the user's `args` come last."""
    words = list(settings.command or ["vllm"])
    if Path(words[-1]).name == "vllm":
        words.append("serve")
    words += [checkpoint.base] if words[-1] == "serve" else ["--model", checkpoint.base]
    words += ["--revision", checkpoint.revision] if checkpoint.revision else []
    config = Path(checkpoint.base, "config.json")
    qwen = QWEN3_5.search(config.read_text(errors="replace") if config.is_file() else checkpoint.base)
    # Where the user sets the rank, all adapters get one command line, and so share one server.
    sets_rank = any(word.replace("_", "-").startswith("--max-lora-rank") for word in settings.args)
    rank = max_lora_rank(Path(checkpoint.adapter) if checkpoint.adapter and not sets_rank else None)
    return [*words, *_FLAGS.format(rank=rank).split(), *(_QWEN3_5_FLAGS.split() if qwen else ()), *settings.args]


class VllmSupervisor:
    """One vLLM process. Checkpoints that differ only in their adapters share it."""

    _running: ClassVar[dict[tuple[str, ...], "VllmSupervisor"]] = {}

    @classmethod
    async def acquire(cls, settings: ModelSettings, checkpoint: Checkpoint) -> "VllmSupervisor":
        command = tuple(command_line(settings, checkpoint))
        if command not in cls._running or cls._running[command]._task.done():
            cls._running[command] = cls(command, settings)
        supervisor = cls._running[command]
        supervisor._users += 1
        try:
            await asyncio.shield(supervisor._ready)
        except BaseException:
            await supervisor.release()
            raise
        return supervisor

    async def release(self) -> None:
        self._users -= 1
        if not self._users:
            if self._running.get(self._command) is self:
                del self._running[self._command]
            self._task.cancel()
            await asyncio.wait([self._task])

    def __init__(self, command: tuple[str, ...], settings: ModelSettings) -> None:
        if not shutil.which(command[0]):
            raise SetupError(
                f"Cannot start vLLM: there is no program {command[0]}. Install vLLM in an environment of its own and "
                "set `model.command` to its `vllm`, or set `model.url` to a running server."
            )
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self._port = probe.getsockname()[1]
        # Without a key, any user of this machine could load adapters into the server.
        self._key = secrets.token_urlsafe()
        self.connection = settings.model_copy(
            update={"url": (f"http://127.0.0.1:{self._port}/v1",), "api_key": SecretStr(self._key)}
        )
        self._command = command
        self._users = 0
        descriptor, name = tempfile.mkstemp(prefix="rolesql-vllm-", suffix=".log")
        os.close(descriptor)
        self._log = Path(name)
        self._ready: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._keep_running())

    async def _keep_running(self) -> None:
        print(f"Starting vLLM. Its log is {self._log}", file=sys.stderr)
        pause = 0.5
        while True:
            started = time.monotonic()
            try:
                await self._run()
            except OSError as error:
                cause = f"{error.strerror}."
            else:
                cause = self._log_summary()
            if not self._ready.done():
                advice = f"Check `model.command` and `model.args`; the log is {self._log}"
                self._ready.set_exception(SetupError(f"vLLM did not start: {cause} {advice}"))
                return
            pause = 0.5 if time.monotonic() - started > 600 else min(2 * pause, _LONGEST_PAUSE_SECONDS)
            log.warning("vLLM stopped, and starts again in %g s: %s", pause, cause)
            await asyncio.sleep(pause)

    async def _run(self) -> None:
        """Return when the process has ended, or has not come up in time."""
        private = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1", "USE_HUB_KERNELS": "NO"}
        needed = {"VLLM_API_KEY": self._key, "VLLM_ALLOW_RUNTIME_LORA_UPDATING": "1"}
        with self._log.open("ab") as output:
            process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-I", watchdog.__file__, *self._command),
                *("--host", "127.0.0.1", "--port", str(self._port)),
                stdin=asyncio.subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=private | dict(os.environ) | needed,
                start_new_session=True,
            )
        try:
            if await self._comes_up(process):
                if not self._ready.done():
                    self._ready.set_result(None)
                await process.wait()
        finally:
            assert process.stdin
            process.stdin.close()
            await process.wait()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)  # in case it was the watchdog that died

    async def _comes_up(self, process: asyncio.subprocess.Process) -> bool:
        server = ModelServer(self.connection.url[0], self.connection)
        started = reported = time.monotonic()
        try:
            while process.returncode is None and (now := time.monotonic()) < started + _START_SECONDS:
                with suppress(Unavailable):
                    await server.models()
                    return True
                if now > reported + _PROGRESS_SECONDS:
                    print(f"Waiting for vLLM ({now - started:.0f} s): {self._log_summary()}", file=sys.stderr)
                    reported = now
                await asyncio.sleep(0.2)
            return False
        finally:
            await server.close()

    def _log_summary(self) -> str:
        """The first error near the end of the log, since later ones only pass it on; or else the last line."""
        with self._log.open("rb") as file:
            file.seek(max(0, self._log.stat().st_size - 30_000))
            text = re.sub(r"\x1b\[[\d;]*\w", "", file.read().decode(errors="replace"))
        if error := re.search(r"(?m)^(?!.*\bWARNING\b).*?\b((\w+Error|error): .+)", text):
            return error[1][:400]
        return text.strip().splitlines()[-1][:200] if text.strip() else "It has written nothing."
