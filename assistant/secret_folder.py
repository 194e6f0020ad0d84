"""The folder beside the configuration that only its owner can open, and that git ignores."""

from contextlib import suppress
from pathlib import Path

SECRETS = Path(".rolesql/secrets")


def make_secret_folder(config_folder: Path) -> Path:
    folder = config_folder / SECRETS
    folder.mkdir(0o700, parents=True, exist_ok=True)
    # Exclusively, so that a link in its place is not written through.
    with suppress(FileExistsError), (folder / ".gitignore").open("x") as ignored:
        ignored.write("*\n")
    return folder
