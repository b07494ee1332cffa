"""Reads how a turn presents a value: as new, as a correction, or as the one that was wrong."""

import re

_REACH = 60
_WRONG_BEFORE = re.compile(
    r"(?:\bnot|(?:is|was)n['’]t|instead of|rather than|不是|而非)(?: order| number|订单)?[\s#:：]*$"
)
_WRONG_AFTER = re.compile(
    r" (?:is|was) (?:wrong|incorrect|a typo|a mistake|my old)"
    r"|是?(?:错的|不对|[写说打输发记]错|不用了)"
)
_CHANGED_FROM = re.compile(r"\b(?:change|update|correct)d? .{0,40}from #?$")
_CHANGED_TO = re.compile(r" ?(?:改|换|更正|更新|变更)[成为到]")
_ADMITS_MISTAKE = re.compile(
    r"\bi meant?\b|\bcorrect(?:ion|ed)?\b|\btypo|\bmis(?:typed|spoke|read)"
    r"|\bwrong (?:one|number|order|code)|my (?:mistake|bad)|should (?:be|have been)"
    r"|[说写打输发记弄搞看报]错|更正|正确的|应该是"
)
_HESITATES = re.compile(
    r"\b(?:sorry|actually|oops|wait|instead|make (?:it|that)|chang(?:e|ed)|updated?|is now)\b"
    r"|\bnew (?:number|phone|mobile|e-?mail|post|zip)"
    r"|^no\b|不对|不是|抱歉|对不起|不好意思|其实|等等|错了|[改换][成为到了用]"
    r"|新的?(?:手机|电话|号码|邮箱)"
)
_STATES = re.compile(
    r"(?:\b(?:is|was|be|been|meant?(?: [a-z]+)?|to|use|actually|sorry|correction|now"
    r"|make (?:it|that)|its)|['’]s|[是为成到用]|错了|不对|更正)[\s,，:：#*]*$"
)
_ADDS = re.compile(r"\b(?:also|another|other|second|too|as well|both)\b|另|还有|第二|也|再加")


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
