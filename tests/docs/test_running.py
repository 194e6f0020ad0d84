"""Each page's commands and Python run in order, as they are printed. Only the model is scripted."""

import asyncio
import shutil
from contextlib import AsyncExitStack, chdir

import pytest

from tests.docs.pages import PAGES, ROOT, examples
from tests.docs.reader import KEY, Reader, furnish, scripted

STEPS = {page: [one for one in examples(page) if one.runs and one.language in ("sh", "python")] for page in PAGES}


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("furnished")):
        asyncio.run(furnish())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if STEPS[page]], ids=lambda page: str(page.relative_to(ROOT)))
async def test_a_page_can_be_followed(page, furnished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(furnished, tmp_path / "reader", symlinks=True))
    monkeypatch.setattr("assistant.models.embedded.open_embedded", scripted)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("ROLESQL_TOKEN", KEY)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    async with AsyncExitStack() as stack:
        reader = Reader(stack)
        for example in STEPS[page]:
            try:
                await reader.follow(example)
            except Exception as error:
                error.add_note(f"At {example}: {example.text}")
                raise
