"""The deletions that need no model: hesitation sounds, broken-off words and plain stutters."""

import re

from pipeline.speech.tokens import Token, word_set

_HESITATION = re.compile(r"u+h+m*|u+m+|e+rm+|er|a+h+|hm+|mm+|emm+|呃|嗯")
_ONLY_A_SOUND = re.compile(r"u+h+m*|u+m{2,}|erm+")
# Words elsewhere (金额, 好啊), and fillers only as a clause of their own.
_WHEN_SET_OFF = frozenset("啊额額唔诶欸")
# "Uh huh" is a yes, 嗯哼 and 嗯呢 too, and 呃逆 is hiccups.
_COMPOUNDS = frozenset(
    {("uh", "huh"), ("uh", "oh"), ("um", "hum"), ("um", "hmm"), ("mm", "hmm"), ("mm", "hm")}
    | {("mm", "mm"), ("ah", "ha"), ("嗯", "哼"), ("嗯", "呢"), ("嗯", "呐"), ("呃", "逆")}
)
_TITLES = word_set("mr mrs ms miss dr")
_NEVER_DOUBLED = word_set("i i'm i'd i've i'll we we're the a an my and but it's 我")
_REFUSALS = word_set("不是 不要 不用 没有")
_STAMMER = re.compile(r"(?:([b-df-hj-np-tv-z]h?|i)-)+(?=\1)", re.IGNORECASE)
_STAMMERED_WORDS = word_set(
    """i i'm i'd we what when where why who which want was the this that they there but can could
    my need please should do did have just sorry thanks"""
)


def is_hesitation(key: str) -> bool:
    return _HESITATION.fullmatch(key) is not None


def mark_fillers(tokens: list[Token], *, language_is_sure: bool) -> None:
    for index, token in enumerate(tokens):
        if token.locked or not (token.key in _WHEN_SET_OFF or _HESITATION.fullmatch(token.key)):
            continue
        before = tokens[index - 1] if index else None
        after = tokens[index + 1] if index + 1 < len(tokens) else None
        if not language_is_sure and not (
            token.is_han or token.ends_clause or _ONLY_A_SOUND.fullmatch(token.key)
        ):
            continue
        if _is_filler(before, token, after) and not _parts_a_refusal(tokens, index):
            token.deleted = token.is_filler = True
            if before:
                before.hesitates = True


def _is_filler(before: Token | None, token: Token, after: Token | None) -> bool:
    if after and not token.ends_clause and (token.key, after.key) in _COMPOUNDS:
        return False
    if before and not before.ends_clause and (before.key, token.key) in _COMPOUNDS:
        return False
    if before and _is_name(before, token, after):
        return False
    opens_clause = before is None or before.ends_clause or before.is_filler
    if token.key in _WHEN_SET_OFF:
        return opens_clause and (bool(token.gap) or after is None) and "？" not in token.gap
    if token.key == "mm":
        return opens_clause and token.ends_clause and not (before and before.locked)
    if token.key == "ah":
        return not (before and before.locked and not before.ends_clause)  # A 5 Ah battery.
    if token.key == "嗯":
        # As a sentence of its own it is an answer, whatever follows.
        return not (token.ends_sentence and (before is None or before.ends_sentence))
    return True


def _is_name(before: Token, token: Token, after: Token | None) -> bool:
    """As in "Mr. Er" and "this is Um Ji-won"."""
    if not token.text.istitle():
        return False
    if before.key in _TITLES:
        return True
    if after is None or before.ends_clause or token.ends_clause or token.key == "uh":
        return False
    return after.text[0].isupper() and after.key.partition("'")[0] != "i"


def _parts_a_refusal(tokens: list[Token], index: int) -> bool:
    """Without its filler, 不是呃我要退货 would say that someone else wants the return."""
    lead = "".join(token.key + token.gap for token in tokens[max(0, index - 2) : index])
    following = tokens[index + 1].key if index + 1 < len(tokens) else ""
    return lead in _REFUSALS and following == "我" and not tokens[index].gap


def mark_stutters(tokens: list[Token]) -> None:
    """Deletes "the the" and "wan- want", and trims "w-what"."""
    for token in tokens:
        if "-" in token.key and not token.locked and (stammer := _STAMMER.match(token.text)):
            word = token.key[stammer.end() :]
            if word in _STAMMERED_WORDS:
                token.text, token.key = token.text[stammer.end() :], word
    after: Token | None = None
    for token in reversed(tokens):
        if after and after.key.startswith(token.key) and not (token.deleted or token.locked):
            token.deleted = not token.ends_sentence and _is_stutter(token, after)
        if not token.deleted:
            after = token


def _is_stutter(token: Token, after: Token) -> bool:
    """`after` is the same word, or begins with it."""
    if token.key == after.key:
        # "是我，我要退货" and "plan A, a cheap one" are two clauses.
        return token.key in _NEVER_DOUBLED and not (token.ends_clause and token.text in ("我", "A"))
    return token.gap in ("- ", "-- ", "— ") and not token.is_han and token.key != "no"
