import asyncio
import signal
import sys
from pathlib import Path

import pytest

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError
from assistant.models import ModelSettings, open_model
from assistant.models.remote.supervisor import command_line
from evolve.training.recipe import Recipe

psutil = pytest.importorskip("psutil")

# Like vLLM, it has a worker process, and wants its key.
SERVER = """
import http.server, os, subprocess, sys
worker = subprocess.Popen(["sleep", "600"])
open(sys.argv[1], "w").write(f"{os.getpid()} {worker.pid}")
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["Authorization"] == "Bearer " + os.environ["VLLM_API_KEY"] else 401)
        self.end_headers()
        self.wfile.write(b'{"data": [{"id": "m"}]}')
http.server.HTTPServer((sys.argv[-3], int(sys.argv[-1])), Handler).serve_forever()
"""
OWNER = """
import asyncio, sys
from assistant.models import ModelSettings, open_model
async def main():
    await open_model(ModelSettings(backend="vllm", name="m", command=sys.argv[1:]))
    print("up", flush=True)
    await asyncio.sleep(600)
asyncio.run(main())
"""


@pytest.fixture
def pids(tmp_path, monkeypatch) -> Path:
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    return tmp_path / "pids"


def settings(pids: Path, script: str = SERVER) -> ModelSettings:
    return ModelSettings(backend="vllm", name="m", command=[sys.executable, "-c", script, str(pids)])


def processes(pids: Path) -> list:
    return [psutil.Process(int(pid)) for pid in pids.read_text().split()]


def runs(process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


async def all_end(started: list) -> None:
    async with asyncio.timeout(30):
        while any(map(runs, started)):
            await asyncio.sleep(0.02)


async def test_one_server_is_shared_and_ends_with_its_last_model(pids):
    first, second = await asyncio.gather(open_model(settings(pids)), open_model(settings(pids)))
    started = processes(pids)
    await first.close()
    assert await second.healthy()
    assert all(map(runs, started))
    await second.close()
    await all_end(started)


async def test_a_crashed_server_starts_again(pids):
    model = await open_model(settings(pids))
    started = processes(pids)
    started[0].kill()
    await all_end(started)
    async with asyncio.timeout(30):
        while not await model.healthy():
            await asyncio.sleep(0.1)
    await model.close()


async def test_no_server_outlives_a_killed_rolesql(pids):
    owner = await asyncio.create_subprocess_exec(
        sys.executable, "-c", OWNER, *settings(pids).command, stdout=asyncio.subprocess.PIPE
    )
    assert await owner.stdout.readline() == b"up\n"
    started = processes(pids)
    owner.send_signal(signal.SIGKILL)
    await owner.wait()
    await all_end(started)


async def test_giving_up_on_a_slow_start_ends_it(pids):
    opening = asyncio.create_task(open_model(settings(pids, SERVER.partition("class")[0] + "worker.wait()")))
    async with asyncio.timeout(30):
        while not (pids.exists() and pids.read_text()):
            await asyncio.sleep(0.02)
    started = processes(pids)
    opening.cancel()
    await all_end(started)


async def test_a_failed_start_says_why(pids):
    with pytest.raises(SetupError, match=r"did not start: MemoryError: no room on the GPU.*\.log"):
        await open_model(
            settings(pids, "print('WARNING may cause OSError: x', flush=True); raise MemoryError('no room on the GPU')")
        )
    with pytest.raises(SetupError, match="there is no program"):
        await open_model(ModelSettings(backend="vllm", name="m", command=str(pids)))


def test_flags_suit_the_model_and_the_users_come_last():
    def line(name, **more):
        return " ".join(command_line(ModelSettings(backend="vllm", name=name, **more), Checkpoint(name)))

    qwen = line("Qwen/Qwen3.5-9B", args=["--max-model-len", 8192])
    assert qwen.startswith("vllm serve Qwen/Qwen3.5-9B --enable-lora")
    assert "--language-model-only" in qwen
    assert qwen.endswith("--max-model-len 8192")
    assert line("m", command="python -m server").startswith("python -m server --model m ")
    assert "--language-model-only" not in line("m")


def test_data_parallelism_keeps_one_api_server():
    settings = ModelSettings(backend="vllm", name="m", args="--data-parallel-size 2")
    assert " --api-server-count 1 " in " ".join(command_line(settings, Checkpoint("m")))


def test_every_rank_that_training_allows_can_be_served(tmp_path):
    def line(rank, args=()):
        (tmp_path / "adapter_config.json").write_text(f'{{"r": {rank}}}')
        return command_line(ModelSettings(backend="vllm", name="m", args=args), Checkpoint("m", adapter=tmp_path))

    most = Recipe.model_json_schema()["properties"]["rank"]["maximum"]
    for rank, flag in (16, 64), (64, 64), (65, 128), (300, 320), (most, most):
        assert f" --max-lora-rank {flag} " in " ".join(line(rank))
    assert line(16, "--max-lora-rank=256") == line(200, "--max-lora-rank=256")
    with pytest.raises(SetupError, match="512 at most"):
        line(513)
