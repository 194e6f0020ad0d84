"""Writes YAML that `load_yaml` reads back unchanged."""

import json
import re
from typing import Any

import yaml  # type: ignore[import-untyped]

from policy.files.documents import plain_value

_NAME = re.compile(r"[^\W\d][\w./-]*")
# Other YAML readers, such as an editor's, take more of these for constants than ours does.
_CONSTANTS = {"null", "true", "false", "yes", "no", "on", "off", "y", "n"}


def yaml_scalar(text: str) -> str:
    """Any text on one line, quoted unless it is a name: safe as a key, a value, a list's item and in a comment."""
    if _NAME.fullmatch(text) and text.lower() not in _CONSTANTS:
        return text
    if text.isprintable() and ('"' in text or "\\" in text):
        return "'" + text.replace("'", "''") + "'"
    quoted = json.dumps(text, ensure_ascii=False)
    return "".join(character if character.isprintable() else f"\\U{ord(character):08x}" for character in quoted)


def dump_yaml(data: Any) -> str:
    """A whole document of dicts, lists and scalars, with its keys in their order."""
    return str(yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=4096))


class _Dumper(yaml.SafeDumper):  # type: ignore[misc]
    def represent_text(self, text: str) -> Any:
        # PyYAML writes YAML 1.1, in which 1e3 is text and some control characters are line ends.
        style = '"' if not text.isprintable() else None if plain_value(text) == text else "'"
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)


_Dumper.add_representer(str, _Dumper.represent_text)
