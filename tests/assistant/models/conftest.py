import asyncio
from collections.abc import AsyncIterator, Iterator
from pathlib import Path

import pytest
import pytest_asyncio

from assistant.checkpoint import Checkpoint
from assistant.models import Model, ModelSettings, open_model
from assistant.models.download import DownloadRefused, download
from assistant.models.remote.supervisor import VllmSupervisor
from tests.assistant.models.stand_in import StandIn
from tests.scripted import ScriptedModel

SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
VLLM_PYTHON = Path(__file__).parents[3] / ".venv-vllm/bin/python"


@pytest.fixture(scope="session")
def tiny():
    return pytest.importorskip("tests.assistant.models.tiny", reason="needs the embedded extra")


@pytest.fixture(scope="session")
def llama_dir(tiny, tmp_path_factory) -> Path:
    return tiny.save_llama(tmp_path_factory.mktemp("llama"))


@pytest.fixture(scope="session")
def hybrid_dir(tiny, tmp_path_factory) -> Path:
    return tiny.save_qwen3_5(tmp_path_factory.mktemp("hybrid"))


@pytest.fixture(scope="session")
def smollm2_dir() -> Path:
    try:
        return download(SMOLLM2)
    except DownloadRefused as error:
        pytest.skip(str(error))


def _embedded(name: object) -> Iterator[Model]:
    model = asyncio.run(open_model(ModelSettings(name=str(name), device="cpu", dtype="float32")))
    yield model
    asyncio.run(model.close())


@pytest.fixture(scope="session")
def llama(llama_dir) -> Iterator[Model]:
    yield from _embedded(llama_dir)


@pytest.fixture(scope="session")
def padded_dir(llama_dir) -> Path:
    return llama_dir


@pytest.fixture(scope="session")
def padded(llama_dir) -> Iterator[Model]:
    """The llama, batched as on a GPU."""
    from assistant.models.embedded import model, padded

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(model, "batch_for", padded.PaddedBatch)
        opened = next(opening := _embedded(llama_dir))
    yield opened
    next(opening, None)


@pytest.fixture(scope="session")
def hybrid(hybrid_dir) -> Iterator[Model]:
    yield from _embedded(hybrid_dir)


@pytest.fixture(scope="package")
def smollm2(smollm2_dir) -> Iterator[Model]:
    yield from _embedded(SMOLLM2)


@pytest.fixture
async def serve():
    """Starts stand-in servers, each in front of a script."""
    started = []

    async def start(script=lambda request: "SELECT 1", name="stand-in") -> StandIn:
        started.append(await StandIn(ScriptedModel(script), name).start())
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
async def connect(monkeypatch):
    """Opens models on stand-in servers, with no pause between retries."""
    monkeypatch.setattr("assistant.models.remote.servers._BACK_OFF", lambda state: 0)
    opened = []

    async def open_(backend: str, *servers: StandIn, **settings) -> Model:
        settings = {"name": "stand-in", "url": [server.url for server in servers]} | settings
        opened.append(await open_model(ModelSettings(backend=backend, **settings)))
        return opened[-1]

    yield open_
    for model in opened:
        await model.close()


def cpu_vllm(name: object) -> ModelSettings:
    if not VLLM_PYTHON.exists():
        pytest.skip("needs .venv-vllm, which `make test-vllm` builds")
    return ModelSettings(
        backend="vllm",
        name=str(name),
        command=["env", "VLLM_CPU_KVCACHE_SPACE=2", str(VLLM_PYTHON), "-m", "vllm.entrypoints.openai.api_server"],
        args="--enforce-eager --dtype float32 --max-model-len 1024 --max-lora-rank 16",
        timeout_seconds=600,
    )


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def real_vllm() -> AsyncIterator[VllmSupervisor]:
    supervisor = await VllmSupervisor.acquire(cpu_vllm(SMOLLM2), Checkpoint(SMOLLM2))
    yield supervisor
    await supervisor.release()
