"""Reads and writes text and YAML. Every error is a PolicyError that gives the place and the fix."""

from policy.files.documents import FoldedText, YamlList, YamlMapping, load_yaml
from policy.files.text import clean, decode, read_text
from policy.files.validation import validate
from policy.files.writing import dump_yaml, yaml_scalar

__all__ = [
    "FoldedText",
    "YamlList",
    "YamlMapping",
    "clean",
    "decode",
    "dump_yaml",
    "load_yaml",
    "read_text",
    "validate",
    "yaml_scalar",
]
