"""Keeps text from being read as a chat template's own markup.

A template pastes each message between markers such as `<|im_end|>`, and a tokenizer knows a marker wherever it stands.
So a marker inside a message is quoted, by a dot after its first character: `<·|im_end|>`. Unlike a zero-width
character, the dot outlasts normalisation. Every back end quotes what it sends, and restores what the model copies.
"""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, pairwise

from assistant.models.protocol import Message, ModelResponse, Request

_DOT = "·"
_LONGEST = 160  # of the markers below
TOOL_CALL_TAGS = ("<tool_call>", "</tool_call>")
THINKING_TAGS = ("<think>", "</think>")
_RESULT_START, _RESULT_END = "<tool_response>", "</tool_response>"
# What a harness writes itself, by role. It quotes whatever else it puts into such messages.
_OWN_TAGS = {"system": (*TOOL_CALL_TAGS, _RESULT_START, _RESULT_END), "assistant": TOOL_CALL_TAGS}

# Tags are named, since most are a prompt's or a value's own: `<b>`, `<first_name>`.
_TAG_NAMES = r"""
    bos | eos | pad | unk | mask | sep | cls | sop | eop | eo[adhmt] | bot | role | think | 用户 | (?-i: s | AI )
    | (?: start | end | begin | beginning ) _of_ \w+ | (?: im | turn | role | message ) _ (?: start | end )
    | (?: tool | function ) _ (?: calls? | responses? | results? | outputs? ) | arg_ (?: key | value )
    | (?: seed: | minimax: | longcat_ ) \w+ | (?: unused | reserved_ | special_ | extra_id_ ) \d+ | \w+ _soft_token
    | (?: fim | jupyter ) _ \w+ | issue_ (?: start | comment | closed ) | commit_ (?: before | msg | after )
    | repo_?name | filename | file_sep | gh_stars | empty_output
"""
# A server does not say which tokenizer it has, so these are quoted for every model. They are matched in folded text.
_FAMILIES = rf"""
      <\| [^<>\n]{{0,64}} \|>                            # ChatML, Llama 3, Granite, Phi, DeepSeek, gpt-oss
    | <\| [^\s<>]{{1,64}} > | < [^\s<>|]{{1,64}} \|>     # Gemma 4
    | </? (?i: {_TAG_NAMES} ) >                          # Gemma, Qwen, SmolLM, Nemotron, GLM
    | <</?SYS>>                                          # Llama 2
    | \[/? (?: INST | SYSTEM_PROMPT | AVAILABLE_TOOLS | TOOL_[A-Z]+ | CALL_ID | ARGS | THINK | MODEL_SETTINGS
        | IMG(?:_[A-Z]+)? | [BE]OS | [gs]?MASK ) \]      # Mistral, GLM
    | \[\| \w{{1,64}} \|\]                               # EXAONE
    | \]~!?b[\[\]] | \[e~\[                              # MiniMax
    | ◁/?think▷                                          # Kimi
    # SmolLM3's template deletes these switches, which would join the halves of a marker around one.
    | < [^\s<>]{{0,128}} / (?: (?:no_)?think | system_override )
"""


class Markers:
    def __init__(self, tokens: Iterable[str] = ()) -> None:
        """`tokens` are the markers of one tokenizer, where it is known."""
        folded = sorted({"".join(map(_folded, token)) for token in tokens if not _is_common(token)})
        own = "".join(f"| (?i:{re.escape(token)})" for token in folded if len(token) > 1)
        self._pattern = re.compile(_FAMILIES + own, re.VERBOSE)

    def quote_text(self, text: str, keep: Collection[str] = ()) -> str:
        """Text with no marker, or quoted already, comes back as it is."""
        cuts = [start + 1 for start, end in self._find(text) if text[start:end] not in keep]
        return _DOT.join(text[start:end] for start, end in pairwise([0, *cuts, len(text)]))

    def quote(self, request: Request) -> Request:
        """The prefill stays, since it is the harness's alone."""
        return replace(request, messages=tuple(map(self._quote_message, request.messages)))

    def restore(self, reply: ModelResponse) -> ModelResponse:
        """A model that copies a quoted marker, as into a literal, means the marker."""
        completions = (replace(completion, text=self._unquote(completion.text)) for completion in reply.completions)
        return replace(reply, completions=tuple(completions))

    def _unquote(self, text: str) -> str:
        def unquoted(found: re.Match[str]) -> str:
            joined = found[1] + text[found.end() : found.end() + _LONGEST]
            return found[1] if any(start == 0 for start, _ in self._find(joined)) else found[0]

        return re.sub(f"(.){_DOT}", unquoted, text)

    def _quote_message(self, message: Message) -> Message:
        if message.role == "user" and is_tool_result(message.content):
            result = self.quote_text(message.content[len(_RESULT_START) : -len(_RESULT_END)])
            return replace(message, content=_RESULT_START + result + _RESULT_END)
        return replace(message, content=self.quote_text(message.content, _OWN_TAGS.get(message.role, ())))

    def _find(self, text: str) -> Iterator[tuple[int, int]]:
        """The span of each marker that is not quoted, even one inside another."""
        folds = {character: _folded(character) for character in set(text)}
        folded = text.translate(str.maketrans(folds))
        ends: list[int] = []
        position = 0
        while found := self._pattern.search(folded, position):
            position = found.start() + 1
            if folded[position] != _DOT:
                ends = ends or list(accumulate(len(folds[character]) for character in text))
                yield bisect_right(ends, found.start()), bisect_right(ends, found.end() - 1) + 1


def is_tool_result(text: str) -> bool:
    return text.startswith(_RESULT_START) and text.endswith(_RESULT_END)


def _is_common(token: str) -> bool:
    """Llama 3 has 250 such tokens, and trying each in turn would slow every search."""
    return bool(re.fullmatch(r"<\|\w{1,64}\|>|<(unused|SPECIAL_)\d+>", token))


def _folded(character: str) -> str:
    """What a tokenizer's normaliser may make of it: no width, no accent, and nothing of what is invisible."""
    parts = unicodedata.normalize("NFKD", character)
    return "".join(part for part in parts if part in "\t\n\r" or not _is_dropped(part))


def _is_dropped(character: str) -> bool:
    return unicodedata.category(character) in ("Cc", "Cf", "Co", "Mn") or character == "\ufffd"


MARKERS = Markers()
