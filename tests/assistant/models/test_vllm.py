import asyncio
import shutil

import pytest

from assistant.errors import SetupError, Unavailable
from assistant.models import Message, Request
from tests.assistant.models.stand_in import error

ASK = Request((Message("user", "How many?"),))


@pytest.fixture(scope="module")
def adapter(tiny, llama_dir, tmp_path_factory):
    return tiny.save_adapter(llama_dir, tmp_path_factory.mktemp("adapter"))


async def test_loads_an_adapter_once_on_each_server(serve, connect, adapter):
    servers = [await serve(), await serve()]
    base, tuned, replica = [await connect("vllm", *servers, adapter=folder) for folder in (None, adapter, adapter)]
    for model in base, base, tuned, tuned:
        await model.complete(ASK)
    assert base.identity != tuned.identity == replica.identity
    for server in servers:
        (load,) = server.bodies("load_lora_adapter")
        assert load["lora_path"] == str(adapter)
        assert [body["model"] for body in server.bodies()] == ["stand-in", load["lora_name"]]


async def test_loads_it_again_after_the_server_restarts(serve, connect, adapter):
    server = await serve()
    model = await connect("vllm", server, adapter=adapter)
    server.adapters.clear()
    await asyncio.gather(*(model.complete(ASK) for _ in range(8)))
    assert len(server.bodies("load_lora_adapter")) == 2
    assert {body["model"] for body in server.bodies()} == server.adapters.keys()


async def test_does_not_lean_on_a_copy_that_another_loaded_and_may_delete(serve, connect, adapter, tmp_path):
    server = await serve()
    await connect("vllm", server, adapter=shutil.copytree(adapter, tmp_path / "copy"))
    await (await connect("vllm", server, adapter=adapter)).complete(ASK)
    assert server.adapters[server.bodies()[0]["model"]] == adapter


async def test_never_falls_back_on_the_base_model(serve, connect, adapter):
    server = await serve()
    model = await connect("vllm", server, adapter=adapter)
    server.adapters.clear()
    server.adapter_keys = "matches.nothing"
    with pytest.raises(Unavailable, match="no effect"):
        await model.complete(ASK)
    assert not server.model.requests
    with pytest.raises(SetupError, match="no effect"):
        await connect("vllm", server, adapter=adapter)


async def test_says_what_live_loading_needs(serve, connect, adapter):
    server = await serve()
    server.intercept = lambda path, body: error(404, "Not Found") if path == "load_lora_adapter" else None
    with pytest.raises(SetupError, match="VLLM_ALLOW_RUNTIME_LORA_UPDATING"):
        await connect("vllm", server, adapter=adapter)


async def test_gives_a_qwen3_5_adapter_the_keys_that_vllm_expects(serve, connect, tiny, hybrid_dir, tmp_path):
    from safetensors.torch import load_file

    adapter = tiny.save_adapter(hybrid_dir, tmp_path / "adapter")
    server = await serve()
    server.adapter_keys = "base_model.model.model.language_model.layers."
    await connect("vllm", server, adapter=adapter)
    (copy,) = server.adapters.values()
    trained, served = (load_file(folder / "adapter_model.safetensors") for folder in (adapter, copy))
    assert len(served) == len(trained)
    assert all(served[key.replace(".layers.", ".language_model.layers.")].equal(trained[key]) for key in trained)
    assert (copy / "adapter_config.json").read_bytes() == (adapter / "adapter_config.json").read_bytes()


async def test_refuses_a_broken_adapter_file(serve, connect, tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    (tmp_path / "adapter_model.safetensors").write_text("version https://git-lfs")
    with pytest.raises(SetupError, match="not a safetensors file"):
        await connect("vllm", await serve(), adapter=tmp_path)


async def test_each_base_goes_to_the_server_that_has_it(serve, connect):
    stock, tuned = await serve(name="stock"), await serve(name="tuned")
    model = await connect("vllm", stock, tuned, name="tuned")
    await asyncio.gather(*(model.complete(ASK) for _ in range(3)))
    assert (len(stock.bodies()), len(tuned.bodies())) == (0, 3)
    with pytest.raises(SetupError, match="serves stock, not tuned"):
        await connect("vllm", stock, name="tuned")


async def test_thinking_is_off_and_the_salt_is_opaque(serve, connect):
    server = await serve()
    await (await connect("vllm", server)).complete(Request(ASK.messages, cache_salt="ada@example.com/" * 20))
    (body,) = server.bodies()
    assert body["chat_template_kwargs"] == {"enable_thinking": False}
    assert body["cache_salt"].isalnum()
    assert len(body["cache_salt"]) <= 128
