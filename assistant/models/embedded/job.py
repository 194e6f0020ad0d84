"""One request while it is decoded: its samples, their grammar, and when they stop."""

from collections import defaultdict
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import dataclass
from random import Random
from typing import Any, NamedTuple

from assistant.errors import BadRequest
from assistant.models.embedded.lookup import MOST_WITHOUT_GRAMMAR, speculate_tokens
from assistant.models.embedded.sampling import Draw, Pick
from assistant.models.embedded.template import Tokens
from assistant.models.embedded.vocabulary import Vocabulary
from assistant.models.protocol import Completion, ContextOverflow, ModelResponse, Request


class Branch(NamedTuple):
    """A branch that goes on: which of the last step's branches it extends, and by what."""

    parent: int
    token: int


@dataclass(frozen=True)
class _Candidate:
    """The samples that have chosen the same tokens so far. They share one row of the batch."""

    samples: list[int]
    matcher: Any
    tokens: Tokens = ()
    text: bytes = b""
    logprobs: tuple[float, ...] = ()


class DecodingJob:
    def __init__(self, request: Request, future: Future[ModelResponse], vocabulary: Vocabulary, context: int) -> None:
        self.request = request
        self.future = future
        self.prompt = vocabulary.template.prompt(request)
        self.cached_tokens = 0
        if len(self.prompt) >= context:
            raise ContextOverflow(
                f"The prompt has {len(self.prompt):,} tokens, and the model reads at most {context:,}. "
                "Shorten the question or the conversation, or use a model with a longer context."
            )
        self._vocabulary = vocabulary
        self._max_tokens = min(request.max_tokens, context - len(self.prompt))
        self._stops = [stop.encode() for stop in request.stop]
        # Each sample has its own stream of random numbers, so the rest of the batch cannot change what it draws.
        self._randoms = [Random(f"{request.seed}/{sample}") for sample in range(request.n)]
        matcher = vocabulary.matcher(request.grammar) if request.grammar else None
        self._candidates = [_Candidate(list(range(request.n)), matcher)]
        self._completions: dict[int, Completion] = {}
        self._output_tokens = 0

    @property
    def is_done(self) -> bool:
        """Answered, failed or cancelled."""
        return self.future.done()

    @property
    def open_samples(self) -> int:
        return 0 if self.is_done else self.request.n - len(self._completions)

    def draws(self) -> list[Draw]:
        """How each branch's next tokens are to be chosen. Call it once for each `advance`."""
        return [
            Draw(
                candidate.matcher.compute_bitmask() if candidate.matcher else None,
                self.request.temperature,
                [self._randoms[sample].random() for sample in candidate.samples],
            )
            for candidate in self._candidates
        ]

    def advance(self, picks: list[list[Pick]]) -> list[Branch]:
        """Take the token that each sample of each branch picked."""
        branches, candidates = [], []
        for parent, (candidate, its_picks) in enumerate(zip(self._candidates, picks, strict=True)):
            choices = defaultdict(list)
            for sample, pick in zip(candidate.samples, its_picks, strict=True):
                choices[pick].append(sample)
            if candidate.matcher and candidate.matcher.is_error():
                fail(self.future, BadRequest(f"The grammar is too complex: {candidate.matcher.get_error()[:300]}"))
                return []
            for (token, logprob), samples in choices.items():
                matcher = candidate.matcher.deep_copy() if candidate.matcher and len(choices) > 1 else candidate.matcher
                text = candidate.text + (b"" if token in self._vocabulary.ends else self._vocabulary.spell(token))
                child = _Candidate(samples, matcher, (*candidate.tokens, token), text, (*candidate.logprobs, logprob))
                if not self._ends(child, token):
                    if matcher:
                        matcher.consume_token(token)
                    branches.append(Branch(parent, token))
                    candidates.append(child)
        self._candidates = candidates
        if not candidates:
            completions = tuple(self._completions[sample] for sample in range(self.request.n))
            with suppress(InvalidStateError):  # cancelled meanwhile
                self.future.set_result(
                    ModelResponse(completions, len(self.prompt), self.cached_tokens, self._output_tokens)
                )
        return branches

    def speculate(self, most: int) -> list[int]:
        """Tokens that may well come next. There are none once the samples have parted."""
        if most < 1 or len(self._candidates) != 1:
            return []
        (candidate,) = self._candidates
        most = most if candidate.matcher else min(most, MOST_WITHOUT_GRAMMAR)
        seen = self._vocabulary.phrases + self.prompt.prefix + self.prompt.rest + candidate.tokens
        return speculate_tokens(seen, min(most, self._max_tokens - len(candidate.tokens) - 1), candidate.matcher)

    def _ends(self, candidate: _Candidate, token: int) -> bool:
        stop = min((candidate.text.index(stop) for stop in self._stops if stop in candidate.text), default=None)
        finished = stop is not None or token in self._vocabulary.ends
        if not finished and len(candidate.logprobs) < self._max_tokens:
            return False
        logprobs = candidate.logprobs if self.request.logprobs else ()
        completion = Completion(candidate.text[:stop].decode(errors="replace"), logprobs, finished)
        self._completions.update(dict.fromkeys(candidate.samples, completion))
        self._output_tokens += len(candidate.logprobs) * len(candidate.samples)
        return True


def fail(future: Future[ModelResponse], error: Exception) -> None:
    with suppress(InvalidStateError):  # answered or cancelled meanwhile
        future.set_exception(error)
