import os
import sys
from asyncio import create_subprocess_exec
from asyncio.subprocess import PIPE

import pytest

from assistant.models.download import download

hub = pytest.importorskip("huggingface_hub", reason="needs the embedded extra")


DOWNLOADS = """
from assistant.models.download import DownloadRefused, download
for name in "a/unauthorized", "a/forbidden":
    try:
        download(name)
    except DownloadRefused as error:
        print(error)
"""


async def test_a_refused_download_is_explained(serve, tmp_path):
    server = await serve()
    server.intercept = lambda path, body: (403 if "forbidden" in path else 401, {"error": "No"})
    endpoint = server.url.replace("//", "//ada:secret@")
    settings = {"HF_ENDPOINT": endpoint, "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path), "HF_TOKEN": ""}
    process = await create_subprocess_exec(
        sys.executable, "-c", DOWNLOADS, env=os.environ | settings | {"HF_HUB_OFFLINE": "0"}, stdout=PIPE
    )
    unauthorized, forbidden = (await process.communicate())[0].decode().splitlines()
    assert unauthorized.startswith("Cannot download a/unauthorized: ")
    assert "401" in unauthorized
    assert forbidden.startswith("Cannot download a/forbidden: 403 Forbidden")
    assert "secret" not in unauthorized + forbidden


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
