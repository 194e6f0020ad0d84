"""Changes YAML in place. Only the text of the values that change is written anew, so a diff shows just the edit.

A round-trip library keeps comments too, but lays out the whole file again.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import accumulate
from typing import Any

import yaml  # type: ignore[import-untyped]

from policy.errors import PolicyError
from policy.files import yaml_scalar
from policy.files.documents import LOADER

_BARE_LINE = re.compile(r"(?!(?i:null|true|false)\Z)(?!.*: )[^\W\d][ -\"$-~]*(?<![ :])")
_ALIAS = re.compile(r"[^*]*\*[\w-]+")
_COMMENT = re.compile(r"#.*")

_Splice = tuple[int, int, str]


class _SourceScalar(str):
    """Text that was read from the file, and is written back as it was spelled."""

    node: Any


def rewrite(text: str, change: Callable[[dict[str, Any]], None]) -> str:
    """`change` alters the document as dicts, lists and strings. The result is read back, to prove that it says that."""
    root = yaml.compose(text, LOADER)
    old, new = _plain(root), _plain(root)
    change(new)
    if new == old:
        return text
    pieces, done = [], 0
    for start, end, replacement in _Splicer(text).document(root, old, new):
        pieces += [text[done:start], replacement]
        done = end
    result = "".join([*pieces, text[done:]])
    with suppress(yaml.YAMLError):
        if _plain(yaml.compose(result, LOADER)) == new:
            return result
    raise PolicyError("This part of the policy cannot be changed alone, as when an anchor shares it. Edit the YAML.")


def as_strings(text: str) -> Any:
    """A document as `rewrite` sees it, in values that may be written into another text."""
    return yaml.load(text, LOADER)


def _plain(node: Any) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {_plain(key): _plain(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item) for item in node.value]
    scalar = _SourceScalar(node.value)
    scalar.node = node
    return scalar


class _Splicer:
    """Gives splices in the order of the text."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._lines = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]

    def document(self, root: Any, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Splice]:
        if not root.flow_style:
            yield from self._mapping(root, old, new)
            return
        start, end = self._at(root.start_mark), self._at(root.end_mark)
        yield start, end, "".join(f"{line}\n" for line in self._comments(start, end, root)) + self._block(new, 0)[1:]

    def _mapping(self, node: Any, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Splice]:
        for key, value in node.value:
            if key.value not in new:
                yield self._removal(key, self._entry_end(key, value), key, value)
            elif new[key.value] != old[key.value]:
                yield from self._entry(key, value, old[key.value], new[key.value])
        end = self._line_end(self._end(node))
        added = {key: value for key, value in new.items() if key not in old}
        yield end, end, self._block(added, node.value[0][0].start_mark.column)

    def _sequence(self, node: Any, old: list[Any], new: list[Any]) -> Iterator[_Splice]:
        for item in node.value:
            if item.value not in new:
                yield self._removal(node, self._end(item), item, line=item.start_mark.line)
        end, indent = self._line_end(self._end(node)), " " * node.start_mark.column
        yield end, end, "".join(f"\n{indent}- {self._flow(item)}" for item in new if item not in old)

    def _entry(self, key: Any, value: Any, old: Any, new: Any) -> Iterator[_Splice]:
        if new and _is_block(value) and type(new) is type(old) and not self._is_alias(key, value):
            yield from (self._mapping if isinstance(new, dict) else self._sequence)(value, old, new)
            return
        start, end, indent = self._at(key.start_mark), self._entry_end(key, value), key.start_mark.column
        kept = "".join(f"{comment}\n{' ' * indent}" for comment in self._comments(start, end, key, value))
        on_one_line = old and isinstance(old, dict) and value.start_mark.line == value.end_mark.line
        written = f" {self._flow(new)}" if on_one_line else self._value(new, indent)
        yield start, end, f"{kept}{self._text[start : self._at(key.end_mark)]}:{written}"

    def _removal(self, first: Any, end: int, *nodes: Any, line: int | None = None) -> _Splice:
        """Of whole lines, less their comments."""
        start, end = self._lines[first.start_mark.line if line is None else line] - 1, self._line_end(end)
        indent = " " * first.start_mark.column
        return start, end, "".join(f"\n{indent}{comment}" for comment in self._comments(start, end, *nodes))

    def _comments(self, start: int, end: int, *nodes: Any) -> list[str]:
        """Whatever follows a # between the scalars."""
        comments = []
        for scalar in (scalar for node in nodes for scalar in _scalars(node)):
            if start <= (begins := self._at(scalar.start_mark)) < end:
                comments += _COMMENT.findall(self._text, start, begins)
                if scalar.style in ("|", ">"):
                    comments += _COMMENT.findall(self._text, begins, self._line_end(begins))
                start = self._at(scalar.end_mark)
        return comments + _COMMENT.findall(self._text, start, end)

    def _block(self, mapping: dict[str, Any], indent: int) -> str:
        return "".join(f"\n{' ' * indent}{self._flow(key)}:{self._value(mapping[key], indent)}" for key in mapping)

    def _value(self, value: Any, indent: int) -> str:
        if value and isinstance(value, dict):
            return self._block(value, indent + 2)
        return f" {value}" if type(value) is str and _BARE_LINE.fullmatch(value) else f" {self._flow(value)}"

    def _flow(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._flow(key)}: {self._flow(item)}" for key, item in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self._flow, value)) + "]"
        if isinstance(value, _SourceScalar) and value.node.start_mark.line == value.node.end_mark.line:
            return self._text[self._at(value.node.start_mark) : self._at(value.node.end_mark)]
        return yaml_scalar(str(value))

    def _at(self, mark: Any) -> int:
        # Not `mark.index`, which counts bytes or characters, depending on the parser.
        return min(self._lines[mark.line] + int(mark.column), len(self._text))

    def _end(self, node: Any) -> int:
        """A block's own mark lies past the comments that follow it, which belong to what comes next."""
        if _is_block(node):
            last = node.value[-1]
            return self._entry_end(*last) if isinstance(node, yaml.MappingNode) else self._end(last)
        end = self._at(node.end_mark)
        while self._text[end - 1].isspace():
            end -= 1
        return end

    def _entry_end(self, key: Any, value: Any) -> int:
        if self._is_alias(key, value) and (alias := _ALIAS.match(self._text, self._at(key.end_mark))):
            return alias.end()
        return self._end(value)

    def _is_alias(self, key: Any, value: Any) -> bool:
        return self._at(value.start_mark) < self._at(key.start_mark)

    def _line_end(self, position: int) -> int:
        end = self._text.find("\n", position)
        return len(self._text) if end < 0 else end


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, yaml.ScalarNode):
        yield node
        return
    for child in node.value:
        for part in child if isinstance(child, tuple) else (child,):
            yield from _scalars(part)
