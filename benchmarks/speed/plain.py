"""The baseline: `transformers.generate` on the starter's weights, merged, in the dtype that is fastest on this CPU."""

from functools import cache
from typing import Any

import torch
from transformers import AutoTokenizer

from assistant import starter
from assistant.checkpoint import Checkpoint
from assistant.models import Request
from assistant.models.download import download
from assistant.models.embedded.weights import fitting_dtype, load_adapter, load_base


@cache
def network_and_tokenizer() -> tuple[Any, Any]:
    checkpoint = Checkpoint(starter.BASE, starter.REVISION, starter.ADAPTER)
    folder = download(checkpoint.base, checkpoint.revision)
    network = load_base(folder, checkpoint, dtype=fitting_dtype(torch.device("cpu")))
    network = load_adapter(network, checkpoint).merge_and_unload()
    network(torch.zeros(1, 8, dtype=torch.long))  # so that it is as warm as its rival
    return network, AutoTokenizer.from_pretrained(folder, padding_side="left")


def generate(requests: list[Request]) -> list[str]:
    """Greedy, with no grammar, as one batch."""
    network, tokenizer = network_and_tokenizer()
    prompts = [
        tokenizer.apply_chat_template(list(map(vars, request.messages)), tokenize=False, add_generation_prompt=True)
        + request.prefill
        for request in requests
    ]
    inputs = tokenizer(prompts, padding=True, add_special_tokens=False, return_tensors="pt")
    outputs = network.generate(**inputs, do_sample=False, max_new_tokens=requests[0].max_tokens)
    return tokenizer.batch_decode(outputs[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
