"""Chooses which of the tagger's suspects to delete.

The tagger only proposes. A span goes whole or not at all, and only if it has the shape of a
filler, a restart or a correction, so a wrong score cannot take out an arbitrary word.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

from pipeline.speech.tokens import Phrases, Token

_SUSPECT = 0.2
_LIKELY = 0.5
_LONGEST_SPAN = 24
_TRIES = 12
# How much longer than the abandoned words their second attempt may be.
_SLACK = 3

_REPEAT = 0.6
_SET_OFF_FILLER = 0.6
_CORRECTION = 0.7
_RESTART = 0.8
_REWORDING = 0.9
_INLINE_FILLER = 0.95
_NEVER = 2.0

_SOMETIMES_FILLERS = (
    *"那个 这个 那個 這個 就是 就是说 就是說 然后 然後 那什么 那啥 怎么说呢".split(),
    *"啊 诶 哎 唉 哦 噢 额 呸".split(),
    *("like", "you know", "i mean"),
)
_FILLERS = Phrases(_SOMETIMES_FILLERS)
# These announce a correction wherever they stand.
_PLAIN_CUES = Phrases(
    """i meant, or rather, no wait, wait no, no sorry, sorry no, sorry i mean, no i mean,
    wait i mean, oops i mean, no actually, actually no, no make that, scratch that, strike that,
    or no, no no, oh no, no rather, 不对, 哦不, 啊不, 说错了, 我是说""".split(",")
)
# Any run of these may, if what follows mirrors what went before.
_CUES = Phrases(
    """no, nope, sorry, i'm sorry, wait, oops, whoops, oh, or, rather, actually, instead, well, huh,
    yeah, i mean, i meant, i meant to say, make that, scratch that, strike that, change that to,
    excuse me, pardon me, my bad, hold on, better yet, never mind, nevermind, correction, tell me,
    that should be, i want to know, 不对, 不是, 不, 哦, 啊, 说错了, 我是说, 应该是, 是""".split(",")
)
_WEAK_ALONE = frozenset({"or", "oh", "well", "yeah", "instead", "tell", "me", "是", "哦", "啊"})
_NEGATIONS = frozenset(
    [*"不没沒别別无無非未勿否莫甭唔", *"no not never cannot nor without".split()]
)
_KINDS = {
    word: kind
    for kind, words in enumerate(
        [
            "what what's when where who who's whom whose which why how",
            "monday tuesday wednesday thursday friday saturday sunday today tomorrow tonight",
            "january february march april june july august september october november december",
            "north south east west",
            "red blue green black white yellow grey gray pink purple brown silver gold",
            "small medium large",
        ]
    )
    for word in words.split()
}
_INTENSIFIERS = frozenset("really so super totally very completely just way".split())
# Chinese words that a restart may drop without changing what is asked for.
_LIGHT = frozenset("就是也都还又的了有在对很比那这个们啊呀呢吧嘛把给跟和说去会它")
# The English words that people stutter on. A doubled word of another kind is usually meant.
_STUTTERED = frozenset(
    """i i'm i'd i've i'll you you're he she it it's we we're they they're my your his her our their
    the a an this that that's these those there's and but or if because to of for from with at in on
    is was are were can could would will should do did does have has what what's when where who which
    why how just please want need""".split()
)
_PREPOSITIONS = frozenset("in on at to from for by with of during".split())


def mark_repairs(tokens: list[Token], scores: Sequence[float]) -> None:
    """`scores` has one probability for each of `tokens`."""
    # From the right, so that each span is compared with what will really follow it.
    for start, end in reversed(list(_suspect_runs(scores))):
        _mark_best(tokens, scores, start, end)


def _suspect_runs(scores: Sequence[float]) -> Iterator[tuple[int, int]]:
    start = 0
    for suspect, run in groupby(score > _SUSPECT for score in scores):
        end = start + len(list(run))
        if suspect:
            for piece in range(start, end, _LONGEST_SPAN):
                yield piece, min(end, piece + _LONGEST_SPAN)
        start = end


def _mark_best(tokens: list[Token], scores: Sequence[float], low: int, high: int) -> None:
    gains = [0.0, *accumulate(score - _LIKELY for score in scores[low:high])]
    spans = [
        (gain, low + start, low + end)
        for end in range(len(gains))
        for start in range(end)
        if (gain := gains[end] - gains[start]) > 0
    ]
    for gain, start, end in sorted(spans, reverse=True)[:_TRIES]:
        span = tokens[start:end]
        needed = _score_needed(tokens[start - 1] if start else None, span, _sentence(tokens, end))
        if _LIKELY + gain / len(span) >= needed:
            only_fillers = not _without(_FILLERS, [token.key for token in span])
            for token in span:
                token.deleted, token.is_filler = True, only_fillers
            _mark_best(tokens, scores, end, high)
            _mark_best(tokens, scores, low, start)
            return


def _sentence(tokens: list[Token], start: int) -> list[Token]:
    rest = []
    for token in tokens[start : start + 2 * _LONGEST_SPAN]:
        if not token.deleted:
            rest.append(token)
            if token.ends_sentence:
                break
    return rest


def _score_needed(before: Token | None, span: list[Token], rest: list[Token]) -> float:
    """The mean score at which the span goes: the more could be lost, the higher."""
    if not rest or any(token.locked or token.ends_sentence for token in span):
        return _NEVER
    keys, following = [token.key for token in span], [token.key for token in rest]
    words = _without(_FILLERS, keys)
    if not words:
        return _filler_score(before, span, rest[0])
    if _is_correction(keys, following):
        return _CORRECTION
    if not _may_be_abandoned(span, words):
        return _NEVER
    if _is_repeat(keys, following) or _is_repeat(words, following):
        return _REPEAT
    if any(token.ends_clause for token in span) and not span[-1].hesitates:
        return _NEVER
    return _restart_score(words, following, span[-1].hesitates or words[-1] != keys[-1])


def _filler_score(before: Token | None, span: list[Token], after: Token) -> float:
    opens_clause = before is None or before.ends_clause or before.hesitates
    if opens_clause and (span[-1].ends_clause or span[-1].hesitates):
        return _SET_OFF_FILLER
    if span[0].is_han:
        return _INLINE_FILLER
    # Without commas these are mostly real words, and "I mean Friday" corrects an earlier turn.
    return _INLINE_FILLER if span[-1].key == "like" and after.key in _INTENSIFIERS else _NEVER


def _without(phrases: Phrases, keys: list[str]) -> list[str]:
    kept, index = [], 0
    while index < len(keys):
        length = phrases.length_at(keys, index)
        if not length:
            kept.append(keys[index])
        index += length or 1
    return kept


def _is_essential(key: str) -> bool:
    return key in _NEGATIONS or key in ("一", "one") or key.endswith("n't")


def _may_be_abandoned(span: list[Token], words: list[str]) -> bool:
    """False for what is doubled on purpose: "no no", "extra extra large", "New York, New York"."""
    if _NEGATIONS.issuperset(words):
        return False
    if span[0].is_han or _STUTTERED.issuperset(words):
        return True
    return len(set(words)) > 1 and not all(token.text.istitle() for token in span)


def _is_repeat(words: list[str], following: list[str]) -> bool:
    """Whether the words are only beginnings of what follows: "I I want" before "I want it"."""
    reachable = {0}
    for word in words:
        reachable = {at + 1 for at in (*reachable, 0) if following[at : at + 1] == [word]}
        if not reachable:
            return False
    return True


def _restart_score(words: list[str], following: list[str], hesitates: bool) -> float:
    """For words that are said again at once, but not exactly."""
    retry = following[: len(words) + _SLACK]
    lost = [word for word in words if word not in retry]
    if any(map(_is_essential, lost)) or len(lost) == len(words):
        return _NEVER
    if not words[0].isascii():
        if _LIGHT.issuperset(lost):
            return _RESTART if words[0] == retry[0] else _REWORDING
        return _REWORDING if hesitates and words[0] == retry[0] and len(lost) <= 2 else _NEVER
    *lead, last = words
    if not lead or lead != retry[: len(lead)] or len(retry) <= len(lead):
        return _NEVER
    broken_off = retry[len(lead)].startswith(last)
    return _RESTART if broken_off or (hesitates and last in _STUTTERED) else _NEVER


def _is_correction(keys: list[str], following: list[str]) -> bool:
    """Whether the keys are a slip and then a cue such as "no wait", with the fix following."""
    split = next((i for i in range(len(keys)) if not _without(_CUES, keys[i:])), 0)
    slip, cue = keys[:split], keys[split:]
    if not slip or _WEAK_ALONE.issuperset(cue):
        return False
    retry = following[: len(slip) + _SLACK]
    if any(_is_essential(key) and key not in retry for key in slip):
        return False
    if _mirrors(slip, following):
        return True
    return any(_PLAIN_CUES.length_at(cue, index) for index in range(len(cue))) and len(slip) <= 3


def _mirrors(slip: list[str], fix: list[str]) -> bool:
    if slip[0] == fix[0]:
        return True
    first, second = (
        _KINDS.get(keys[1] if keys[0] in _PREPOSITIONS and len(keys) > 1 else keys[0])
        for keys in (slip, fix)
    )
    return first is not None and first == second
