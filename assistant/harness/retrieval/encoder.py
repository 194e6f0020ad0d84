"""The embedding model: six layers of XLM-RoBERTa, run with NumPy so that the core needs no torch."""

import json
import logging
import os
import sys
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from threading import Condition

import numpy as np
from cachetools import cached
from numpy.typing import NDArray
from sentencepiece import SentencePieceProcessor
from threadpoolctl import ThreadpoolController

log = logging.getLogger(__name__)

Matrix = NDArray[np.float32]

# The thresholds of similarity throughout retrieval suit these weights only.
MODEL = "ibm-granite/granite-embedding-107m-multilingual"
REVISION = "d6cffd338414d6a1c1f5decfad5fec62eebc90d5"
WIDTH = 384
VARIABLE = "ROLESQL_EMBEDDING_MODEL"

_WEIGHTS, _VOCABULARY = "model.safetensors", "sentencepiece.bpe.model"
_LAYERS, _HEADS = 6, 12
_START, _END, _UNKNOWN, _FIRST_POSITION = 0, 2, 3, 2
_MOST_TOKENS = 96
_CONNECT_SECONDS = 5


class Encoder:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        self._tokenizer = SentencePieceProcessor(model_file=str(folder / _VOCABULARY))
        stored = _map_tensors(folder / _WEIGHTS)
        self._tokens = stored.pop("embeddings.word_embeddings.weight")  # nine tenths of the file, and left in it
        self._weights = {name: _widened(tensor) for name, tensor in stored.items()}
        # The products are small, and on a busy machine threads would spend their time waiting for each other.
        ThreadpoolController().select(prefix="libscipy_openblas").limit(limits=1)

    def encode(self, texts: Sequence[str]) -> Matrix:
        """A vector of length one for each text. Only the start of a long text counts."""
        by_length: defaultdict[int, dict[int, list[int]]] = defaultdict(dict)
        for position, text in enumerate(texts):
            pieces = self._tokenizer.encode(text.encode(errors="replace"))[:_MOST_TOKENS]
            by_length[len(pieces)][position] = [_START, *(piece + 1 if piece else _UNKNOWN for piece in pieces), _END]
        groups = [np.array(list(group.values())) for group in by_length.values()]
        vectors = np.empty((len(texts), WIDTH), np.float32)
        if groups:
            vectors[[position for group in by_length.values() for position in group]] = self._forward(groups)
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors

    def _forward(self, groups: list[NDArray[np.int64]]) -> Matrix:
        """Each group holds texts of one length, so nothing is padded. A text's vector is that of its first token."""
        tokens = np.concatenate([group.ravel() for group in groups])
        positions = np.concatenate([np.indices(group.shape)[1].ravel() for group in groups])
        states = _widened(self._tokens[tokens]) + self._weights["embeddings.token_type_embeddings.weight"][0]
        states += self._weights["embeddings.position_embeddings.weight"][positions + _FIRST_POSITION]
        states = self._normalize("embeddings", states)
        for number in range(_LAYERS):
            layer = f"encoder.layer.{number}"
            attended = self._attend(f"{layer}.attention.self", states, groups)
            if number == _LAYERS - 1:
                states, attended = states[positions == 0], attended[positions == 0]
            states += self._dense(f"{layer}.attention.output.dense", attended)
            states = self._normalize(f"{layer}.attention.output", states)
            states += self._dense(f"{layer}.output.dense", _gelu(self._dense(f"{layer}.intermediate.dense", states)))
            states = self._normalize(f"{layer}.output", states)
        return states

    def _attend(self, name: str, states: Matrix, groups: list[NDArray[np.int64]]) -> Matrix:
        ends = np.cumsum([group.size for group in groups])[:-1]
        parts = (np.split(self._dense(f"{name}.{part}", states), ends) for part in ("query", "key", "value"))
        attended = []
        for group, *projected in zip(groups, *parts, strict=True):
            query, key, value = (part.reshape(*group.shape, _HEADS, -1).swapaxes(1, 2) for part in projected)
            scores = query @ key.swapaxes(2, 3) / (WIDTH // _HEADS) ** 0.5
            shares = np.exp(scores - scores.max(-1, keepdims=True))
            attended.append((shares @ value / shares.sum(-1, keepdims=True)).swapaxes(1, 2).reshape(-1, WIDTH))
        return np.concatenate(attended)

    def _dense(self, name: str, states: Matrix) -> Matrix:
        # For a few tokens, this order is a quarter faster than `states @ weight.T`.
        return (self._weights[f"{name}.weight"] @ states.T).T + self._weights[f"{name}.bias"]

    def _normalize(self, name: str, states: Matrix) -> Matrix:
        states = states - states.mean(-1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(-1, keepdims=True) + 1e-12)
        states *= self._weights[f"{name}.LayerNorm.weight"]
        normalized: Matrix = states + self._weights[f"{name}.LayerNorm.bias"]
        return normalized


def _gelu(states: Matrix) -> Matrix:
    activated: Matrix = 0.5 * states * (1 + np.tanh(states * (0.7978845608 + 0.0356774081 * states * states)))
    return activated


def _map_tensors(path: Path) -> dict[str, NDArray[np.uint16]]:
    """Mapped, not read. The safetensors library cannot give bfloat16 to NumPy."""
    data = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    header = json.loads(data[8:start].tobytes())
    header.pop("__metadata__", None)
    if {tensor["dtype"] for tensor in header.values()} != {"BF16"}:
        raise ValueError(f"{path} holds another model")
    return {
        name: data[start:][slice(*tensor["data_offsets"])].view("<u2").reshape(tensor["shape"])
        for name, tensor in header.items()
    }


def _widened(bfloat16: NDArray[np.uint16]) -> Matrix:
    return (bfloat16.astype(np.uint32) << 16).view(np.float32)


def is_turned_off() -> bool:
    return os.environ.get(VARIABLE) == "none"


def load_encoder() -> Encoder | None:
    """The process's one encoder; None if it cannot be had, which is logged once. The first call may download it."""
    return None if is_turned_off() else _load(os.environ.get(VARIABLE, ""))


@cached({}, condition=Condition())
def _load(folder: str) -> Encoder | None:
    try:
        encoder = Encoder(Path(folder) if folder else _download())
        encoder.encode(["test"])
    # The hub's client lets the errors of its HTTP and storage libraries through, and they share no base class.
    except Exception as error:
        cause = error if folder else type(error).__name__  # the hub's errors give a URL, which may hold a login
        log.warning(
            f"Cannot load the embedding model ({cause}), so tables, values and notes are found by their words only. "
            f"Set {VARIABLE} to a folder that holds {MODEL}, or to `none`."
        )
        return None
    return encoder


def _download() -> Path:
    import huggingface_hub as hub

    files = (_VOCABULARY, _WEIGHTS)
    if not all(isinstance(hub.try_to_load_from_cache(MODEL, file, revision=REVISION), str) for file in files):
        # A download tries again for minutes where there is no network, so one short request goes first.
        hub.get_hf_file_metadata(hub.hf_hub_url(MODEL, _WEIGHTS, revision=REVISION), timeout=_CONNECT_SECONDS)
        print(f"Downloading {MODEL} ...", file=sys.stderr)
    paths = [hub.hf_hub_download(MODEL, file, revision=REVISION) for file in files]
    return Path(paths[0]).parent
