"""Merging checkpoints of one base, by the changes that each made to its weights."""

import json
import math
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Literal

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import BadRequest, SetupError
from assistant.models.download import download
from evolve.checkpoints.lineage import LINEAGE, Lineage, finalize, root_of, working_on

Method = Literal["ties", "linear"]
_Combine = Callable[[list[Any]], Any]
_Progress = Callable[[str, int], AbstractContextManager[Callable[[], None]]]

_INDEX = "model.safetensors.index.json"
_SHARD_BYTES = 2**30
_BYTES_PER_ENTRY = 24  # of a change, with the copies that TIES makes of it in float32
_DOWN, _UP = ".lora_A.weight", ".lora_B.weight"
_VARIANTS = ("rank_pattern", "alpha_pattern", "alora_invocation_tokens", "layer_replication", "use_bdlora")
# Of PEFT's other starts, most are taken out of the base on loading, as PiSSA's is. Then the product is not the change.
_LEAVE_THE_BASE = (True, False, "gaussian", "eva", "orthogonal")


def merge(
    parents: Sequence[Checkpoint],
    out: Path,
    method: Method = "ties",
    weights: Sequence[float] | None = None,
    density: float = 0.2,
    rank: int | None = None,
    progress: _Progress = lambda what, total: nullcontext(lambda: None),
) -> Checkpoint:
    """Write the checkpoint `out`. Only the ratios of `weights` count. `rank` is by default the parents' highest."""
    shares = list(weights or [1.0] * len(parents))
    base = _common_base(parents)
    if len(shares) != len(parents) or not all(0 < share < math.inf for share in shares):
        raise BadRequest(f"Give one weight above 0 for each of the {len(parents)} checkpoints, or none.")
    if not 0 < density <= 1:
        raise BadRequest("The density is the share of each change that is kept: above 0, and at most 1.")
    adapters = [parent.adapter_files()[0].parent for parent in parents if parent.adapter]
    if rank is not None and (rank < 1 or not adapters):
        raise BadRequest("A rank is at least 1, and is for adapters only.")

    def combine(changes: list[Any]) -> Any:
        if not all(change.isfinite().all() for change in changes):
            raise ValueError("a weight is infinite or not a number")  # which trimming could hide
        ratios = [share / max(shares) for share in shares]
        return ties(changes, ratios, density) if method == "ties" else linear(changes, ratios)

    with working_on(out) as staging:
        shutil.rmtree(folder := staging / "weights", ignore_errors=True)
        folder.mkdir()
        try:
            if adapters:
                rank = _merge_adapters(adapters, folder, combine, rank, progress)
            else:
                origin = download(base.base, base.revision)
                _merge_models([Path(parent.base) for parent in parents], origin, folder, combine, progress)
        except (SafetensorError, RuntimeError, KeyError, ValueError, TypeError, ZeroDivisionError) as error:
            shutil.rmtree(folder)
            raise SetupError(f"The checkpoints do not fit together, or one is damaged: {error}") from None
        lineage = Lineage(
            made_by="merge",
            kind="adapter" if adapters else "full",
            base=base.base,
            revision=base.revision,
            parents=[parent.id for parent in parents],
            settings={"method": method, "weights": shares, "density": density if method == "ties" else 1, "rank": rank},
        )
        return finalize(folder, out, lineage)


def linear(changes: list[Any], weights: Sequence[float]) -> Any:
    """The weighted mean."""
    return sum(weight * change for weight, change in zip(weights, changes, strict=True)) / sum(weights)


def ties(changes: list[Any], weights: Sequence[float], density: float) -> Any:
    """Trim each change to its largest entries, elect each entry's sign, and average the changes that have it."""
    kept = [change * (change.abs() >= _least_kept(change, density)) for change in changes]
    sign = linear(kept, weights).sign()
    agree = [change * sign > 0 for change in kept]
    total = linear([change * agrees for change, agrees in zip(kept, agree, strict=True)], weights)
    return total / linear(agree, weights).clamp(min=torch.finfo(total.dtype).tiny)


def _least_kept(change: Any, density: float) -> Any:
    """By `topk`, since `kthvalue` gives a whole tensor to one block of a GPU's threads."""
    return change.abs().flatten().topk(max(1, round(density * change.numel())), sorted=False).values.min()


def _device_for(entries: int, parents: int) -> str:
    """The GPU if it has room for merging a change of this size. A model server may hold nearly all of it."""
    if not torch.cuda.is_available():
        return "cpu"
    free = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
    return "cuda" if _BYTES_PER_ENTRY * entries * (parents + 1) < free else "cpu"


def _common_base(parents: Sequence[Checkpoint]) -> Checkpoint:
    if len(parents) < 2:
        raise BadRequest("Name at least two checkpoints to merge.")
    if len({parent.adapter is None for parent in parents}) > 1:
        raise BadRequest("Merge either adapters or fully tuned checkpoints, not both.")
    bases = [Checkpoint(parent.base, parent.revision) if parent.adapter else root_of(parent) for parent in parents]
    if untuned := next((parent for parent in parents if parent in bases), None):
        raise BadRequest(f"{untuned.base} has no {LINEAGE} to name its base. Merge what `rolesql train` has made.")
    # One that names no revision fits any.
    if len({base.base for base in bases}) > 1 or len({base.revision for base in bases} - {None}) > 1:
        names = sorted({"@".join(filter(None, (base.base, base.revision))) for base in bases})
        raise BadRequest(f"Only checkpoints of one base can be merged, and these are of {' and '.join(names)}.")
    return max(bases, key=lambda base: base.revision or "")


def _merge_adapters(folders: list[Path], out: Path, combine: _Combine, rank: int | None, progress: _Progress) -> int:
    """The products are merged, then factored again. Merging the factors apart would be no merge of the changes."""
    configs = [json.loads((folder / ADAPTER_CONFIG).read_bytes()) for folder in folders]
    files: list[Any] = [safe_open(folder / ADAPTER_WEIGHTS, "pt") for folder in folders]
    names = set(files[0].keys())
    for folder, config, file in zip(folders, configs, files, strict=True):
        plain = all(name.endswith((_DOWN, _UP)) for name in names)
        plain &= config.get("init_lora_weights", True) in _LEAVE_THE_BASE and not any(map(config.get, _VARIANTS))
        if not plain or set(file.keys()) != names:
            raise BadRequest(f"Only plain LoRA adapters on the same layers can be merged, and {folder} is not one.")
    scales = [config["lora_alpha"] / config["r"] ** (0.5 if config.get("use_rslora") else 1) for config in configs]
    rank = rank or max(int(config["r"]) for config in configs)
    layers = sorted(name.removesuffix(_DOWN) for name in names if name.endswith(_DOWN))
    tensors = {}
    with progress("Merging tensors", len(layers)) as advance:
        for layer in layers:
            ups, downs = ([file.get_tensor(layer + factor) for file in files] for factor in (_UP, _DOWN))
            to = _device_for(ups[0].shape[0] * downs[0].shape[1], len(files)), torch.float32
            products = (up.to(*to) @ down.to(*to) for up, down in zip(ups, downs, strict=True))
            change = combine([scale * product for scale, product in zip(scales, products, strict=True)])
            tensors[layer + _UP], tensors[layer + _DOWN] = _factors(change, rank)
            advance()
    save_file(tensors, out / ADAPTER_WEIGHTS, {"format": "pt"})
    config = configs[0] | {"r": rank, "lora_alpha": rank, "use_rslora": False}
    (out / ADAPTER_CONFIG).write_text(json.dumps(config, indent=2) + "\n")
    return rank


def _factors(change: Any, rank: int) -> tuple[Any, Any]:
    """The nearest product of that rank. As in a new adapter, the second factor is of unit size, to train on from."""
    with torch.random.fork_rng([change.device] if change.is_cuda else []):
        torch.manual_seed(0)
        left, sizes, right = torch.svd_lowrank(change, q=min(2 * rank + 8, *change.shape), niter=4)
    up, down = (left * sizes)[:, :rank], right[:, :rank].T
    lacking = rank - len(down)  # a matrix can be narrower than the rank
    up, down = torch.nn.functional.pad(up, (0, lacking)), torch.nn.functional.pad(down, (0, 0, 0, lacking))
    return up.bfloat16().cpu().contiguous(), down.bfloat16().cpu().contiguous()


def _merge_models(folders: list[Path], base: Path, out: Path, combine: _Combine, progress: _Progress) -> None:
    """A tensor at a time, and written a shard at a time, so that no model is ever whole in memory."""
    origin, models = _tensors(base), list(map(_tensors, folders))
    shard: dict[str, Any] = {}
    places: dict[str, str] = {}
    size = 0
    with progress("Merging tensors", len(models[0])) as advance:
        for done, (key, (name, _)) in enumerate(models[0].items(), 1):
            sources = (model[key] for model in [origin, *models])
            before, *after = (file.get_tensor(its_name) for its_name, file in sources)
            before = before.to(_device_for(before.numel(), len(after)), torch.float32)
            shard[name] = (before + combine([tuned.to(before) - before for tuned in after])).to("cpu", after[0].dtype)
            size += shard[name].nbytes
            if sum(tensor.nbytes for tensor in shard.values()) >= _SHARD_BYTES or done == len(models[0]):
                file_name = f"model-{len(set(places.values())) + 1:05}.safetensors"
                save_file(shard, out / file_name, {"format": "pt"})
                places |= dict.fromkeys(shard, file_name)
                shard = {}
            advance()
    for path in folders[0].iterdir():
        if path.is_file() and path.suffix != ".safetensors" and path.name not in (LINEAGE, _INDEX):
            shutil.copyfile(path, out / path.name)
    (out / _INDEX).write_text(json.dumps({"metadata": {"total_size": size}, "weight_map": places}, indent=2) + "\n")


def _tensors(folder: Path) -> dict[str, tuple[str, Any]]:
    """Each tensor's name and file. Training keeps only the language half of Qwen3.5, and drops that half's prefix."""
    files: list[Any] = [safe_open(path, "pt") for path in sorted(folder.glob("*.safetensors"))]
    return {name.replace("language_model.", ""): (name, file) for file in files for name in file.keys()}  # noqa: SIM118
