"""The bulk questions, beside vLLM on the CPU. It gets merged weights, its prefix cache, and no grammar to apply."""

import os
import tempfile
from pathlib import Path

from assistant.models import Message, ModelSettings, Request
from benchmarks.speed import bulk, plain
from benchmarks.speed.clocks import Stopwatch
from benchmarks.speed.results import Result, faster
from benchmarks.speed.spider import ONE_DRAFT, Spider, opened

PYTHON = Path(".venv-vllm/bin/python").absolute()


async def measure(spider: Spider) -> list[Result]:
    work = f"{spider.questions} questions in bulk, each"
    if not PYTHON.exists():
        return [Result(work, "", "vLLM", "not run: tests/assistant/models/install-vllm.sh installs it", "at least 1×")]
    ours = await bulk.seconds_a_question(spider)
    cases, harness = spider.asked_once(spider.questions), ONE_DRAFT.with_stages({"draft": {"grammar": False}})
    with tempfile.TemporaryDirectory() as folder:
        network, tokenizer = plain.network_and_tokenizer()
        network.save_pretrained(folder)
        tokenizer.save_pretrained(folder)
        async with opened(_settings(folder, str(network.dtype).removeprefix("torch."))) as model:
            await model.complete(Request((Message("user", "Warm up."),), max_tokens=4, logprobs=True))
            with Stopwatch() as theirs:
                await spider.ask(cases, model, harness)
    return [faster(work, ours, "vLLM", theirs.seconds / len(cases), 1)]


def _settings(folder: str, dtype: str) -> ModelSettings:
    environment = [
        "VLLM_CPU_KVCACHE_SPACE=4",
        "VLLM_CPU_OMP_THREADS_BIND=nobind",  # or it takes every core, whatever OMP_NUM_THREADS says
        "VLLM_ENABLE_V1_MULTIPROCESSING=0",  # or one process spins while another works, and that would count
    ]
    return ModelSettings(
        backend="vllm",
        name=folder,
        command=["env", *environment, os.fspath(PYTHON), "-m", "vllm.entrypoints.openai.api_server"],
        args=f"--enforce-eager --no-enable-lora --dtype {dtype} --max-model-len 2048",
        timeout_seconds=3600,
    )
