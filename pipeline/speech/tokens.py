"""Splits speech into words and Chinese characters, and joins what is left of them."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# "[inaudible]" is absent on purpose: it tells the model that words are missing.
TAG = re.compile(
    r"<\|[^|<>]{1,32}\|>|</?(?:unk|sil|noise)>|[♪♫]"
    r"|[\[(（【] ?(?:blank_audio|silence|(?:background )?(?:music|noise)|applause|sighs"
    r"|laugh(?:s|ter|ing)|cough(?:s|ing)?|clears throat|vocalized-noise"
    r"|音乐|音樂|笑声?|掌声|咳嗽|噪音) ?[\])）】]",
    re.IGNORECASE,
)

_HAN = "\u3400-\u9fff〇"
_LETTER = rf"[^\W{_HAN}]"
_SEPARATOR = r"\s,.;:!?…，。；：！？、—–\-"
# Every other symbol is a token, so that deleting a neighbour never takes a "$" or a minus along.
_TOKEN = re.compile(
    rf"(?:([{_HAN}])|((?:(?<![\w.-])[-.](?=\d))?{_LETTER}+(?:[-'’.@/:+]{_LETTER}+)*['’]?)"
    rf"|([^{_SEPARATOR}]))([{_SEPARATOR}]*?(?=(?<![\w.-])[-.]\d|[^{_SEPARATOR}]|\Z))"
)
_FULL_STOP = re.compile(r"[!?。！？\n]|(?<!\.)\.(?!\.)")
# A comma after one of these only marked the hesitation that follows it.
_UNFINISHED = word_set(
    "a an the my your our their to of for with from at and but or because if i i'm i'd we it's is "
    "was are want need have like"
)


@dataclass(slots=True)
class Token:
    text: str
    key: str
    # The spaces and punctuation up to the next token.
    gap: str
    is_han: bool
    ends_clause: bool
    ends_sentence: bool
    locked: bool = False
    is_filler: bool = False
    deleted: bool = False
    # Whether a sound such as "um" comes next.
    hesitates: bool = False


def tokenize(text: str) -> list[Token]:
    """The tokens of a text. Only punctuation before the first is left out."""
    tokens = []
    for han, word, symbol, gap in _TOKEN.findall(text):
        written = han or word or symbol
        key = han or written.lower().replace("’", "'")
        ends_clause = bool(gap.strip(" "))
        ends_sentence = ends_clause and _FULL_STOP.search(gap) is not None
        tokens.append(Token(written, key, gap, bool(han), ends_clause, ends_sentence))
    return tokens


def join(tokens: Sequence[Token]) -> str:
    """The text without its deleted tokens, with one gap where each run of them was."""
    parts: list[str] = []
    kept: Token | None = None
    run: list[Token] = []
    for token in tokens:
        if token.deleted:
            run.append(token)
            continue
        if kept:
            parts.append(_bridge(kept, run, token) if run else kept.gap)
        parts.append(token.text)
        kept, run = token, []
    if kept:
        parts.append(_bridge(kept, run, None) if run else kept.gap)
    return "".join(parts).strip()


def _bridge(before: Token, run: list[Token], after: Token | None) -> str:
    if before.ends_sentence:
        return before.gap
    if stop := next((token for token in run if token.ends_sentence), None):
        return stop.gap
    if after is None:
        return ""
    if before.ends_clause:
        stray_comma = before.key in _UNFINISHED and before.gap == ", " and run[-1].ends_clause
        return " " if stray_comma else before.gap
    # "不是呃，我要" needs its comma. The one between a word and its repeat can go.
    fillers = takewhile(lambda token: token.is_filler, run)
    pause = next((token.gap for token in fillers if token.ends_clause), None)
    if pause and before.key not in _UNFINISHED:
        return pause
    if before.gap or before.is_han or after.is_han:
        return before.gap
    # "3呃5" must not become 35.
    return next((token.gap for token in run if token.gap), "".join(token.text for token in run))


class Phrases:
    """A set of phrases, matched on whole tokens in any letter case."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._by_first: dict[str, list[list[str]]] = {}
        keyed = ([token.key for token in tokenize(phrase)] for phrase in phrases)
        for keys in sorted(filter(None, keyed), key=len, reverse=True):
            self._by_first.setdefault(keys[0], []).append(keys)
        self.last_keys = {keys[-1] for group in self._by_first.values() for keys in group}

    def length_at(self, keys: list[str], start: int) -> int:
        """The length of the longest phrase that begins at `start`, or 0."""
        for phrase in self._by_first.get(keys[start], ()):
            if keys[start : start + len(phrase)] == phrase:
                return len(phrase)
        return 0

    def find(self, tokens: list[Token]) -> Iterator[list[Token]]:
        if self._by_first:
            keys = [token.key for token in tokens]
            for start in range(len(keys)):
                if length := self.length_at(keys, start):
                    yield tokens[start : start + length]
