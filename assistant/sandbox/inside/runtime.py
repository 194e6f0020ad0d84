"""A worker's side of the pipe. A skill can tamper with all of this, so the host relies on none of it."""

import io
import json
import os
import sys
from collections.abc import Mapping
from datetime import datetime
from importlib import import_module
from importlib.machinery import ModuleSpec
from traceback import walk_tb
from types import ModuleType, SimpleNamespace
from typing import Any, NoReturn

_PACKAGE = "skills"
_DETAIL_CHARACTERS = 1000


class Tools:
    """The caller's toolbox. docs/skills.md describes each call."""

    def __init__(self, dialect: str) -> None:
        self.dialect = dialect

    def tables(self) -> Any:
        return _ask("tables")

    def check(self, sql: str) -> Any:
        return _ask("check", sql=sql)

    def probe(self, sql: str) -> Any:
        return _ask("probe", sql=sql)

    def values(self, table: str, column: str, like: str | None = None) -> Any:
        return _ask("values", table=table, column=column, like=like)

    def complete(self, prompt: str, max_tokens: int = 256) -> Any:
        return _ask("complete", prompt=prompt, max_tokens=max_tokens)


class _Importer:
    """Makes each source a module of the package `skills`."""

    def __init__(self, sources: Mapping[str, str]) -> None:
        self._sources = {_PACKAGE: ""} | {f"{_PACKAGE}.{name}": source for name, source in sources.items()}

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name == _PACKAGE) if name in self._sources else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(compile(self._sources[module.__name__], module.__name__, "exec"), vars(module))


def run(sources: Mapping[str, str]) -> NoReturn:
    importer: Any = _Importer(sources)
    sys.meta_path.append(importer)
    while True:
        call = receive()
        name = f"{_PACKAGE}.{call.module}"
        sys.stdout = sys.stderr = printed = io.StringIO()
        try:
            _send({"returned": _call(import_module(name), call.function, call.arguments)})
        except MemoryError:
            raise
        except BaseException as error:
            lines = [line for frame, line in walk_tb(error.__traceback__) if frame.f_code.co_filename == name]
            detail = f"{type(error).__name__}: {error}"[:_DETAIL_CHARACTERS]
            if output := printed.getvalue()[-_DETAIL_CHARACTERS:].strip():
                detail += f"\nIt printed: {output}"
            detail = detail.encode(errors="replace").decode()
            _send({"raised": type(error).__name__, "line": lines[-1] if lines else 0, "detail": detail})


def _call(module: ModuleType, function: str, given: Any) -> str | None:
    question, tools = given.question, Tools(given.dialect)
    question.now = datetime.fromisoformat(question.now)
    if function == "revise":
        result = module.revise(question, given.draft, tools)
    else:
        result = module.tool(question, tools, *given.texts)
    if result is not None and not isinstance(result, str):
        raise TypeError(f"{function} must return a str or None, not {type(result).__name__}")
    return result


def receive() -> Any:
    """The host sends one line, and waits for the answer."""
    pieces = [os.read(0, 1 << 16)]
    while not pieces[-1].endswith(b"\n"):
        if not pieces[-1]:
            os._exit(0)
        pieces.append(os.read(0, 1 << 16))
    return json.loads(b"".join(pieces), object_hook=lambda fields: SimpleNamespace(**fields))


def _send(message: object) -> None:
    left = memoryview(json.dumps(message).encode() + b"\n")
    while left:
        left = left[os.write(0, left) :]


def _ask(tool: str, **arguments: object) -> Any:
    _send({"tool": tool, "arguments": arguments})
    return receive()
