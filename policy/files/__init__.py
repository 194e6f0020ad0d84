"""Reads text and YAML as people save them. Every fault is a PolicyError that gives the place and the fix."""

from policy.files.documents import FoldedText, YamlList, YamlMapping, load_yaml
from policy.files.text import clean, decode, read_text
from policy.files.validation import validate

__all__ = ["FoldedText", "YamlList", "YamlMapping", "clean", "decode", "load_yaml", "read_text", "validate"]
