"""Adds entries to the text of a notes file, and changes no character of what is there."""

import json
from collections.abc import Mapping
from textwrap import indent
from typing import Any

import yaml  # type: ignore[import-untyped]

from assistant.notes.additions import Entries
from policy.errors import PolicyError, error_at
from policy.files import dump_yaml, load_yaml


def with_entries(text: str, sections: Mapping[str, Entries], source: str) -> str:
    """Each goes at the end of its section, or in a new section at the end of the file."""
    if text and not text.endswith("\n"):
        text += "\n"
    if load_yaml(text, source) is None:
        text += "version: 1\n"
    expected = dict(load_yaml(text, source))
    for heading, entries in sections.items():
        text = _with_section(text, heading, entries)
        old = expected.get(heading)
        expected[heading] = [*(old or []), *entries] if isinstance(entries, list) else {**(old or {}), **entries}
    try:
        if load_yaml(text, source) == expected:
            return text
    except PolicyError:
        pass
    raise error_at(source, None, "entries cannot be added to it as it is written. Write out its YAML aliases.")


def _with_section(text: str, heading: str, entries: Entries) -> str:
    root = yaml.compose(text, yaml.BaseLoader)
    for key, section in root.value:
        if key.value != heading:
            continue
        if isinstance(section, yaml.CollectionNode) and (section.value or root.flow_style):
            return _appended(text, section, entries)
        # Nothing stands under the heading, or `[]`, `{}` or `null` does.
        start, end = text.index(":", key.end_mark.index) + 1, section.end_mark.index
        text = text[:start] + text[max(start, end) :]
        return _inserted(text, text.index("\n", start) + 1, _block(entries, key.start_mark.column + 2))
    return _appended(text, root, {heading: entries}, at_end=True)


def _appended(text: str, node: Any, entries: Entries, *, at_end: bool = False) -> str:
    last = node
    while isinstance(last, yaml.CollectionNode) and last.value and (last is node or not last.flow_style):
        last = last.value[-1] if isinstance(last, yaml.SequenceNode) else last.value[-1][1]
    if node.flow_style:
        items = json.dumps(entries, ensure_ascii=False)[1:-1]
        return (
            _inserted(text, last.end_mark.index, f", {items}")
            if node.value
            else _inserted(text, last.end_mark.index - 1, items)
        )
    block = _block(entries, node.start_mark.column)
    if at_end:
        return _inserted(text, node.end_mark.index, block)
    return _inserted(text, text.index("\n", len(text[: last.end_mark.index].rstrip()) - 1) + 1, block)


def _block(entries: Entries, columns: int) -> str:
    if isinstance(entries, dict) and not all(isinstance(value, str) for value in entries.values()):
        text = "".join(f"{heading}:\n{indent(dump_yaml(section), '  ')}" for heading, section in entries.items())
    else:
        text = dump_yaml(entries)
    return indent(text, " " * columns)


def _inserted(text: str, position: int, new: str) -> str:
    return text[:position] + new + text[position:]
