"""The embedded model: one thread that takes requests into a running batch."""

import asyncio
import logging
import sys
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch

from assistant.checkpoint import Checkpoint
from assistant.config.model import ModelSettings
from assistant.errors import RolesqlError, Unavailable
from assistant.models.download import download
from assistant.models.embedded.job import DecodingJob, fail
from assistant.models.embedded.packed import PackedBatch
from assistant.models.embedded.padded import PaddedBatch
from assistant.models.embedded.vocabulary import Vocabulary
from assistant.models.embedded.weights import load_network
from assistant.models.protocol import ModelResponse, Request

log = logging.getLogger(__name__)

_CLOSED = "The model has been closed."

Batch = PackedBatch | PaddedBatch


def batch_for(network: Any) -> Batch:
    return PackedBatch(network) if network.device.type == "cpu" and PackedBatch.suits(network) else PaddedBatch(network)


class EmbeddedModel:
    takes_grammar = True

    def __init__(self, settings: ModelSettings, checkpoint: Checkpoint) -> None:
        checkpoint.adapter_files()  # a wrong path should not wait for a download
        folder = download(checkpoint.base, checkpoint.revision)
        print(f"Loading {checkpoint.base}{' with its adapter' if checkpoint.adapter else ''} ...", file=sys.stderr)
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="model")
        # Each thread that computes keeps OpenMP workers, and once they outnumber the cores all sleep between steps.
        network, dtype = self._thread.submit(load_network, folder, checkpoint, settings).result()
        # A snapshot's folder is named for its commit, which tells two states of one hub name apart.
        commit = "" if folder == Path(checkpoint.base) else folder.name[:12]
        self.identity = f"embedded/{checkpoint.id}/{commit}/{str(dtype).removeprefix('torch.')}"
        self._vocabulary = Vocabulary(folder, network)
        self._context = getattr(network.config.get_text_config(), "max_position_embeddings", sys.maxsize)
        batch = batch_for(network)
        self._batch: Batch | None = batch
        self._batch_size = settings.batch_size or batch.default_size
        self._waiting: deque[tuple[Request, Future[ModelResponse]]] = deque()

    async def complete(self, request: Request) -> ModelResponse:
        if self._batch is None:
            raise Unavailable(_CLOSED)
        future: Future[ModelResponse] = Future()
        self._waiting.append((request, future))
        # Waking the thread a turn of the loop later lets requests that were made together start together.
        asyncio.get_running_loop().call_soon(self._thread.submit, self._work, self._batch)
        return self._vocabulary.template.markers.restore(await asyncio.wrap_future(future))

    async def healthy(self) -> bool:
        return self._batch is not None

    async def close(self) -> None:
        self._batch = None
        await asyncio.sleep(0)  # pending wake-ups go first, and fail their requests
        await asyncio.to_thread(self._thread.shutdown)

    def _work(self, batch: Batch) -> None:
        jobs: list[DecodingJob] = []
        with torch.inference_mode():
            while self._batch is not None and (jobs or self._waiting):
                self._admit(batch, jobs)
                try:
                    batch.step()
                except Exception as error:
                    failure = _as_rolesql_error(error)
                    for job in jobs:
                        fail(job.future, failure)
                jobs = [job for job in jobs if not job.is_done]
        if self._batch is None:
            for future in [job.future for job in jobs] + [future for _, future in list(self._waiting)]:
                fail(future, Unavailable(_CLOSED))

    def _admit(self, batch: Batch, jobs: list[DecodingJob]) -> None:
        room = self._batch_size - sum(job.open_samples for job in jobs)
        while self._waiting and room > 0:
            request, future = self._waiting.popleft()
            if future.cancelled():
                continue
            try:
                job = DecodingJob(request, future, self._vocabulary, self._context)
                batch.add(job)
            except Exception as error:
                fail(future, _as_rolesql_error(error))
            else:
                jobs.append(job)
                room -= request.n


def _as_rolesql_error(error: Exception) -> RolesqlError:
    if isinstance(error, RolesqlError):
        return error
    log.error("The embedded model failed", exc_info=error)
    return Unavailable(
        f"The embedded model failed with {type(error).__name__}; the log has the details. "
        "If memory ran out, lower `model.batch_size`."
    )
