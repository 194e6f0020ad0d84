"""Tiny models with random weights, laid out on disk as the real ones are on the hub."""

from pathlib import Path

import torch
from peft import LoraConfig, get_peft_model
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    PreTrainedTokenizerFast,
    Qwen3_5Config,
    Qwen3_5ForConditionalGeneration,
)

CONTEXT = 1024
_CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
_SHAPE = {
    "vocab_size": 288,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": CONTEXT,
    "initializer_range": 0.15,  # large enough for the whole prompt to bear on each token
    "bos_token_id": None,
    "eos_token_id": 257,
    "tie_word_embeddings": False,
}


def save_llama(folder: Path) -> Path:
    return save_model(folder, "llama")


def save_model(folder: Path, model_type: str, **settings) -> Path:
    torch.manual_seed(0)
    config = AutoConfig.for_model(model_type, **_SHAPE | {"num_hidden_layers": 2, "pad_token_id": None} | settings)
    return _save(AutoModelForCausalLM.from_config(config), folder)


def save_qwen3_5(folder: Path) -> Path:
    torch.manual_seed(0)
    text = _SHAPE | {
        "num_hidden_layers": 4,
        "layer_types": ["linear_attention"] * 3 + ["full_attention"],
        "head_dim": 32,
        "linear_key_head_dim": 32,
        "linear_value_head_dim": 32,
        "linear_num_key_heads": 2,
        "linear_num_value_heads": 4,
        "rope_parameters": {"rope_type": "default", "partial_rotary_factor": 0.25, "mrope_section": [2, 1, 1]},
    }
    vision = {"depth": 1, "hidden_size": 32, "intermediate_size": 32, "num_heads": 1, "out_hidden_size": 64}
    return _save(Qwen3_5ForConditionalGeneration(Qwen3_5Config(text_config=text, vision_config=vision)), folder)


def save_adapter(base: str | Path, folder: Path, *, strength: float = 0.05, seed: int = 0) -> Path:
    """An adapter as training leaves it. With no strength it changes nothing."""
    torch.manual_seed(seed)
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(base), LoraConfig(r=8, target_modules="all-linear"))
    for name, weight in model.named_parameters():
        if "lora_B" in name:
            weight.data = torch.randn_like(weight) * strength
    model.save_pretrained(folder)
    return folder


def _save(model, folder: Path) -> Path:
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({byte: index for index, byte in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    wrapped = PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|im_end|>", chat_template=_CHATML)
    wrapped.save_pretrained(folder)
    # The first 94 tokens are printable ASCII. Favouring them keeps the nonsense valid text.
    model.lm_head.weight.data[:94] *= 4
    model.lm_head.weight.data[94:] = 0
    model.save_pretrained(folder)
    return folder
