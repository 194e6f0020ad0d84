"""A model's tokens: their spelling, and grammars compiled against them."""

from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import llguidance.hf
from llguidance import LLTokenizer, TokenizerWrapper

from assistant.models.embedded.grammars import compile_grammar
from assistant.models.embedded.lookup import PHRASES
from assistant.models.embedded.template import Template


class Vocabulary:
    def __init__(self, folder: Path, network: Any) -> None:
        self.template = Template(folder)
        tokenizer = self.template.tokenizer
        self.phrases = self.template.encode(PHRASES + (tokenizer.eos_token or ""))
        ends = network.generation_config.eos_token_id
        self.ends = {tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])} - {None}
        size = network.config.get_text_config().vocab_size
        self._guidance = LLTokenizer(TokenizerWrapper(_TokenizerAdapter(tokenizer, size)), eos_token=sorted(self.ends))
        self._compiled = lru_cache(maxsize=16)(partial(compile_grammar, self._guidance))

    def spell(self, token: int) -> bytes:
        return bytes(self._guidance.decode_bytes([token]))

    def matcher(self, grammar: str) -> Any:
        return self._compiled(grammar).deep_copy()


class _TokenizerAdapter:
    """A tokenizer as llguidance reads it, but with only the special tokens special.

    Left to itself it counts any added token in angle brackets as special, and so as unlike all text. A grammar that
    spells out Qwen's `<tool_call>` would then force that token, and refuse it.
    """

    bos_token_id = None

    def __init__(self, tokenizer: Any, size: int) -> None:
        self._read = llguidance.hf.from_tokenizer(tokenizer, n_vocab=size)
        text = {token for token, added in tokenizer.added_tokens_decoder.items() if not added.special}
        self.eos_token_id = self._read.eos_token
        self.tokens = [self._read.decode_bytes([token]) for token in range(size)]
        self.special_token_ids = sorted(set(filter(self._read.is_special_token, range(size))) - text)

    def __call__(self, text: bytes) -> Any:
        return self._read.tokenize_bytes(text)
