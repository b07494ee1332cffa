"""Finds the few words that say what a value is."""

import re
from typing import NamedTuple

# Words that name a value, by the family within which one value can correct another.
_FAMILIES = {
    "email": r"e-?mails?|邮箱|电子邮件",
    "phone": r"(?:tele|cell ?)?phones?|mobile|cell|tel|fax|contact|call|whatsapp"
    r"|电话|手机|座机|热线|联系方式|拨打|致电",
    "postcode": r"post(?:al)? ?codes?|zip(?: ?code)?|邮编|邮政编码",
    "tracking": r"tracking|waybill|parcel|shipment|运单|快递|物流|包裹",
    "order": r"orders?|订单",
    "booking": r"bookings?|reservations?|confirmation|references?|ref|pnr"
    r"|预订|预定|预约|参考|确认号",
    "account": r"accounts?|user(?:name)?|member(?:ship)?|customer|账号|帐号|账户|用户名?|会员",
    "card": r"card|ending(?: in| with)?|银行卡|信用卡|卡号|尾号",
    "invoice": r"invoices?|receipt|发票|税号",
    "case": r"tickets?|case|claim|policy|工单|保单",
    "coupon": r"coupon|voucher|promo|优惠[券码]|兑换码",
    "transport": r"flights?|train|plate|航班|车次|列车|火车|车牌",
    "product": r"items?|sku|serial|model|型号|货号|序列号",
    "document": r"passport|licen[cs]e|身份证|护照",
    "room": r"room|seat|extension|座位|房间|房号|分机",
}
_GENERIC = r"numbers?|no\.|codes?|ids?|pin|otp|[编单]号|号码|[\u4e00-\u9fff][码号]"
_NAME = re.compile(
    "(?<![a-z])(?:"
    + "|".join(f"(?P<{family}>{words})" for family, words in _FAMILIES.items())
    + f"|{_GENERIC})(?![a-z])"
)
_CLAUSE_END = re.compile(r"[,;!?{，。；！？、\n]|(?<!no)\. ")
_LINK = re.compile(  # Matched against the reversed text: what joins a name to its value.
    r"(?:[\s:：=#*\"'“‘`(（\[-]|[是为]|[该]应|就|[成到][改换]|改"
    r"|(?:si|saw|era|s['’]|eb|lliw|dluohs|dluow|yllautca|won|sa|ot|degnahc)(?![a-z]))*"
)
_WORD = re.compile(r"[a-z][a-z'’_-]*|[\u4e00-\u9fff]+")
_CHINESE_LEAD = re.compile(r".*(?:[我您你它他她们这那个]的?|[是在把和请了下问查有给]|^的)")
_NOT_A_NAME = frozenset(
    """a about an and any are as at be by can check for from get have her here his i i'm in is it
    it's its i've issued me meant my need of on or our please provide s sent so tell that the their
    them there this to us use was we've what what's with yes you your""".split()  # noqa: SIM905
)
_SENTENCE = re.compile(r"[^.!?。！？\n]+[?？]?")
_REQUEST = re.compile(r"[?？请]|please|need|give|tell|provide|enter|what|麻烦|提供|告诉|多少|一下")
_CALLING = ("call", "contact", "拨打", "致电")
_REACH = 48
_MOST_WORDS = 3
_MOST_CHARACTERS = 12


class Label(NamedTuple):
    words: str
    family: str  # Empty for a word as general as "number".
    adjacent: bool  # Only a link such as "is" or a colon parts it from the value.


def label_before(text: str, start: int, floor: int = 0) -> Label | None:
    """What the clause that leads up to `start` calls the value there."""
    before = text[max(floor, start - _REACH) : start].lower()
    link = _LINK.match(before[::-1])
    clause = _CLAUSE_END.split(before[: len(before) - len(link[0] if link else "")])[-1]
    return _last_label(clause)


def label_asked(question: str) -> Label | None:
    """What the previous turn asked for, if it asked for one kind of value."""
    question = question[-4 * _REACH :].lower()
    for sentence in reversed(_SENTENCE.findall(question)[-3:]):
        if _REQUEST.search(sentence) and (label := _last_label(sentence)):
            families = {name.lastgroup for name in _NAME.finditer(sentence)} - {None, "email"}
            if len(families) > 1 and re.search(r" (?:or|and) |[或和及、]", sentence):
                return Label("", "", adjacent=False)
            return label
    return None


def _last_label(clause: str) -> Label | None:
    names = list(_NAME.finditer(clause))
    if not names:
        return None
    last = names[-1]
    # In "order number" and "the number of my order", the particular word decides.
    family = next((name.lastgroup for name in reversed(names[-2:]) if name.lastgroup), "")
    end = last.end() + clause.startswith(("号", "码"), last.end())
    end += clause.startswith("码", end)
    words = "phone" if last[0] in _CALLING else _phrase(clause[:end]) or last[0]
    return Label(words, family, adjacent=end == len(clause))


def _phrase(text: str) -> str:
    """The noun phrase that ends the text, which keeps "wife's phone" apart from "work phone"."""
    words = _WORD.findall(text)[-_MOST_WORDS:]
    if words and not words[-1].isascii():
        return _CHINESE_LEAD.sub("", words[-1][-_MOST_CHARACTERS:], count=1)
    kept: list[str] = []
    for word in reversed(words):
        if (word in _NOT_A_NAME and (kept or word != "in")) or not word.isascii():
            break
        kept.append(word)
    return " ".join(reversed(kept))
