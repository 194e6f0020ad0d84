"""The credential of a server with no `identity`: a token in a file that only the user who started it can read."""

import html
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit

from assistant.errors import SetupError
from assistant.secret_folder import SECRETS, make_secret_folder
from assistant.wire import Address

TOKEN_FILE = SECRETS / "token"

_PREFIX = "rso_"
_TOKEN = re.compile(rf"{_PREFIX}[\w-]{{43}}", re.ASCII)
_INSTEAD = "configure `identity` (`rolesql key new` makes an API key)"


def ensure_token(config_folder: Path) -> str:
    """Made at the first start, and kept."""
    if os.name != "posix":
        raise SetupError(f"On this system rolesql cannot keep a token from other users. Please {_INSTEAD}.")
    path = config_folder / TOKEN_FILE
    if not os.path.lexists(path):
        # A link appears whole or not at all, and never replaces: of two servers that start at once, both use the first.
        with _writing(config_folder), _private_file(config_folder, _PREFIX + secrets.token_urlsafe(32)) as file:
            os.fsync(file.fileno())
            with suppress(FileExistsError):
                os.link(file.name, path)
    try:
        with _open(path) as file:
            status = os.fstat(file.fileno())
            if status.st_uid != os.geteuid():
                raise ValueError("it belongs to another user")
            if stat.S_IMODE(status.st_mode) & 0o077:
                raise ValueError("other users may open it")
            return _read_token(file)
    except (OSError, ValueError) as error:
        cause = "it is a link" if os.path.islink(path) else getattr(error, "strerror", error)  # noqa: PTH114 - never raises
        raise SetupError(f"Will not use {path}: {cause}. Remove it, and the server makes a new token.") from None


def announce(config_folder: Path, address: Address) -> AbstractContextManager[Path]:
    """Tells clients that this folder's server holds the address."""
    return _locked_file(config_folder, _announcement(config_folder, address), address.host)


def sign_in_page(config_folder: Path, link: str) -> AbstractContextManager[Path]:
    """A page that leads to the console's link. Unlike the link, its path may be logged."""
    path = config_folder / SECRETS / f"console-{urlsplit(link).port}.html"
    link = html.escape(link)
    page = f'<!doctype html>\n<meta http-equiv="refresh" content="0; url={link}">\n<p>To sign in, open\n{link}'
    return _locked_file(config_folder, path, page)


@contextmanager
def _locked_file(config_folder: Path, path: Path, text: str) -> Iterator[Path]:
    """A private file that is there while the block runs. The lock ends with the process, however it ends."""
    import fcntl

    with ExitStack() as stack:
        with _writing(config_folder):
            file = stack.enter_context(_private_file(config_folder, text))
            fcntl.flock(file, fcntl.LOCK_EX)
            Path(file.name).replace(path)
        try:
            yield path
        finally:
            with suppress(OSError):
                if os.path.samestat(path.stat(), os.fstat(file.fileno())):  # else the next server has started
                    path.unlink()


def find_token(config_folder: Path, address: Address) -> str | None:
    """Only while this folder's server listens there: any user of the machine can listen on a free port."""
    if not address.is_loopback:
        return None
    try:
        if _is_announced(config_folder, address):
            with _open(config_folder / TOKEN_FILE) as file:
                return _read_token(file)
    except (OSError, ValueError):
        pass  # The server's refusal says where the token is.
    return None


def _is_announced(config_folder: Path, address: Address) -> bool:
    path = _announcement(config_folder, address)
    if not path.exists():
        return False
    import fcntl

    with _open(path) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            hosts = {address.host, file.read(256).decode().strip()}
            return len(hosts - {"localhost"}) <= 1
    return False


def _announcement(config_folder: Path, address: Address) -> Path:
    return config_folder / SECRETS / f"port-{address.port}"


@contextmanager
def _private_file(config_folder: Path, line: str) -> Iterator[BinaryIO]:
    """A new file that is private from its first moment."""
    path = make_secret_folder(config_folder) / f".{secrets.token_hex(8)}"
    with open(path, "xb", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        try:
            file.write(f"{line}\n".encode())
            yield file
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def _writing(config_folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise SetupError(
            f"Cannot keep the server's token in {config_folder / SECRETS}: {error.strerror}. "
            f"Let this user write there, or {_INSTEAD}."
        ) from None


def _open(path: Path) -> BinaryIO:
    """Follows no link, and waits on no pipe."""
    return open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK))


def _read_token(file: BinaryIO) -> str:
    token = (file.read(256) or b"").decode(errors="replace").strip()
    if not _TOKEN.fullmatch(token):
        raise ValueError("it holds no token that rolesql made")
    return token
