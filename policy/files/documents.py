"""YAML as plain values that know their lines."""

import re
from collections.abc import Iterator
from typing import Any

import yaml  # type: ignore[import-untyped]

from policy.errors import PolicyError, error_at
from policy.files.text import clean

MAX_YAML_CHARACTERS = 8_000_000
MAX_YAML_VALUES = 1_000_000  # with aliases written out
MAX_YAML_DEPTH = 40

# libyaml reads a large policy many times faster than a parser in Python, and replicas read one at every edit.
LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


# YAML 1.2: `on`, `no` and dates are text. So is a number with a leading zero, which is an identifier to people.
_CONSTANTS = {"": None, "~": None} | {
    spelling: value
    for word, value in (("null", None), ("true", True), ("false", False))
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,99})")
_FLOAT = re.compile(r"[-+]?((0|[1-9][0-9]{0,99})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_CONFLICT_MARKER = re.compile(r"^(?:<{7}|={7}|>{7})(?: |$)", re.MULTILINE)
_FALSE_SPACE = re.compile("[\xa0\u2000-\u200b\u202f\u3000\ufeff]")
_SPACE_HINT = "That only looks like a space: type the spaces of this line again."
_STAR_HINT = 'A value that starts with * needs quotes, as in "*".'


class FoldedText(str):
    """A scalar that was written on several lines, which YAML has joined with spaces."""


class YamlMapping(dict[str, Any]):
    """A dict that knows the line of each key, and how each scalar value was spelled."""

    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}
        self.spellings: dict[Any, str] = {}


class YamlList(list[Any]):
    """A list that knows the line of each index, and how each scalar item was spelled."""

    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}
        self.spellings: dict[Any, str] = {}


def load_yaml(text: str, source: str) -> Any:
    """One YAML document as plain values, or None when it is empty. Keys are always text.

    Whatever could be read in two ways is refused: a duplicate key, a tag, a second document.
    """
    text = clean(text)
    if len(text) > MAX_YAML_CHARACTERS:
        raise error_at(source, None, f"it is longer than {MAX_YAML_CHARACTERS:,} characters. Shorten it.")
    if found := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, found.start()) + 1
        raise error_at(source, line, f"it holds the control character {found[0]!a}. Remove it, and save as UTF-8.")
    if found := _CONFLICT_MARKER.search(text):
        message = (
            "a conflict is not settled. Keep the lines you want, and remove the <<<<<<<, ======= and >>>>>>> ones."
        )
        raise error_at(source, text.count("\n", 0, found.start()) + 1, message)
    return _ValueBuilder(text, source).document()


def _events(text: str, source: str) -> Iterator[Any]:
    try:
        yield from yaml.parse(text, LOADER)
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(error, text, source) from None
    except (yaml.YAMLError, ValueError, OverflowError):
        raise error_at(source, None, "this is not valid YAML. Check its % directives and \\ escapes.") from None


def _syntax_error(error: yaml.MarkedYAMLError, text: str, source: str) -> PolicyError:
    # The line is not quoted: in a configuration file it may hold a password.
    line = error.problem_mark.line + 1
    first = error.context_mark.line + 1 if error.context_mark else line
    lines = text.split("\n")[:line]
    written = lines[-1]
    if "\t" in written:
        hint = "YAML does not allow a tab here: use spaces."
    elif "alias" in (error.context or ""):
        hint = _STAR_HINT
    elif found := re.search(rf"(?m)^[ -]*([\w.]+:)?({_FALSE_SPACE.pattern})", "\n".join(lines)):
        line = text.count("\n", 0, found.start()) + 1
        hint = f"The line holds {found[2]!a}. {_SPACE_HINT}"
    elif written.startswith("```"):
        hint = "Remove the ``` lines, which are Markdown."
    elif re.fullmatch(r"""[\s-]*\w+: +("[^"]*"|'[^']*') *[^\s#,}\]].*""", written):
        hint = "A value that starts with a quote must end with it. Write it on the next line, after a | on this one."
    else:
        hint = "Check the indentation, brackets and quotes" + (f", from line {first}." if first != line else ".")
    return error_at(source, line, f"this is not valid YAML ({error.problem}). {hint}")


class _ValueBuilder:
    """Builds values from the parser's events, which lets it stop a bomb before it has grown."""

    def __init__(self, text: str, source: str) -> None:
        self._text = text
        self._stream = _events(text, source)
        self._source = source
        self._anchors: dict[str, tuple[Any, str | None, int]] = {}
        self._size = 0

    def document(self) -> Any:
        documents = []
        for event in self._stream:
            if isinstance(event, yaml.DocumentStartEvent):
                value, _ = self._value(next(self._stream), 0)
                if value is not None:
                    documents.append(value)
                if len(documents) > 1:
                    raise self._error(event, "a second document starts here. Remove the --- line and join the two.")
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> tuple[Any, str | None]:
        """The value that starts at this event and, for a scalar, its spelling."""
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._error(event, f"this alias has no finished anchor before it. {_STAR_HINT}")
            value, spelling, size = self._anchors[event.anchor]
            self._grow(event, size)
            return value, spelling
        if event.tag is not None:
            raise self._error(event, "YAML tags are not supported. Put a value that starts with ! in quotes.")
        if depth > MAX_YAML_DEPTH:
            raise self._error(event, f"values are nested more than {MAX_YAML_DEPTH} deep. Flatten them.")
        before = self._size
        if isinstance(event, yaml.ScalarEvent):
            self._grow(event, 1 + len(event.value) // 32)
            if event.style and _SURROGATE.search(event.value):
                raise self._error(event, "an escape here is half a character. Write the character itself.")
            value, spelling = (event.value if event.style else plain_value(event.value)), self._spelling(event)
        else:
            self._grow(event, 1)
            build = self._list if isinstance(event, yaml.SequenceStartEvent) else self._mapping
            value, spelling = build(depth + 1), None
        if event.anchor is not None:
            self._anchors[event.anchor] = (value, spelling, self._size - before)
        return value, spelling

    def _spelling(self, scalar: Any) -> str:
        value: str = scalar.value
        if scalar.start_mark.line == scalar.end_mark.line:
            return value
        written = self._text[scalar.start_mark.index : scalar.end_mark.index]
        has_header = scalar.style in ("|", ">")
        return FoldedText(value) if _filled_lines(written) - has_header > _filled_lines(value) else value

    def _list(self, depth: int) -> YamlList:
        items = YamlList()
        while not isinstance(event := next(self._stream), yaml.SequenceEndEvent):
            value, spelling = self._value(event, depth)
            items.lines[len(items)] = event.start_mark.line + 1
            if spelling is not None:
                items.spellings[len(items)] = spelling
            items.append(value)
        return items

    def _mapping(self, depth: int) -> YamlMapping:
        mapping = YamlMapping()
        while not isinstance(event := next(self._stream), yaml.MappingEndEvent):
            _, key = self._value(event, depth)
            if key is None:
                raise self._error(event, "a key must be a name, not a list or a mapping.")
            # YAML would take it for part of the name, and the line for one that is indented less.
            if _FALSE_SPACE.match(key) and not getattr(event, "style", None):
                raise self._error(event, f"this line is indented with {key[0]!a}. {_SPACE_HINT}")
            if key in mapping:
                raise self._error(event, f"duplicate key {key!r}, first on line {mapping.lines[key]}. Keep one.")
            mapping[key], spelling = self._value(next(self._stream), depth)
            mapping.lines[key] = event.start_mark.line + 1
            if spelling is not None:
                mapping.spellings[key] = spelling
        if "<<" in mapping:
            self._merge(mapping)
        return mapping

    def _merge(self, mapping: YamlMapping) -> None:
        merged = mapping.pop("<<")
        for other in merged if isinstance(merged, list) else [merged]:
            if not isinstance(other, YamlMapping):
                raise error_at(self._source, mapping.lines["<<"], "<< takes the alias of a mapping.")
            for key, value in other.items():
                # YAML would let one of the two vanish, and that one may be a restriction.
                if key in mapping:
                    message = f"duplicate key {key!r}: << also brings it from line {other.lines[key]}. Keep one."
                    raise error_at(self._source, mapping.lines[key], message)
                mapping[key], mapping.lines[key] = value, other.lines[key]
            mapping.spellings |= other.spellings

    def _grow(self, event: Any, size: int) -> None:
        self._size += size
        if self._size > MAX_YAML_VALUES:
            raise self._error(event, f"with its aliases written out, it holds over {MAX_YAML_VALUES:,} values.")

    def _error(self, event: Any, message: str) -> PolicyError:
        return error_at(self._source, event.start_mark.line + 1, message)


def _filled_lines(text: str) -> int:
    return sum(bool(line.strip()) for line in text.split("\n"))


def plain_value(spelling: str) -> Any:
    """What a scalar without quotes means."""
    if spelling[:1].isalpha():
        return _CONSTANTS.get(spelling, spelling)
    if _INTEGER.fullmatch(spelling):
        return int(spelling)
    return float(spelling) if _FLOAT.fullmatch(spelling) else _CONSTANTS.get(spelling, spelling)
