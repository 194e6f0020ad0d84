"""From a request to tokens, through the model's chat template. Serving and training both go this way."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from operator import eq
from pathlib import Path

from jinja2 import TemplateError
from transformers import AutoTokenizer

from assistant.errors import BadRequest, SetupError
from assistant.models.markers import Markers
from assistant.models.protocol import Message, Request

Tokens = tuple[int, ...]

_MARK = "\0"


@dataclass(frozen=True)
class Prompt:
    prefix: Tokens
    """The system message, which many requests share."""
    rest: Tokens

    def __len__(self) -> int:
        return len(self.prefix) + len(self.rest)


class Template:
    def __init__(self, folder: Path) -> None:
        try:
            self.tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
        except (OSError, ValueError):
            raise SetupError(f"{folder} holds no tokenizer that can be read. Save it beside the weights.") from None
        if not self.tokenizer.chat_template:
            raise SetupError(f"The model in {folder} has no chat template. Use an instruction-tuned model.")
        # Some tokenizers also add tokens for plain text, such as `<b>` and runs of spaces.
        source, added = str(self.tokenizer.chat_template), self.tokenizer.added_tokens_decoder.values()
        self.markers = Markers(
            token.content for token in added if token.special or (token.content.strip() and token.content in source)
        )

    def prompt(self, request: Request) -> Prompt:
        request = self.markers.quote(request)
        tokens = self.encode(self._render(request.messages, request.thinking) + request.prefill)
        marked = tuple(
            message if message.role == "system" else replace(message, content=_MARK) for message in request.messages
        )
        opening = self.encode(self._render(marked, request.thinking).partition(_MARK)[0])
        # Tokens can merge across the boundary, so only those on which both encodings agree are shared.
        shared = sum(takewhile(bool, map(eq, opening, tokens[:-1])))
        return Prompt(tokens[:shared], tokens[shared:])

    @cached_property
    def end_of_turn(self) -> int:
        """The token that the template puts after a reply. It is not every model's end of text."""
        chat = [{"role": "user", "content": "?"}, {"role": "assistant", "content": _MARK}]
        closing = self.encode(self.tokenizer.apply_chat_template(chat, tokenize=False).rpartition(_MARK)[2].lstrip())
        return closing[0] if closing else int(self.tokenizer.eos_token_id)

    def _render(self, messages: tuple[Message, ...], thinking: bool) -> str:
        chat = [{"role": message.role, "content": message.content} for message in messages]
        try:
            return str(
                self.tokenizer.apply_chat_template(
                    chat, tokenize=False, add_generation_prompt=True, enable_thinking=thinking
                )
            )
        except TemplateError as error:
            raise BadRequest(f"The model's chat template refuses these messages: {error}") from None

    def encode(self, text: str) -> Tokens:
        # A lone surrogate, as from a mis-decoded terminal, has no UTF-8.
        text = text.encode(errors="replace").decode()
        return tuple(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))
