"""Command lines that start a program under bubblewrap."""

import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from assistant.errors import SetupError

LIBRARIES = ("/lib", "/lib64", "/usr/lib", "/usr/lib64", "/etc/ld.so.cache")
_PROGRAMS = ("/usr", "/bin", "/sbin", "/etc/alternatives")
_NETWORK = ("/etc/resolv.conf", "/etc/hosts", "/etc/nsswitch.conf", "/etc/ssl/certs", "/etc/pki/tls/certs")
_NOBODY = "65534"


class NoSandbox(SetupError):
    """This machine cannot confine code, so none is run."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"Untrusted code needs a sandbox, and there is none here: {cause}")

    @classmethod
    def after(cls, complaint: bytes) -> "NoSandbox":
        """From what a sandbox that did not start wrote to standard error."""
        last = complaint.decode(errors="replace").strip().rpartition("\n")[2] or "it stopped at once"
        return cls(f"{last.rstrip('.')}. The host must allow user namespaces and seccomp: see docs/skills.md.")


def bubblewrap(readable: Iterable[str | Path], environment: Mapping[str, str]) -> list[str]:
    """A command line's start: namespaces of its own, no capabilities, and of `readable` whatever exists."""
    if sys.platform != "linux":
        raise NoSandbox("bubblewrap runs on Linux only.")
    if (program := shutil.which("bwrap")) is None:
        raise NoSandbox("`bwrap` is not on the PATH. Install the package `bubblewrap`.")
    line = [program, "--unshare-all", "--unshare-user", "--uid", _NOBODY, "--gid", _NOBODY, "--cap-drop", "ALL"]
    line += ["--hostname", "sandbox", "--new-session", "--clearenv"]
    for name, value in environment.items():
        line += ["--setenv", name, value]
    for path in dict.fromkeys(Path(path).absolute() for path in readable):
        line += ["--ro-bind-try", str(path), str(path)]
    return line


def confine(
    command: Sequence[str],
    *,
    readable: Iterable[Path] = (),
    writable: Iterable[Path] = (),
    folder: Path | None = None,
    environment: Mapping[str, str] | None = None,
    network: bool = False,
) -> list[str]:
    """`command` with the system's programs, these paths, an empty /tmp, and nothing else of the machine.

    It ends, with all its children, when the thread that started it does. Start it with an empty environment, which
    it could otherwise read in /proc. `environment` shows in `ps`, so pass a secret on a pipe. `network` is the
    host's own, with its loopback.
    """
    line = bubblewrap((*_PROGRAMS, *LIBRARIES, *(_NETWORK if network else ())), environment or {})
    line += ["--die-with-parent", "--dev", "/dev", "--tmpfs", "/tmp", "--proc", "/proc", "--remount-ro", "/proc"]
    mounts = {path.absolute(): "--ro-bind" for path in readable} | {path.absolute(): "--bind" for path in writable}
    for path in sorted(mounts):  # a folder before what lies in it
        line += [mounts[path], str(path), str(path)]
    if network:
        line.append("--share-net")
    return [*line, "--chdir", str(folder.absolute() if folder else "/tmp"), "--", *command]


def require() -> None:
    """Raises NoSandbox, with the reason, unless `confine` works here."""
    tried = subprocess.run(confine(["/bin/true"]), env={}, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    if tried.returncode:
        raise NoSandbox.after(tried.stderr)
