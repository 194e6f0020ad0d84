from types import SimpleNamespace

import pytest
import torch

from assistant.checkpoint import Checkpoint
from assistant.errors import BadRequest
from assistant.models.embedded.matrices import is_x86
from assistant.models.embedded.template import Template
from evolve.checkpoints.lineage import read_lineage
from evolve.training.batches import encode, padded
from evolve.training.model import trainable
from evolve.training.recipe import Recipe
from evolve.training.run import train

CPU = SimpleNamespace(bf16=False, device=torch.device("cpu"))
on_x86 = pytest.mark.skipif(not is_x86(CPU.device), reason="needs an x86 CPU")


@on_x86
def test_eight_bits_give_nearly_the_same_loss_and_gradient(data, llama_dir):
    batch = padded([encode(row, Template(llama_dir)) for row in data.rows])

    def outcome(dtype):
        torch.manual_seed(0)
        model = trainable(llama_dir, Checkpoint(str(llama_dir)), Recipe(dtype=dtype), CPU)
        learned = [torch.nn.init.normal_(weight, std=0.02) for weight in model.parameters() if weight.requires_grad]
        loss = model(**batch).loss
        return loss.item(), torch.cat([gradient.flatten() for gradient in torch.autograd.grad(loss, learned)])

    (exact_loss, exact), (loss, gradient) = outcome("float32"), outcome("int8")
    assert loss == pytest.approx(exact_loss, rel=0.01)
    assert 0 < (gradient - exact).norm() < 0.1 * exact.norm()


@on_x86
def test_a_run_in_eight_bits_learns_and_ends_by_its_deadline(data, llama_dir, tmp_path):
    recipe = Recipe(rate=0.01, batch=4, epochs=1000, dtype="int8")
    train(data, Checkpoint(str(llama_dir)), tmp_path / "out", recipe, held_out=data.rows, minutes_left=0.02)
    progress = read_lineage(tmp_path / "out").progress
    assert progress.held_out_after < progress.held_out_before and progress.epochs < 1000


def test_only_lora_has_frozen_matrices():
    with pytest.raises(BadRequest, match="is for method lora"):
        Recipe(dtype="int8").overridden(method="full")
