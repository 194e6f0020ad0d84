from pathlib import Path

import pytest

from assistant.config import load_config
from assistant.config.evolve import EvolveSettings, Questions
from assistant.errors import SetupError
from evolve.archive.records import KINDS
from tests.evolve.shop import make_config

MANUAL = (Path(__file__).parents[2] / "docs/evolution.md").read_text("utf-8")


def test_the_archive_lies_beside_the_configuration_wherever_a_command_is_run(tmp_path):
    (folder := tmp_path / "conf").mkdir()
    assert load_config(make_config(folder)).evolve.folder == folder / ".rolesql/evolve"


@pytest.mark.parametrize(
    ("section", "error"),
    [
        ("{patiense: 1}", "Did you mean 'patience'"),
        ("{mode: fast}", "harness-only"),
        ("{editor: {nme: x}}", r"'evolve\.editor\.nme'. Did you mean 'name'"),
        ("{minutes: 0}", "greater than 0"),
        ("{free_gpu: systemctl stop rolesql}", "both `free_gpu` and `restore_gpu`"),
    ],
)
def test_a_slip_is_named(tmp_path, section, error):
    with pytest.raises(SetupError, match=error):
        load_config(make_config(tmp_path, more=f"evolve: {section}"))


def test_the_manual_names_every_setting_and_table():
    assert [
        name for name in (*EvolveSettings.model_fields, *(kind.table for kind in KINDS)) if f"`{name}`" not in MANUAL
    ] == []
    assert all(f"{name}: {size}" in MANUAL for name, size in Questions())
