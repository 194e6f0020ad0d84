"""No cluster or container runs here, so deploy/ is checked against Kubernetes' schema and against rolesql itself."""

import re
from pathlib import Path

import pytest
import yaml
from kubernetes_validate import ValidationError, validate
from typer.main import get_command

from assistant.checkpoint import Checkpoint
from assistant.cli import build_app
from assistant.config import Config, load_config
from assistant.models.remote.supervisor import command_line
from evolve.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
FILES = sorted(ROOT.glob("deploy/kubernetes/*.yaml"))
OBJECTS = {
    (one["kind"], one["metadata"]["name"]): one for file in FILES for one in yaml.safe_load_all(file.read_text())
}
REPLICA = OBJECTS["Deployment", "rolesql"]["spec"]["template"]
MODEL = OBJECTS["StatefulSet", "rolesql-models"]["spec"]["template"]
NIGHTLY = OBJECTS["CronJob", "rolesql-evolve"]["spec"]["jobTemplate"]["spec"]["template"]


def containers(pod):
    return pod["spec"].get("initContainers", []) + pod["spec"]["containers"]


def claims(pod) -> dict[str, str]:
    """Each shared volume, by the path where the pod has it."""
    named = {one["name"]: one.get("persistentVolumeClaim", {}).get("claimName") for one in pod["spec"]["volumes"]}
    mounts = pod["spec"]["containers"][0]["volumeMounts"]
    return {one["mountPath"]: named[one["name"]] for one in mounts if named.get(one["name"])}


@pytest.fixture
def config(tmp_path, monkeypatch) -> Config:
    """With just the secrets that the docs tell an operator to make."""
    values = {"URL": "postgresql://ada:secret@db/name", "KEY": "secret"}
    for index, name in enumerate(re.findall(r"--from-literal (\w+)=", (ROOT / "docs/deployment.md").read_text())):
        monkeypatch.setenv(name, values.get(name.rpartition("_")[2], f"{index:064}"))
    (tmp_path / "rolesql.yaml").write_text(OBJECTS["ConfigMap", "rolesql"]["data"]["rolesql.yaml"])
    return load_config(tmp_path / "rolesql.yaml")


@pytest.mark.parametrize("version", ["1.32", "1.37"])
def test_the_manifests_fit_the_schema_and_a_misspelt_key_would_not(version):
    assert {validate(one, version, strict=True) for one in OBJECTS.values()} == {version}
    misspelt = yaml.safe_dump(OBJECTS["CronJob", "rolesql-evolve"]).replace("mountPath", "mountpath", 1)
    with pytest.raises(ValidationError):
        validate(yaml.safe_load(misspelt), version, strict=True)


def test_each_says_that_it_was_not_run():
    assert [file.name for file in FILES if not file.read_text().startswith("# NOT RUN")] == []


def test_the_configuration_names_each_model_server_and_a_recipe_that_they_can_load(config):
    servers = OBJECTS["StatefulSet", "rolesql-models"]["spec"]
    hosts = (f"rolesql-models-{index}.{servers['serviceName']}" for index in range(servers["replicas"]))
    assert config.model.url == tuple(f"http://{host}:8000/v1" for host in hosts)
    words = containers(MODEL)[0]["args"]
    assert Recipe(**config.evolve.training).rank <= int(words[words.index("--max-lora-rank") + 1])


def test_vllm_gets_the_flags_that_rolesql_would_give_it(config):
    _, _, *words = command_line(config.model, Checkpoint(config.model.name))
    compose = yaml.safe_load((ROOT / "deploy/compose.yaml").read_text())
    assert containers(MODEL)[0]["args"] == compose["services"]["vllm"]["command"].split() == words


def test_the_model_servers_see_each_adapter_where_rolesql_has_it(config):
    cache = re.search(r"XDG_CACHE_HOME=(\S+)", (ROOT / "deploy/Dockerfile").read_text())[1]
    assert claims(REPLICA).keys() == {cache}
    assert claims(REPLICA).items() <= claims(NIGHTLY).items() == claims(MODEL).items()
    assert any(map(config.evolve.folder.is_relative_to, claims(MODEL)))
    assert all(("PersistentVolumeClaim", name) in OBJECTS for name in claims(MODEL).values())
    assert len({pod["spec"]["securityContext"]["runAsUser"] for pod in (REPLICA, MODEL, NIGHTLY)}) == 1


def test_each_selector_finds_one_kind_of_pod():
    for (kind, _), one in OBJECTS.items():
        if kind in ("Service", "Deployment", "StatefulSet", "PodDisruptionBudget"):
            wanted = (selector := one["spec"]["selector"]).get("matchLabels", selector)
            assert sum(wanted.items() <= pod["metadata"]["labels"].items() for pod in (REPLICA, MODEL, NIGHTLY)) == 1


@pytest.mark.parametrize("container", containers(REPLICA) + containers(NIGHTLY), ids=lambda one: one["name"])
def test_rolesql_knows_each_command_and_option(container):
    command, words = get_command(build_app()), list(container["args"])
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context("rolesql", words).args == []
