"""Every example in the docs is well formed, and names only commands, options, keys and files that exist."""

import ast
import json
import re
from functools import cache
from pathlib import Path

import pytest
import sqlglot
import typer

from assistant.cli import build_app
from assistant.config import Config, load_config
from assistant.errors import RolesqlError
from assistant.harness import Harness, Notes
from evolve.training.recipe import Recipe
from policy import Policy, PolicyError
from tests.docs.pages import NOT_RUN, PAGES, ROOT, Example, commands, examples

EXAMPLES = [example for page in PAGES for example in examples(page)]
SHELL = [example for example in EXAMPLES if example.language == "sh"]
IN_THE_TEXT = [
    example
    for example in EXAMPLES
    if example.language == "inline" and re.search(r"(^| )(rolesql|make|pytest|python) ", example.text)
]
BLOCKS = [example for example in EXAMPLES if example.language not in ("sh", "inline")]


@cache
def _rolesql():
    return typer.main.get_command(build_app())


def parse_arguments(words: list[str], *, whole: bool) -> None:
    """A mention in the text is not `whole`: it may leave out arguments, or have names for values."""
    command, context = _rolesql(), None
    while words and hasattr(command, "get_command") and not words[0].startswith("-"):
        context = typer.Context(command, context)
        name, *words = words
        command = command.get_command(context, name)
        assert command, f"there is no command {name!r}"
    parameters = command.get_params(typer.Context(command, context))
    known = {name for parameter in parameters for name in (*parameter.opts, *parameter.secondary_opts)}
    unknown = {word.partition("=")[0] for word in words if re.match(r"--?[a-z]", word)} - known
    assert not unknown, f"{command.name} has no option {unknown}"
    if whole and "--help" not in words:
        try:
            command.make_context(command.name, words, context)
        except typer.BadParameter as error:
            if "does not exist" not in str(error):  # the reader's files are not here
                raise


def parse_statement(example: Example) -> None:
    for words in commands(example.text):
        for at, word in enumerate(words):
            rest = words[at + 1 :]
            if Path(word).name == "rolesql" and (at == 0 or re.fullmatch(r"[${]|\w+=.*|--no_python", words[at - 1])):
                parse_arguments(rest, whole=bool(rest) and example.language == "sh")
            elif word == "make":
                targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text("utf-8"))
                assert {target for target in rest if "=" not in target} <= set(targets)
            elif re.fullmatch(r"benchmarks[./][\w./]+", word):
                module = ROOT / word.removesuffix(".py").replace(".", "/")
                source = (module / "__main__.py" if module.is_dir() else module.with_suffix(".py")).read_text("utf-8")
                options = [option[2:].partition("=")[0] for option in rest if option.startswith("--")]
                assert [name for name in options if not re.search(name.replace("-", "[-_]"), source)] == []
            elif re.match(r"(tests|deploy)/", word):
                assert (ROOT / word.partition("::")[0]).exists()


def load_yaml(text: str, folder: Path, environment: pytest.MonkeyPatch) -> None:
    """As the file that it is a part of, which its keys tell. Lines that repeat a key are alternatives."""
    keys = set(re.findall(r"(?m)^(\w+):", text)) - {"version"}
    file = folder / "example.yaml"
    file.write_text(text, "utf-8")
    if keys & {"roles", "tests"}:
        Policy.from_yaml(text if "roles" in keys else f"version: 1\nroles: {{staff: {{}}, sales: {{}}}}\n{text}")
    elif keys & {"stages", "lessons"}:
        Harness({**Harness.load("default").files, "harness.yaml" if "stages" in keys else "playbook.yaml": text})
    elif keys & {"descriptions", "glossary", "verified"}:
        Notes.load(file)
    elif keys & set(Config.model_fields):
        for name in re.findall(r"\$\{(\w+)\}", text):
            environment.setenv(name, "secret")
        databases = "" if "databases" in keys else "databases: {a: {url: 'sqlite:///a', policy: a}}\n"
        for part in text.splitlines() if keys == {"state"} else [text]:
            file.write_text(databases + part, "utf-8")
            load_config(file)
    else:
        Recipe.load(file)


def load_json(text: str) -> None:
    """One value, or several in a row."""
    while text := text.strip():
        text = text[json.JSONDecoder().raw_decode(text)[1] :]


@pytest.mark.parametrize("example", SHELL + IN_THE_TEXT, ids=str)
def test_a_command_fits_the_command_line(example):
    parse_statement(example)


@pytest.mark.parametrize("example", BLOCKS, ids=str)
def test_a_block_loads(example, tmp_path, monkeypatch):
    match example.language:
        case "yaml":
            load_yaml(example.text, tmp_path, monkeypatch)
        case "json":
            load_json(example.text)
            for arguments in re.findall(r'"command": "rolesql",\s*"args": (.*\])', example.text):
                parse_arguments(json.loads(arguments), whole=True)
        case "sql":
            sqlglot.parse(example.text, "duckdb")
        case "python":
            compile(example.text, str(example), "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        case _:
            assert not example.runs, f"Nothing checks {example.language}. Add a case here, or a reason to NOT_RUN."


def test_every_reason_not_to_run_is_in_use():
    blocks = [example.text for example in SHELL + BLOCKS]
    assert [pattern for pattern in NOT_RUN if not any(re.search(pattern, text) for text in blocks)] == []


@pytest.mark.parametrize(
    "drifted",
    [
        "rolesql policy lnit",
        "rolesql train set --out tuned --minuets 5",
        "rolesql train set --out tuned --minutes many",
        "rolesql train set",
        "rolesql eval DATASET --splits NAME",
        "cd /etc && { /opt/bin/rolesql evolve run cases --hours 5; } >>log 2>&1",
        "make tests",
        "python benchmarks/service.py --customers 5",
        "pytest tests/gone.py",
    ],
)
def test_a_command_that_has_drifted_is_noticed(drifted):
    with pytest.raises(Exception, match=r"no command|no option|valid number|Missing|assert"):
        parse_statement(Example(ROOT / "README.md", 1, "sh", drifted))


@pytest.mark.parametrize(
    "drifted", ["audit: {retention: 5}", "version: 1\nroles: {staff: {table: {}}}", "stages: {drafts: {}}", "modle: {}"]
)
def test_a_key_that_has_drifted_is_noticed(drifted, tmp_path, monkeypatch):
    with pytest.raises((RolesqlError, PolicyError), match="unknown key"):
        load_yaml(drifted, tmp_path, monkeypatch)
