"""Loading a LoRA adapter into a running vLLM, and proving that it took effect."""

import json
import re
import shutil
import tempfile
from pathlib import Path

from pydantic import AliasPath, BaseModel, Field

from assistant.checkpoint import ADAPTER_CONFIG, ADAPTER_WEIGHTS, Checkpoint
from assistant.errors import SetupError
from assistant.models.remote.servers import ModelServer, RequestRejected, ServerError

QWEN3_5 = re.compile(r"qwen3[._]5", re.IGNORECASE)

_PROBES = ["How many customers ordered last month?\nSELECT", "SELECT COUNT(DISTINCT", "Name a colour:", "1, 4, 9,"]
_RANKS = (64, 128, 256, 320, 512)  # what --max-lora-rank takes, from the least that rolesql gives it
_LEAST_MOVEMENT = 1e-3
_TRAINED, _SERVED = "base_model.model.model.layers.", "base_model.model.model.language_model.layers."


class AdapterRefused(ServerError):
    """This server cannot use the adapter, and will not until something is changed."""


class _AdapterConfig(BaseModel):
    r: int


class _Choice(BaseModel):
    logprobs: list[float] = Field(validation_alias=AliasPath("logprobs", "token_logprobs"))


class _Continuations(BaseModel):
    choices: list[_Choice] = Field(min_length=1)


def max_lora_rank(adapter: Path | None) -> int:
    """vLLM sets memory aside for this rank, so it is no higher than the adapter needs."""
    if adapter is None:
        return _RANKS[0]
    config = adapter / ADAPTER_CONFIG
    try:
        rank = _AdapterConfig.model_validate_json(config.read_bytes()).r
    except (OSError, ValueError):
        raise SetupError(f"Cannot read a rank from {config}. Save or copy the adapter again.") from None
    if rank > _RANKS[-1]:
        raise SetupError(f"The adapter {adapter} has rank {rank}, and vLLM serves {_RANKS[-1]} at most. Lower it.")
    return next(allowed for allowed in _RANKS if allowed >= rank)


async def load_adapter(server: ModelServer, name: str, folder: Path) -> None:
    try:
        await server.send("POST", "load_lora_adapter", {"lora_name": name, "lora_path": str(folder)})
    except (RequestRejected, ServerError) as error:
        if any(model.id == name for model in await server.models()):
            return  # another replica was quicker
        raise AdapterRefused(
            f"vLLM did not load the adapter {folder}. It needs --enable-lora, a large enough --max-lora-rank, "
            f"VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, and that folder at the same path. "
            + (f"It said: {error.quoted}." if isinstance(error, RequestRejected) else str(error))
        ) from None


async def prove_effect(server: ModelServer, base: str, name: str) -> None:
    """vLLM reports success for an adapter whose keys match nothing, and then serves the base model."""
    plain, again, adapted = [await _probe(server, model) for model in (base, base, name)]
    # On a busy server, the same request differs a little from one batch to the next.
    if _distance(plain, adapted) <= max(_LEAST_MOVEMENT, 3 * _distance(plain, again)):
        raise AdapterRefused(
            f"vLLM at {server.name} loaded the adapter, but it had no effect on the model. "
            f"Check that it was trained on {base}."
        )


async def _probe(server: ModelServer, model: str) -> list[float]:
    """Of the likeliest next tokens. Asking for a prompt's own crashes a vLLM that has LoRA and other work to do."""
    body = {"model": model, "prompt": _PROBES, "logprobs": 1, "max_tokens": 1, "temperature": 0}
    answer = await server.post("completions", body, _Continuations)
    return [logprob for choice in answer.choices for logprob in choice.logprobs]


def _distance(first: list[float], second: list[float]) -> float:
    return max((abs(a - b) for a, b in zip(first, second, strict=False)), default=0)


def folder_for_vllm(checkpoint: Checkpoint) -> Path:
    """The adapter, or for Qwen3.5 a copy with the keys of the vision-language model as which vLLM loads it.

    The copy lies beside the adapter, since a server that sees the one is then likely to see the other. Renaming needs
    only the file's JSON header, and so no torch.
    """
    config, weights = (file.absolute() for file in checkpoint.adapter_files())
    try:
        with weights.open("rb") as source:
            size = min(int.from_bytes(source.read(8), "little"), weights.stat().st_size)
            header = json.loads(source.read(size))
            hybrid = any(".linear_attn.in_proj_qkv." in key for key in header)
            qwen = hybrid or QWEN3_5.search(checkpoint.base + config.read_text(errors="replace"))
            if not qwen or not any(key.startswith(_TRAINED) for key in header):
                return weights.parent
            copy = weights.parent.with_name(f".vllm-{checkpoint.id}")
            if not (copy / ADAPTER_WEIGHTS).exists():
                renamed = json.dumps({key.replace(_TRAINED, _SERVED): entry for key, entry in header.items()}).encode()
                renamed += b" " * (-len(renamed) % 8)
                copy.mkdir(exist_ok=True)
                with tempfile.TemporaryDirectory(dir=copy) as scratch:
                    shutil.copyfile(config, Path(scratch, ADAPTER_CONFIG))
                    with Path(scratch, ADAPTER_WEIGHTS).open("wb") as target:
                        target.write(len(renamed).to_bytes(8, "little") + renamed)
                        shutil.copyfileobj(source, target)
                    for file in ADAPTER_CONFIG, ADAPTER_WEIGHTS:
                        Path(scratch, file).replace(copy / file)
            return copy
    except (ValueError, TypeError):
        raise SetupError(f"{weights} is not a safetensors file. Save or copy the adapter again.") from None
    except OSError as error:
        raise SetupError(
            f"Cannot prepare the adapter for vLLM: {error.strerror}: {error.filename}. "
            "Keep it in a folder whose parent this user may write to."
        ) from None
