"""Each page's commands and Python run in order, with placeholders filled in. The model is scripted."""

import shutil
from contextlib import AsyncExitStack, chdir

import pytest

from tests.docs.pages import PAGES, ROOT, Example, examples
from tests.docs.reader import KEY, Reader, furnish, run_python, scripted


def is_step(example: Example) -> bool:
    reads_a_run = example.language == "sql" and ".jsonl" in example.text
    edits_the_policy = example.language == "yaml" and example.page.name == "tutorial.md"
    return example.runs and (example.language in ("sh", "python") or reads_a_run or edits_the_policy)


STEPS = {page: list(filter(is_step, examples(page))) for page in PAGES}


@pytest.fixture(scope="module")
def furnished(tmp_path_factory):
    """The folder that each page gets a copy of."""
    folder = tmp_path_factory.mktemp("furnished")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("assistant.models.embedded.open_embedded", scripted)
        patch.setenv("HF_HUB_OFFLINE", "1")
        patch.setenv("ROLESQL_TOKEN", KEY)
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        with chdir(folder):
            furnish()
        yield folder


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if STEPS[page]], ids=lambda page: str(page.relative_to(ROOT)))
async def test_a_page_can_be_followed(page, furnished, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(furnished, tmp_path / "reader", symlinks=True))
    async with AsyncExitStack() as stack:
        reader = Reader(stack)
        for example in STEPS[page]:
            try:
                await reader.follow(example)
            except Exception as error:
                error.add_note(f"At {example}: {example.text}")
                raise


def test_a_value_that_has_drifted_is_noticed():
    page = ROOT / "docs/security.md"
    [source] = [example.text for example in examples(page) if example.language == "python"]
    with pytest.raises(AssertionError):
        run_python(source.replace("# ['employees.salary']", "# ['employees.name']"), {})
