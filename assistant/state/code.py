"""The code that a release would bring into service, as an admin must see it before it can."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from difflib import unified_diff


@dataclass(frozen=True)
class NewCode:
    files: tuple[str, ...]
    """Those that are added or changed."""
    diff: str

    @property
    def digest(self) -> str:
        """An approval repeats it, and so can only be of the diff that was shown."""
        return hashlib.sha256(self.diff.encode(errors="replace")).hexdigest()[:32]


def code_in(files: Mapping[str, str]) -> dict[str, str]:
    return {path: text for path, text in files.items() if path.endswith(".py")}


def new_code(served: Mapping[str, str], offered: Mapping[str, str]) -> NewCode | None:
    """Between two harnesses' files. None if code is only kept or removed. A changed file is shown whole."""
    old, new = code_in(served), code_in(offered)
    if not (files := tuple(sorted(path for path in new if new[path] != old.get(path)))):
        return None
    lines: list[str] = []
    for path in sorted(old.keys() | new.keys()):
        before, after = (side[path].split("\n") if path in side else [] for side in (old, new))
        names = f"a/{path}" if before else "/dev/null", f"b/{path}" if after else "/dev/null"
        lines += unified_diff(before, after, *names, n=len(before), lineterm="")
    return NewCode(files, "\n".join(lines))
