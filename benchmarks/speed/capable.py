"""A warm question on SmolLM3-3B, beside `generate` and llama.cpp. Each runs in a process of its own, for its memory.

All get the same tokens, and have read the schema already. llama.cpp needs `pip install xllamacpp`, and ROLESQL_GGUF
naming a folder of the model's GGUF files.
"""

import asyncio
import json
import os
import pickle
import sys
import tempfile
import time
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import NamedTuple

from assistant.harness import Harness
from assistant.models import Message, ModelSettings, Request, open_model
from assistant.models.download import download
from benchmarks.speed.clocks import run
from benchmarks.speed.results import Result, faster
from benchmarks.speed.spider import Spider

MODEL = "HuggingFaceTB/SmolLM3-3B"
QUESTIONS = 5

Writer = Callable[[Request], str]


class Run(NamedTuple):
    seconds: float
    drafts: list[str]
    gibibytes: float


async def measure(spider: Spider) -> list[Result]:
    harness = Harness.load("default").with_stages({"draft": {"samples": 1}})
    database = next(spider.dataset.cases("select")).database
    cases = spider.dataset.cases("select", QUESTIONS, database)
    requests = [await spider.request(replace(case, rows=case.rows[:1]), harness) for case in cases]
    ours, exact = _run("rolesql", requests), _run("generate", requests)

    def same(other: Run) -> str:
        equal = sum(draft.strip() == its.strip() for draft, its in zip(other.drafts, exact.drafts, strict=True))
        return f"{equal} of {len(requests)} drafts"

    work = f"SmolLM3-3B, a warm question, mean of {len(requests)}"
    memory = Result("its peak memory", f"{ours.gibibytes:.2f} GiB", f"generate: {exact.gibibytes:.2f} GiB", "")
    results = [
        faster(work, ours.seconds, "generate", exact.seconds, 3),
        memory._replace(result=f"{same(ours)} as generate's", target="at most 4 GiB", met=ours.gibibytes <= 4),
    ]
    for file in sorted(Path(folder).glob("*.gguf")) if (folder := os.environ.get("ROLESQL_GGUF")) else ():
        theirs = _run(str(file.resolve()), requests)
        results.append(faster(work, ours.seconds, f"llama.cpp, {file.stem}", theirs.seconds, 1))
        results.append(Result("its peak memory", "", f"{theirs.gibibytes:.2f} GiB", f"{same(theirs)} as generate's"))
    return results


def _run(contender: str, requests: list[Request]) -> Run:
    print(f"  {contender} ...", file=sys.stderr)
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(pickle.dumps(requests))
        cost = run(Path.cwd(), sys.executable, "-m", __spec__.name, contender, file.name)
    seconds, drafts = json.loads(cost.output.strip().splitlines()[-1])
    return Run(mean(seconds), drafts, cost.megabytes / 1024)


def _rolesql() -> Writer:
    model = asyncio.run(open_model(ModelSettings(name=MODEL, device="cpu")))
    return lambda request: asyncio.run(model.complete(request)).completions[0].text


def _generate() -> Writer:
    """In bfloat16, as the weights are stored and as transformers loads them."""
    import torch
    from transformers import AutoModelForCausalLM

    from assistant.models.embedded.template import Template

    folder = download(MODEL)
    network, template, caches = AutoModelForCausalLM.from_pretrained(folder), Template(folder), {}

    @torch.no_grad()
    def write(request: Request) -> str:
        prompt = template.prompt(request)
        if prompt.prefix not in caches:
            caches[prompt.prefix] = network(torch.tensor([prompt.prefix]), use_cache=True, logits_to_keep=1).cache
        tokens = network.generate(
            torch.tensor([prompt.prefix + prompt.rest]),
            cache=deepcopy(caches[prompt.prefix]),
            use_cache=True,
            do_sample=False,
            max_new_tokens=request.max_tokens,
            stop_strings=list(request.stop) or None,
            tokenizer=template.tokenizer,
        )
        text = template.tokenizer.decode(tokens[0, len(prompt) :], skip_special_tokens=True)
        return min((text.partition(stop)[0] for stop in request.stop), key=len, default=text)

    return write


def _llama_cpp(file: str) -> Writer:
    import xllamacpp

    from assistant.models.embedded.template import Template

    template, params = Template(download(MODEL)), xllamacpp.CommonParams()
    params.model.path, params.n_ctx, params.n_parallel = file, 2048, 1
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = 1
    server = xllamacpp.Server(params)

    def write(request: Request) -> str:
        prompt = template.prompt(request)
        options = {"max_tokens": request.max_tokens, "stop": list(request.stop), "temperature": 0}
        return server.handle_completions({"prompt": list(prompt.prefix + prompt.rest)} | options)["choices"][0]["text"]

    return write


def _time(contender: str, requests: list[Request]) -> tuple[list[float], list[str]]:
    write = _rolesql() if contender == "rolesql" else _generate() if contender == "generate" else _llama_cpp(contender)
    write(replace(requests[0], messages=(requests[0].messages[0], Message("user", "")), max_tokens=1))
    seconds, drafts = [], []
    for request in requests:
        start = time.process_time()
        drafts.append(write(request))
        seconds.append(time.process_time() - start)
        print(f"    {seconds[-1]:.1f} s: {drafts[-1]!r}", file=sys.stderr)
    return seconds, drafts


if __name__ == "__main__":
    print(json.dumps(_time(sys.argv[1], pickle.loads(Path(sys.argv[2]).read_bytes()))))
