"""What the rest of the service knows of a language model."""

from dataclasses import dataclass
from typing import Protocol

from assistant.errors import BadRequest


@dataclass(frozen=True)
class Message:
    role: str
    content: str


@dataclass(frozen=True)
class Request:
    messages: tuple[Message, ...]
    prefill: str = ""
    """The reply begins with this. A completion holds only what follows it."""
    n: int = 1
    temperature: float = 0.0
    max_tokens: int = 256
    stop: tuple[str, ...] = ()
    """A completion ends before the first of these."""
    seed: int = 0
    grammar: str | None = None
    """GBNF for the text after the prefill. Ignored by a model whose `takes_grammar` is false."""
    logprobs: bool = False
    thinking: bool = False
    cache_salt: str | None = None
    """Set when the prompt holds a caller's data, so that no other caller can time a cache to learn of it."""
    shares_system: bool = False
    """The system message holds nobody's data, so a back end may cache that part for everybody, whatever the salt."""

    def __post_init__(self) -> None:
        if not self.messages or self.n < 1 or self.max_tokens < 1 or not self.temperature >= 0 or "" in self.stop:
            raise BadRequest(
                "A model request needs a message, n and max_tokens of at least 1, "
                "a temperature of at least 0, and no empty stop string."
            )


@dataclass(frozen=True)
class Completion:
    text: str
    logprobs: tuple[float, ...] = ()
    """Of each chosen token, before temperature, and except on vLLM before the grammar. Empty if there are none."""
    finished: bool = True
    """False when `max_tokens` or the end of the context cut it short."""


@dataclass(frozen=True)
class ModelResponse:
    completions: tuple[Completion, ...]
    prompt_tokens: int = 0
    cached_tokens: int = 0
    """Those of the prompt's tokens that were not computed again."""
    output_tokens: int = 0


class ContextOverflow(BadRequest):
    """The prompt is longer than the model can read."""


class Model(Protocol):
    """One checkpoint on one back end. Calls may overlap, and the back end batches them."""

    @property
    def identity(self) -> str:
        """Changes whenever replies could, so it can key a cache of them."""

    @property
    def takes_grammar(self) -> bool: ...

    async def complete(self, request: Request) -> ModelResponse:
        """Return `request.n` completions, or raise ContextOverflow or Unavailable. Cancelling stops the work.

        No message can open a turn: a back end quotes the request, and restores the reply, with `Markers`.
        """

    async def healthy(self) -> bool: ...

    async def close(self) -> None: ...


class ModelWrapper:
    """A Model in front of another, for a subclass to override `complete`."""

    def __init__(self, model: Model) -> None:
        self._model = model

    @property
    def identity(self) -> str:
        return self._model.identity

    @property
    def takes_grammar(self) -> bool:
        return self._model.takes_grammar

    async def complete(self, request: Request) -> ModelResponse:
        return await self._model.complete(request)

    async def healthy(self) -> bool:
        return await self._model.healthy()

    async def close(self) -> None:
        await self._model.close()
