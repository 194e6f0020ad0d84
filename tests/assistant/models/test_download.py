import os
import sys
from asyncio import create_subprocess_exec
from asyncio.subprocess import PIPE

import pytest

from assistant.models.download import download

hub = pytest.importorskip("huggingface_hub", reason="needs the embedded extra")


async def test_a_refused_download_is_explained(serve, tmp_path):
    server = await serve()
    server.intercept = lambda path, body: (403, {"error": "Forbidden"})
    script = "from assistant.models.download import *\ntry: download('a/b')\nexcept DownloadRefused as e: print(e)"
    settings = {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_TOKEN": ""}
    process = await create_subprocess_exec(
        sys.executable, "-c", script, env=os.environ | settings | {"HF_HUB_OFFLINE": "0"}, stdout=PIPE
    )
    assert (await process.communicate())[0].startswith(b"Cannot download a/b: the hub answered 403.")


def test_an_interrupted_download_goes_on_and_a_whole_one_stays_offline(tmp_path, monkeypatch):
    online = []

    def snapshot(name, local_files_only, **options):
        if not local_files_only:
            online.append((tmp_path / "model-00002-of-00002.safetensors").touch())
        return tmp_path

    for file in "config.json", "tokenizer.json", "tokenizer_config.json", "model-00001-of-00002.safetensors":
        (tmp_path / file).touch()
    monkeypatch.setattr(hub, "snapshot_download", snapshot)
    assert download("a/b") == download("a/b") == tmp_path
    assert len(online) == 1
