"""A skill's file, read as a syntax tree. Nothing in it is imported or run here."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from assistant.errors import SetupError
from assistant.sandbox.forkserver import MODULES

FOLDER = "skills"
MAX_SKILLS = 64
MAX_BYTES = 32 << 10
MAX_LINES = 1000
"""The time of a diff can grow with their cube."""
MAX_TOTAL_BYTES = 512 << 10

_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")
# Unicode's default-ignorable characters that Python counts as printable, and the blank of Braille.
_BLANK = re.compile(
    r"[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_TAKEN = ("test_sql", "final_answer")
_SIGNATURES = {"revise": "revise(question, draft, tools)", "tool": "tool(question, tools, ...)"}

TableCell = Annotated[int, Field(ge=-(2**63), lt=2**63)] | float | str | bool | None


class _PlainData(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, strict=True)


class SkillExample(_PlainData):
    question: str
    draft: str | None = None
    """For a stage."""
    arguments: dict[str, str] = {}
    """For a tool."""
    expect: str | None
    replies: list[str] = []
    """What `tools.complete` returns, call by call."""


class SkillTests(_PlainData):
    examples: list[SkillExample] = Field(alias="EXAMPLES", min_length=1, max_length=32)
    tables: dict[str, Annotated[list[dict[str, TableCell]], Field(min_length=1)]] = Field(alias="TABLES", min_length=1)
    keys: dict[str, str] = Field(alias="KEYS", default={})


@dataclass(frozen=True)
class Skill:
    name: str
    source: str
    description: str
    kind: Literal["stage", "tool"]
    parameters: tuple[str, ...]
    """What the model passes to a tool."""
    uses: frozenset[str]
    """The skills that it imports."""
    tests: SkillTests

    @property
    def examples(self) -> list[SkillExample]:
        return self.tests.examples


class _MalformedSkill(Exception):
    def __init__(self, problem: str, line: int | None = None) -> None:
        super().__init__(f", line {line}: {problem}" if line else f": {problem}")


def path_of(name: str) -> str:
    return f"{FOLDER}/{name}.py"


def read_skills(files: Mapping[str, str], source: str) -> dict[str, Skill]:
    """The skills among a harness's files, by name. Raises SetupError."""
    paths = [path for path in files if path.startswith(f"{FOLDER}/")]
    if len(paths) > MAX_SKILLS or sum(len(files[path].encode(errors="replace")) for path in paths) > MAX_TOTAL_BYTES:
        raise SetupError(f"{source} may have {MAX_SKILLS} skills, of {MAX_TOTAL_BYTES >> 10} KiB in all. Remove some.")
    skills = {}
    for path in paths:
        try:
            skill = _read(path, files[path])
            if missing := sorted(name for name in skill.uses if path_of(name) not in files):
                raise _MalformedSkill(
                    f"it imports the skill {missing[0]}, which the harness lacks. Add that, or do without."
                )
        except _MalformedSkill as error:
            raise SetupError(f"{source}/{path if path.isprintable() else ascii(path)}{error}") from None
        skills[skill.name] = skill
    return skills


@lru_cache(256)
def _read(path: str, source: str) -> Skill:
    name = path.removeprefix(f"{FOLDER}/").removesuffix(".py")
    if path != path_of(name) or not _NAME.fullmatch(name) or name in _TAKEN:
        raise _MalformedSkill(f"name a skill like count_distinct.py, in lower case, and not {' or '.join(_TAKEN)}.")
    tree = _parse(source)
    _check_names(tree)
    if not (description := " ".join((ast.get_docstring(tree) or "").split())) or not description.isprintable():
        raise _MalformedSkill("begin it with a docstring that says in plain text what it does.")
    function = _entry(tree)
    is_stage = function.name == "revise"
    parameters = () if is_stage else tuple(argument.arg for argument in function.args.args[2:])
    tests = _tests(tree)
    for number, example in enumerate(tests.examples, 1):
        if (example.draft is not None) != is_stage or set(example.arguments) != set(parameters):
            wanted = "`draft`, and no `arguments`" if is_stage else f"no `draft`, and `arguments` {list(parameters)}"
            raise _MalformedSkill(f"example {number} must have {wanted}.")
    return Skill(name, source, description, "stage" if is_stage else "tool", parameters, frozenset(_uses(tree)), tests)


def _parse(source: str) -> ast.Module:
    if len(source.encode(errors="replace")) > MAX_BYTES or source.count("\n") > MAX_LINES:
        raise _MalformedSkill(f"it is longer than {MAX_BYTES >> 10} KiB or {MAX_LINES:,} lines. Split it.")
    for number, line in enumerate(source.split("\n"), 1):
        # Whoever approves the code must see what will run, and such characters can hide or reorder text.
        unprintable = [character for character in line.expandtabs() if not character.isprintable()]
        if unseen := unprintable or _BLANK.findall(line):
            raise _MalformedSkill(f"it holds the invisible character {unseen[0]!a}. Write that as an escape.", number)
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise _MalformedSkill(f"{error.msg}.", error.lineno) from None
    except (RecursionError, MemoryError):
        raise _MalformedSkill("it is nested too deeply. Simplify it.") from None


def _check_names(tree: ast.Module) -> None:
    """With letters of other scripts, two different names can look the same."""
    for node in ast.walk(tree):
        for _, value in () if isinstance(node, ast.Constant) else ast.iter_fields(node):
            for name in value if isinstance(value, list) else [value]:
                if isinstance(name, str) and not name.isascii():
                    raise _MalformedSkill(f"write the name {name!a} in ASCII.", getattr(node, "lineno", None))


def _entry(tree: ast.Module) -> ast.FunctionDef:
    found = [node for node in tree.body if isinstance(node, ast.FunctionDef) and node.name in _SIGNATURES]
    if len(found) != 1:
        raise _MalformedSkill(f"define one of {' and '.join(_SIGNATURES.values())}, once.")
    (function,) = found
    taken, count = function.args, len(function.args.args)
    if taken.posonlyargs or taken.kwonlyargs or not (count == 3 if function.name == "revise" else count >= 2):
        raise _MalformedSkill(f"it must be {_SIGNATURES[function.name]}.", function.lineno)
    return function


def _tests(tree: ast.Module) -> SkillTests:
    literals: dict[str, Any] = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value) if (
                name in ("EXAMPLES", "TABLES", "KEYS")
            ):
                try:
                    literals[name] = ast.literal_eval(value)
                except (ValueError, TypeError, OverflowError, RecursionError):
                    raise _MalformedSkill(
                        f"write {name} out as plain data, with no names or calls.", node.lineno
                    ) from None
    try:
        return SkillTests.model_validate(literals)
    except ValidationError as error:
        first = error.errors()[0]
        literal, *within = first["loc"][:4]
        place = f"{literal}{''.join(f'[{part!r}]' for part in within)}"
        raise _MalformedSkill(f"{place}: {first['msg']}. docs/skills.md has an example.") from None


def _uses(tree: ast.Module) -> Iterator[str]:
    """The imported skills. Refusing other modules here only spares the author a puzzle: the sandbox is the barrier."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            modules = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            modules = [f"{module}.{alias.name}" for alias in node.names] if module == FOLDER else [module]
        else:
            continue
        for module in modules:
            package, _, name = module.partition(".")
            if package == FOLDER and name:
                yield name
            elif module not in MODULES and package != "sqlglot":
                known = ", ".join(MODULES[1:])
                raise _MalformedSkill(f"a skill cannot import {module}. It has other skills, and {known}.", node.lineno)
