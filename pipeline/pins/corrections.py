"""Reads how a turn presents a value: as new, as a correction, or as the one that was wrong."""

import re

from pipeline.text import cues
from pipeline.text.cues import any_of, english

_REACH = 60
_WRONG_BEFORE = re.compile(
    rf"(?:{any_of(cues.CONTRAST | {'not', '不是', '而非'}, whole_words=False)}|(?:is|was)n['’]t)"
    r"(?: order| number|订单)?[\s#:：]*$"
)
_WRONG_AFTER = re.compile(
    r" (?:is|was) (?:wrong|incorrect|a typo|a mistake|my old)"
    r"|是?(?:错的|不对|[写说打输发记]错|不用了)"
)
_CHANGED_FROM = re.compile(r"\b(?:change|update|correct)d? .{0,40}from #?$")
_CHANGED_TO = re.compile(rf" ?(?:{any_of(cues.CHANGE_TO)}|(?:更正|更新|变更)[成为到])")
_ADMITS_MISTAKE = re.compile(
    any_of(cues.MISTAKE | cues.MISCOPYING | cues.CLARIFICATION | cues.RIGHT_VERSION)
)
_HESITATION_CUES = (
    cues.APOLOGY
    | cues.SECOND_THOUGHT
    | cues.DENIAL
    | cues.REPLACEMENT
    | cues.SUBSTITUTION
    | cues.CHANGE_TO
)
_HESITATES = re.compile(
    rf"{any_of(_HESITATION_CUES)}|^no\b|\b(?:change|update)d?\b|错了|[改换][了用]"
    r"|\bnew (?:number|phone|mobile|e-?mail|post|zip)|新的?(?:手机|电话|号码|邮箱)"
)
# A value may follow one of these with no verb between: "oops, QX-70419".
_LEADING_CUES = english(cues.APOLOGY | cues.MISTAKE | cues.REPLACEMENT)
_LEADING_CUES |= {"actually", "不对", "更正"}
_STATES = re.compile(
    rf"(?:{any_of(_LEADING_CUES)}|\b(?:is|was|be|been|meant?(?: [a-z]+)?|to|use|now|its)"
    r"|['’]s|[是为成到用]|错了)[\s,，:：#*]*$"
)
_ADDS = re.compile(
    any_of(cues.ADDITION | {"other", "second", "as well", "另", "还有", "第二", "再加"})
)


def is_withdrawn(text: str, start: int, end: int) -> bool:
    """Whether the value is named only as wrong or out of date: "not QX-70418"."""
    before = text[max(0, start - _REACH) : start].lower()
    after = text[end : end + 20].lower()
    return bool(
        _WRONG_BEFORE.search(before)
        or _WRONG_AFTER.match(after)
        or _CHANGED_TO.match(after)
        or (after.startswith(" to ") and _CHANGED_FROM.search(before))
    )


def is_replacement(text: str, start: int, end: int, role: str) -> bool:
    """Whether the value is given in place of an earlier one: "sorry, it's QX-70419"."""
    before = text[max(0, start - 2 * _REACH) : start].lower()
    around = before + " " + text[end : end + 20].lower()
    # Assistants apologise for all sorts of things, so only an admitted mistake counts for them.
    if not (_ADMITS_MISTAKE.search(before) or (role == "user" and _HESITATES.search(around))):
        return False
    return _STATES.search(before[-20:]) is not None and not _ADDS.search(around[-_REACH - 20 :])
