"""A harness is a folder of plain data, and its identity is the hash of its content."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from string import Template
from types import MappingProxyType
from typing import Any

from assistant.errors import SetupError
from assistant.harness.notes import Playbook
from assistant.harness.retrieval.bm25 import Index
from assistant.harness.settings import HarnessFile
from assistant.harness.skills.skill import FOLDER, Skill, path_of, read_skills
from assistant.sandbox.forkserver import FORK_SERVER
from policy import PolicyError
from policy.files import clean, dump_yaml, load_yaml, read_text, validate
from policy.nearest import suggestion

_BUILT_IN = Path(__file__).parent / "builtin"
_SETTINGS = "harness.yaml"
_PLAYBOOK = "playbook.yaml"
# Each prompt, with the fields that it may use. Only `permissions` depends on the caller, and only `act` has it.
_PROMPTS = {
    "prompts/system.txt": {"dialect", "schema", "format"},
    "prompts/question.txt": {"context", "question"},
    "prompts/repair.txt": {"error"},
    "prompts/act.txt": {"dialect", "schema", "permissions"},
}
_FILES = (_SETTINGS, _PLAYBOOK, *_PROMPTS)
_SKILLS_FOUND = 3


class Harness:
    """Stages with their parameters, prompts, a playbook and skills. It never changes; an edit makes another."""

    def __init__(self, files: Mapping[str, str], source: str = "harness") -> None:
        self.files: Mapping[str, str] = MappingProxyType({name: clean(files[name]) for name in sorted(files)})
        self.id = hashlib.sha256(json.dumps(dict(self.files)).encode()).hexdigest()[:16]
        self._source = source
        self._require(_SETTINGS)
        try:
            self.stages = validate(HarnessFile, self._yaml(_SETTINGS), f"{source}/{_SETTINGS}").stages
            self.playbook = validate(Playbook, self._yaml(_PLAYBOOK), f"{source}/{_PLAYBOOK}")
        except PolicyError as error:
            raise SetupError(str(error)) from None
        self._require("prompts/question.txt")
        self._require("prompts/act.txt" if self.stages.act else "prompts/system.txt")
        if self.stages.verify and self.stages.verify.repairs:
            self._require("prompts/repair.txt")
        self.skills: Mapping[str, Skill] = MappingProxyType(read_skills(self.files, source))
        for name in sorted(self.files.keys() - map(path_of, self.skills)):
            self._check(name)

    @classmethod
    def load(cls, where: str | Path) -> "Harness":
        """Read a folder, or a built-in harness by its name."""
        names = sorted(folder.name for folder in _BUILT_IN.iterdir())
        folder = _BUILT_IN / where if where in names else Path(where)
        if not (folder / _SETTINGS).is_file():
            raise SetupError(
                f"{where} is not a harness: name a folder that holds {_SETTINGS}, or one of {', '.join(names)}."
            )
        paths = _unhidden(folder, "*.y*ml", "prompts/*.txt", path_of("*"))
        return cls({path.relative_to(folder).as_posix(): read_text(path) for path in paths}, str(where))

    def save(self, folder: Path) -> None:
        for path in _unhidden(folder, path_of("*")):  # one that was left there would be loaded, and run
            if path.stem not in self.skills:
                raise SetupError(f"{folder} holds {FOLDER}/{path.name} of another harness. Choose an empty folder.")
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text, encoding="utf-8")

    def prompt(self, name: str, **fields: str) -> str:
        return Template(self.files[f"prompts/{name}.txt"]).substitute(fields).strip()

    def with_stages(self, changes: Mapping[str, Mapping[str, Any] | None]) -> "Harness":
        """A copy with these parameters set, and without the stages that are given as None."""
        stages = self.stages.model_dump(exclude_none=True)
        for stage, parameters in changes.items():
            stages[stage] = None if parameters is None else {**stages.get(stage, {}), **parameters}
        kept = {stage: parameters for stage, parameters in stages.items() if parameters is not None}
        return Harness({**self.files, _SETTINGS: dump_yaml({"version": 1, "stages": kept})})

    def skill(self, name: str) -> Skill:
        if name not in self.skills:
            raise SetupError(f"{self._source} has no skill {name!r}.{suggestion(name, self.skills)}")
        return self.skills[name]

    def find_skills(self, text: str) -> list[Skill]:
        """The skills whose name or description shares words with `text`, best first."""
        index = Index((skill, skill.name, skill.description) for skill in self.skills.values())
        return index.search(text, _SKILLS_FOUND)

    def without_skills(self) -> "Harness":
        return Harness({path: self.files[path] for path in self.files.keys() - map(path_of, self.skills)})

    def require_sandbox(self) -> None:
        """Raises SetupError, with the reason, if there are skills and this machine cannot confine them."""
        if self.skills:
            FORK_SERVER.start()

    def replaying(self, samples: int) -> "Harness":
        """A copy for recorded drafts, which are bare SQL and cannot be asked to repair themselves."""
        draft = {"samples": samples, "reply_format": "bare", "prefill": "", "grammar": False}
        changes: dict[str, dict[str, Any] | None] = {"draft": draft, "act": None}
        if self.stages.verify:
            changes["verify"] = {"repairs": 0}
        if self.stages.confidence:  # its threshold suits a model's own drafts
            changes["confidence"] = {"unsure_below": 0}
        if samples > 1:
            changes["vote"] = {}
        return self.with_stages(changes)

    def _yaml(self, name: str) -> Any:
        return load_yaml(self.files.get(name, ""), f"{self._source}/{name}")

    def _require(self, name: str) -> None:
        if name not in self.files:
            raise SetupError(f"{self._source} lacks {name}, which its stages need. Copy it from a built-in harness.")

    def _check(self, name: str) -> None:
        if name not in _FILES:
            raise SetupError(f"{self._source}/{name} is not a file of a harness. Remove it.{suggestion(name, _FILES)}")
        template = Template(self.files[name])
        if name in _PROMPTS and not (template.is_valid() and set(template.get_identifiers()) <= _PROMPTS[name]):
            fields = ", ".join(f"${field}" for field in sorted(_PROMPTS[name]))
            raise SetupError(f"{self._source}/{name} may use only {fields}. Write a dollar sign as $$.")


def _unhidden(folder: Path, *patterns: str) -> list[Path]:
    """Editors and file managers leave hidden copies of files."""
    return [path for pattern in patterns for path in folder.glob(pattern) if not path.name.startswith(".")]
