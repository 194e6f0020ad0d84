"""Skills: stages and tools that a harness brings as Python files, and that run only in the sandbox."""

from assistant.harness.skills.guide import GUIDE
from assistant.harness.skills.skill import Skill

__all__ = ["GUIDE", "Skill"]
