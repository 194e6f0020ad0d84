"""Several machines, which here are ranks on loopback, each with its own `accelerate launch`."""

import shlex
import socket
import sys
from dataclasses import replace

import psutil
import pytest
import torch

from assistant.checkpoint import Checkpoint
from assistant.errors import SetupError, Unavailable
from evolve.checkpoints.lineage import read_lineage
from evolve.training import launch
from evolve.training.recipe import Recipe
from evolve.training.run import train
from tests.evolve.training.test_run import QUICK, weights

PYTHON = shlex.quote(sys.executable)


def two_machines() -> dict:
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    return {"machines": [f"env GLOO_SOCKET_IFNAME=lo {PYTHON}"] * 2, "meet_at": f"127.0.0.1:{port}"}


@pytest.mark.slow
def test_two_machines_stop_together_and_resume_to_the_weights_of_one_process(data, llama_dir, tmp_path):
    def out_of_time(step):
        raise TimeoutError

    start, out, steps = Checkpoint(str(llama_dir)), tmp_path / "two", []
    alone = QUICK.overridden(batch=1, passes=2, epochs=12, rate=0.001, method="full")
    with pytest.raises(TimeoutError):
        train(data, start, out, alone.overridden(**two_machines()), on_step=out_of_time)
    train(data, start, out, alone.overridden(**two_machines()), on_step=steps.append)
    assert 1 < steps[0].number < steps[-1].number == 48

    train(data, start, tmp_path / "one", alone)
    before, single, two = map(weights, (llama_dir, tmp_path / "one", out))
    assert max((single[name] - before[name]).abs().max() for name in single) > 5e-3
    torch.testing.assert_close(two, single, atol=1e-4, rtol=0)
    assert read_lineage(out).progress.processes == 2
    assert PYTHON not in (out / "lineage.json").read_text()


@pytest.mark.slow
def test_the_loss_of_a_machine_is_an_outage_and_leaves_no_process(data, llama_dir, tmp_path, monkeypatch):
    def lose_a_machine(step):
        if not started:
            started.extend(set(psutil.Process().children(recursive=True)) - others)
            next(process for process in started if "evolve.training.launch.machine" in process.cmdline()).kill()

    monkeypatch.setenv("TMPDIR", str(tmp_path))  # the killed machine cannot clear up
    others, started = set(psutil.Process().children(recursive=True)), []
    recipe = QUICK.overridden(epochs=1000, **two_machines())
    with pytest.raises(Unavailable, match=r"Training machine \d cannot be used"):
        train(data, Checkpoint(str(llama_dir)), tmp_path / "out", recipe, on_step=lose_a_machine)
    assert len(started) >= 8
    assert not [process for process in psutil.wait_procs(started, 30)[1] if process.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.slow
def test_an_error_of_the_job_is_told_as_it_would_be_here(data, llama_dir, tmp_path):
    with pytest.raises(SetupError, match="On training machine 1: There is no row to train on"):
        train(replace(data, rows=()), Checkpoint(str(llama_dir)), tmp_path / "out", QUICK.overridden(machines=[PYTHON]))


def test_a_machine_that_cannot_be_used_is_named_and_its_command_is_not(tmp_path, monkeypatch, capsys):
    def check(*machines):
        with pytest.raises(Unavailable) as caught:
            launch.check_machines(Recipe(machines=machines, meet_at="127.0.0.1:1"), tmp_path / "out")
        return str(caught.value)

    assert "machine 1 cannot be used. /no/ssh: No such file" in check("/no/ssh --key hunter2")
    assert "hunter2" not in check("sh -c 'echo Permission denied' hunter2")
    assert "machine 1: Permission denied" in capsys.readouterr().err
    elsewhere = f"""sh -c 'head -n 1 | sed "s|{tmp_path}|&/elsewhere|" | "$@"' - {PYTHON}"""
    assert f"does not share {tmp_path}/elsewhere" in check(elsewhere)
    monkeypatch.setattr(launch, "version", lambda name: "9.9")
    assert "Install 9.9 there" in check(PYTHON)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"machines": ["a", "b"]}, "need `meet_at`"),
        ({"machines": [" "]}, "give a command for each"),
        ({"machines": ["ssh 'a"]}, "No closing quotation"),
        ({"meet_at": "gpu1"}, "HOST:PORT"),
        ({"machines": ["a", "b"], "meet_at": "a:1", "processes": 2, "passes": 6}, "4 processes cannot share 6"),
    ],
)
def test_a_recipe_that_cannot_be_launched_is_refused(keys, message):
    with pytest.raises(ValueError, match=message):
        Recipe(**keys)
