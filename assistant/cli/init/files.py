"""Writes rolesql.yaml and the first policy. It never overwrites one, and writes nothing unless the database answers."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote, unquote_plus

from assistant.cli.init.model import CAPABLE, STARTER, first_model, what_to_expect
from assistant.cli.init.policy import first_policy
from assistant.config import expand_variables
from assistant.config.model import ModelSettings
from assistant.databases import open_database
from assistant.databases.urls import file_of, kind_of
from assistant.errors import SetupError
from assistant.secret_folder import SECRETS, make_secret_folder
from policy.files import yaml_scalar

_POLICY = "policy.yaml"
_PASSWORD = re.compile(
    r"^[\w+]+://[^:/]*:(?P<login>[^@]+)(?=@)|[?&](?P<option>\w*passw(?:or)?d|access_token)=(?P<value>[^&]+)"
)


def write_setup(
    url: str, config: Path, name: str | None, say: Callable[[str], None], *, may_download: bool = False
) -> None:
    folder = config.absolute().parent
    policy = config.parent / _POLICY
    if config == policy:
        raise SetupError(f"{_POLICY} is the policy's name. Give --config another.")
    for path in (config, policy):
        if os.path.lexists(path):
            raise SetupError(
                f"{path} already exists, and init never overwrites. Move it, or run init in another folder."
            )

    live_url = expand_variables(url, folder)
    with open_database(live_url) as database:
        catalog = database.catalog()
    if not catalog.tables:
        raise SetupError("The database has no tables that this login can see. Check its name in the URL.")

    secrets: dict[str, str] = {}
    if kind_of(live_url).is_file:
        name = name or file_of(live_url).stem
        url = url if "${" in url else _file_url(url, folder)
    else:
        name = name or catalog.name or "main"
        url, secrets = _without_passwords(url)

    model = first_model(say, may_download=may_download)
    contents = {folder / SECRETS / variable: password for variable, password in secrets.items()}
    _write_all(folder, contents, {policy: first_policy(catalog), config: _config(name, url, model)}, shared=policy)
    for variable in secrets:
        say(f"The password is in {SECRETS / variable}, readable only by you. Setting {variable} overrides it.")
    chosen = "the small starter release" if model == STARTER else f"{model.name} on the {model.backend} back end"
    say(f"Wrote {config}, with {chosen}.")
    for line in what_to_expect(model):
        say(f"  {line}")
    say(f"Wrote {policy}. Review what it grants.")


def _file_url(url: str, folder: Path) -> str:
    """The given path started at the working folder, and the written one starts at the configuration's."""
    path = file_of(url)
    with suppress(ValueError):
        path = path.relative_to(folder)
    escaped = re.sub(r"[%?$]", lambda character: quote(character[0]), path.as_posix())
    return f"{kind_of(url).dialect}:///{escaped}"


def _without_passwords(url: str) -> tuple[str, dict[str, str]]:
    """The URL with a variable in place of each password, and the variables' values."""
    secrets = {}

    def replace(found: re.Match[str]) -> str:
        variable = f"DB_{found['option'].upper()}" if found["option"] else "DB_PASSWORD"
        written = found["value"] or found["login"]
        if re.fullmatch(r"\$\{\w+\}", written):
            return found[0]
        secrets[variable] = (unquote_plus if found["option"] else unquote)(written)
        return f"{found[0].removesuffix(written)}${{{variable}}}"

    return _PASSWORD.sub(replace, url), secrets


def _config(name: str, url: str, model: ModelSettings) -> str:
    return f"""\
version: 1
databases:
  {yaml_scalar(name)}:
    url: {yaml_scalar(url)}
    policy: {_POLICY}
    # notes: notes.yaml        # descriptions, a glossary and verified queries
    # time_zone: Asia/Seoul    # what "last month" means; UTC by default
{_model_section(model)}"""


def _model_section(model: ModelSettings) -> str:
    if model == STARTER:
        return f"# Without a model, the small starter release answers.\n# model:\n#   name: {CAPABLE.name}\n"
    device = f"  device: {model.device}\n" if model.device else ""
    return f"model:\n  backend: {model.backend}\n  name: {model.name}\n{device}"


def _write_all(folder: Path, secrets: dict[Path, str], files: dict[Path, str], shared: Path) -> None:
    """All or none, so that a failed init can be run again. Other users can read only the `shared` one."""
    written: list[Path] = []
    try:
        for path, text in (secrets | files).items():
            if path in secrets:
                make_secret_folder(folder)
                if path.is_file() and path.read_text(encoding="utf-8") == text:
                    continue
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch(0o666 if path == shared else 0o600, exist_ok=False)
            written.append(path)
            path.write_text(text, encoding="utf-8")
    except OSError as error:
        for path in written:
            path.unlink()
        raise SetupError(f"Cannot write {error.filename}: {error.strerror}. Fix that, or use another folder.") from None
