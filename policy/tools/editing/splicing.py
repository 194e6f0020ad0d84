"""Changes YAML in place. Only the text of the values that change is written anew, so a diff shows just the edit.

A round-trip library keeps comments too, but lays out the whole file again.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any

import yaml  # type: ignore[import-untyped]

from policy.errors import PolicyError
from policy.files import yaml_scalar
from policy.files.documents import LOADER

_BARE_LINE = re.compile(r"(?!(?i:null|true|false)\Z)(?!.*: )[^\W\d][ -\"$-~]*(?<![ :])")
_ALIAS = re.compile(r"[^*]*\*[\w-]+")
_COMMENT = re.compile(r"[ \t]*#.*")

_Splice = tuple[int, int, str]


class _SourceScalar(str):
    """Text that was read from the file, and is written back as it was spelled."""

    node: Any


@dataclass
class _Comments:
    """Those of one scalar."""

    above: list[str] = field(default_factory=list)
    beside: str = ""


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
        # Of the text that is being written anew, by node. Each is taken out when its scalar is written.
        self._pending: dict[Any, _Comments] = {}

    def document(self, root: Any, old: dict[str, Any], new: dict[str, Any]) -> Iterator[_Splice]:
        if not root.flow_style:
            yield from self._mapping(root, old, new)
            return
        start, end = self._at(root.start_mark), self._at(root.end_mark)
        kept = "".join(f"{found[0].lstrip()}\n" for found in self._comments(start, end, root))
        yield start, end, kept + self._block(new, 0)[1:]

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
        start, end = self._at(key.start_mark), self._line_end(self._entry_end(key, value))
        indent = key.start_mark.column
        self._attach_comments(start, end, key, value)
        on_one_line = old and isinstance(old, dict) and value.start_mark.line == value.end_mark.line
        if on_one_line:
            written = f" {self._flow(new)}{self._pending.pop(key, _Comments()).beside}"
        else:
            written = self._value(new, indent, self._pending.pop(key, _Comments()).beside)
        # A comment outlives the value that it stood by.
        left = [text for comments in self._pending.values() for text in (*comments.above, comments.beside) if text]
        kept = "".join(f"{comment.lstrip()}\n{' ' * indent}" for comment in left)
        self._pending = {}
        yield start, end, f"{kept}{self._text[start : self._at(key.end_mark)]}:{written}"

    def _attach_comments(self, start: int, end: int, key: Any, value: Any) -> None:
        """Each goes to the last scalar before it on its line, or else to the next. A one-line entry's is its key's."""
        scalars = [key]
        if value.end_mark.line > key.start_mark.line:
            scalars += (scalar for scalar in _scalars(value) if start <= self._at(scalar.start_mark) < end)
        starts = [self._at(scalar.start_mark) for scalar in scalars]
        for comment in self._comments(start, end, key, value):
            following = bisect_right(starts, comment.start())
            if "\n" not in self._text[starts[following - 1] : comment.start()]:
                self._pending.setdefault(scalars[following - 1], _Comments()).beside = comment[0]
            else:
                owner = scalars[following] if following < len(scalars) else None
                self._pending.setdefault(owner, _Comments()).above.append(comment[0].lstrip())

    def _removal(self, first: Any, end: int, *nodes: Any, line: int | None = None) -> _Splice:
        """Of whole lines, less their comments."""
        start, end = self._lines[first.start_mark.line if line is None else line] - 1, self._line_end(end)
        indent = " " * first.start_mark.column
        return start, end, "".join(f"\n{indent}{found[0].lstrip()}" for found in self._comments(start, end, *nodes))

    def _comments(self, start: int, end: int, *nodes: Any) -> list[re.Match[str]]:
        """Whatever follows a # between the scalars."""
        comments: list[re.Match[str]] = []
        for scalar in (scalar for node in nodes for scalar in _scalars(node)):
            if start <= (begins := self._at(scalar.start_mark)) < end:
                comments += _COMMENT.finditer(self._text, start, begins)
                if scalar.style in ("|", ">"):
                    comments += _COMMENT.finditer(self._text, begins, self._line_end(begins))
                start = self._at(scalar.end_mark)
        return [*comments, *_COMMENT.finditer(self._text, start, end)]

    def _block(self, collection: dict[str, Any] | list[Any], indent: int) -> str:
        """One entry or item a line, each with its comments."""
        margin, lines = f"\n{' ' * indent}", []
        for first in collection:
            comments = self._take_comments(first)
            lines += comments.above
            if isinstance(collection, dict):
                lines.append(f"{self._flow(first)}:{self._value(collection[first], indent, comments.beside)}")
            else:
                lines.append(f"- {self._flow(first)}{comments.beside}")
        return "".join(margin + line for line in lines)

    def _value(self, value: Any, indent: int, beside: str) -> str:
        """What follows a key's colon. `beside` is the key's comment."""
        if isinstance(value, dict | list):
            if value and (isinstance(value, dict) or any(_node_of(item) in self._pending for item in value)):
                return beside + self._block(value, indent + 2)
        elif _node_of(value) in self._pending and not (beside or self._pending[value.node].above):
            beside = self._take_comments(value).beside
        return f" {value if type(value) is str and _BARE_LINE.fullmatch(value) else self._flow(value)}{beside}"

    def _take_comments(self, value: Any) -> _Comments:
        return self._pending.pop(_node_of(value), _Comments())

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


def _node_of(value: Any) -> Any:
    """A value that was not read from the text has a node that nothing else has."""
    return value.node if isinstance(value, _SourceScalar) else object()


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, yaml.ScalarNode):
        yield node
        return
    for child in node.value:
        for part in child if isinstance(child, tuple) else (child,):
            yield from _scalars(part)
