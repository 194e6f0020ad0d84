"""Editors turn a hypothesis into a child harness."""

from evolve.editors.base import EditFailed, Editor
from evolve.editors.memory import MemoryEditor
from evolve.editors.prompt import PromptEditor
from evolve.editors.structure import StructureEditor

__all__ = ["EditFailed", "Editor", "MemoryEditor", "PromptEditor", "StructureEditor"]
