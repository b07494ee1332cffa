"""The words that say what a value is, and those that may stand between them and it."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from pipeline.masking.masks import API_KEY, CARD, CODE, CVV, NATIONAL_ID, PASSWORD, PIN, PRIVATE_KEY

# Names something that is no secret, whatever its shape.
PUBLIC = "public"
# "The code", which is a one-time code only if it looks like one or was sent.
SOME_CODE = "code"

# A space also matches `_`, `-` or nothing, as in the keys of JSON.
_ENGLISH = {
    PUBLIC: "(?:gift|loyalty|member(?:ship)?|library|sim|rewards?|boarding|bus|day|season)"
    " (?:card|pass)"
    "|(?:zip|post(?:al)?|area|country|promo(?:tion(?:al)?)?|discount|coupon|voucher|error|status"
    "|product|sort|bar|airport|dress|source|qr) code"
    "|(?:order|booking|reservation|tracking|reference|ref|confirmation|invoice|ticket|serial|item"
    "|employee|member|student|staff|patient|policy"
    "|product|parcel|package|shipment|waybill|transaction|case|customer|flight|imei|sku|isbn"
    "|(?:tele)?phone|mobile|tel|fax|account|user(?: name)?|e mail|zip)(?: (?:id|code))?"
    "|(?:page|next|max|continuation|cursor|sync) token|last (?:4|four)|ending|ends",
    CVV: "cvv2?|cvc2?|cvn2?|csc|(?:card )?security (?:code|number)|card verification (?:code|value)"
    "|(?:digits|numbers?|code) on the back",
    CODE: "t?otp|(?:2fa|mfa)(?: (?:code|token))?|one time (?:pass )?(?:code|password|pin)"
    "|(?:verif(?:ication|y)|auth(?:entication|enticator|ori[sz]ation)?|sms|text|log in|sign in"
    "|access|recovery|backup|reset|activation|two factor|digit) code"
    "|authenticator(?: app)?|digits (?:from|in) (?:the|your|that) (?:sms|text)"
    "|digits (?:we|i) (?:just )?(?:sent|texted)",
    PIN: "m?pin(?: code)?|pass code",
    PASSWORD: "pass (?:word|phrase)|pasword|passw(?:ro|or|r)?d|pwd|(?<![0-9])pw|pass(?=[\"']?[:=])",
    PRIVATE_KEY: "private key|(?:seed|recovery) phrase|mnemonic",
    API_KEY: "(?:api|(?:secret )?access|secret|auth|licen[cs]e|signing|encryption|account) key"
    "|(?:api|client|app|webhook) secret|secret(?=[\"']? ?[:=])|token|bearer"
    "|key(?=[\"':= ]{1,4}(?:is )?[a-z0-9]{32})"
    "|authorization[\"':= ]{1,5}basic",
    NATIONAL_ID: "ssn|social (?:security|insurance)|(?:id|identity|pan|aadhaa?r) card"
    "|national (?:id(?:entity)?|insurance)(?: card)?|(?<=my )social|aadhaa?r|pan|i?tin|nino|nric"
    "|(?:government|resident|voter|tax(?:payer)?) id(?:entification)?|hkid|id(?=.number)"
    "|ni(?=.n(?:umber|o\\b))|sin|passport|driv(?:er['’]?s?|ing) licen[cs]e",
    CARD: "cards?|cc|visa|master card|amex|union pay|maestro"
    "|long number on (?:the|your|my) card|(?:number|digits) on the front",
    SOME_CODE: "code",
}
_CHINESE = {
    PUBLIC: "[会礼]员卡|礼品卡|购物卡|订单|[运快]?单号|快递|物流|编号|预[订定约]|参考|流水"
    "|序列号|电话|手机(?!验证)|[账帐]号|用户名|邮箱|邮编|尾号|[后末][4四]位",
    CVV: "安全码|(?:背面|卡背|后面)的?(?:后|那)?[3三]位",
    CODE: "验证码|驗證碼|校验码|动态(?:码|密码|口令)|短信[里中上]?的?码|一次性密码"
    "|(?:短信[里中上]?|收到)的(?:那?[四六46]位)?数字",
    PIN: "(?:支付|取款|交易|查询|银行卡)密码",
    PASSWORD: "密[码碼]|口令",
    PRIVATE_KEY: "私钥|助记词",
    API_KEY: "[密秘]钥|令牌",
    NATIONAL_ID: "身份[证證]件?|证件号|护照|社保卡?号|驾驶证|驾照|通行证",
    CARD: "卡号|卡號|(?:银行|信用|储蓄|借记|的|张)卡",
}
_KINDS = list(_ENGLISH)
_CAMEL_CASE = re.compile("[a-z][A-Z]")


def _spaced(words: str) -> str:
    return re.sub(r"(?<!my)(?<!=) (?!\?)", "[ _-]?", words)


_ANY = "|".join(f"({_spaced(words)})" for words in _ENGLISH.values())
_LABEL_AT_HUMP = re.compile(rf"(?:{_ANY})(?:num(?:ber)?|no|code|value)?(?![a-z])")
_ENGLISH_LABEL = re.compile(rf"(?<![a-z])(?=[a-z2]){_LABEL_AT_HUMP.pattern}")
_CHINESE_LABEL = re.compile("|".join(f"({words})" for words in _CHINESE.values()))
_CHINESE_KINDS = list(_CHINESE)

_MARKS = r"""[\s:=#*_,，、.。…>(（)）{"'“”‘’「」`\\-]"""
_FILLER = (
    "numbers?|num|no|id|dl|code|value|is|was|are|it|its|s|be|should|would|will|must|now|just|still"
    "|reads?|says|shows|i|think|maybe|probably|actually|u[hm]+|er|here|to|as|from|set|changed|reset"
    "|new|the|following|like|of"
)
_CHINESE_FILLER = (
    "号码|[号號码是为為就的啊呃嗯了吧]|应该|好像|可能|那个|[改换设](?:置)?[成为]?|如下|已经?|从|由"
)
_NEAR = re.compile(rf"(?:{_MARKS}|(?:{_FILLER})(?![a-z0-9])|{_CHINESE_FILLER}){{0,16}}")
# "... for my savings account is", "... that you sent me was"
_FAR = re.compile(
    r" (?:for|of|on|to|from|in|at|that|which|i|you|they|we|sent)\b"
    r"(?:(?! and | but )[^\n,;!?]){1,60}?(?<!\.)(?: is| was|:|=)(?![a-z/])"
    r"|我?(?:已经)?(?:收到|看到|找到|想起来|来)了[,，]就?是"
    r"|[^\n,，。；！？的]{1,12}?(?:[是为]|(?<![ -~]):)"
)
# "4821, no sorry, 4812", "from 4821 to 9034"
_INSTEAD = re.compile(
    rf"(?:{_MARKS}{{0,4}}(?:(?:no|not|sorry|wait|i meant?|or|to|actually|it'?s|it is|again"
    rf"|maybe|perhaps|was it"
    rf"|(?:and )?(?:the )?new one(?: is)?)(?![a-z])"
    rf"|不对|不是|错了|应该|是|或者|还是|可能|[改换][成为])){{1,5}}{_MARKS}{{0,4}}"
)
_IS_MY = re.compile(
    r"[\"'”]?,? (?:is|was|as|that['’]s) (?:my|your|the|our)(?: [a-z]+){0,2} \Z"
    r"|[\"'”」]?[ ,，]?(?:[这那]个?)?就?是(?:(?![不的])\w){0,5}的?(?:(?!不)\w){0,4}\Z"
)
_USED_AS = re.compile(
    r"(?:typed|entered|used|tried|用|输入?了?)(?: in)? ?[!-~]{4,32}()"
    r"(?: for (?:my|the) | ?(?:这个|作为|当)\w{0,2})\Z"
)
_IN_BRACKETS = re.compile(r" ?[(（]\w{0,4}\Z")
# The label only describes another thing: "password reset ticket", 验证码的手机.
_DESCRIBES = re.compile(r" (?:reset|manager|hint|request|problem|issue|ticket)|的|问题|错误")
_WAS_SET = re.compile(r"\b(?:(?:re)?set|changed?|updated?) (?:[a-z]+ ){1,2}\Z")
_LOOK_BACK = 40


class Label(NamedTuple):
    start: int
    end: int
    kind: str


def labels_in(text: str, folded: str) -> list[Label]:
    # A label may start at any word of stripeSecretKey.
    at_humps = (_LABEL_AT_HUMP.match(folded, hump.end() - 1) for hump in _CAMEL_CASE.finditer(text))
    matches = [*_ENGLISH_LABEL.finditer(folded), *filter(None, at_humps)]
    labels: list[Label] = []
    for match in sorted(matches, key=re.Match.start):
        is_a_word = match[0] in ("pan", "tin", "sin") and not text[match.start()].isupper()
        if not is_a_word and (not labels or match.start() >= labels[-1].end):
            labels.append(Label(*match.span(), _KINDS[(match.lastindex or 1) - 1]))
    if not folded.isascii():
        for match in _CHINESE_LABEL.finditer(folded):
            labels.append(Label(*match.span(), _CHINESE_KINDS[(match.lastindex or 1) - 1]))
    return sorted(labels)


def right_after(folded: str, position: int) -> int:
    """Where a value would start, past "number is" and the like."""
    match = _NEAR.match(folded, position)
    return match.end() if match else position


def places_of_value(folded: str, label: Label) -> Iterator[int]:
    yield right_after(folded, label.end)
    if far := _FAR.match(folded, label.end):
        yield right_after(folded, far.end())


def place_of_correction(folded: str, value_end: int) -> int | None:
    match = _INSTEAD.match(folded, value_end)
    return match.end() if match else None


def end_of_value_before(folded: str, label: Label) -> int | None:
    """As in "483920 is your verification code"."""
    if _DESCRIBES.match(folded, label.end):
        return None
    before = max(label.start - _LOOK_BACK, 0), label.start
    if used := _USED_AS.search(folded, *before):
        return used.start(1)
    match = _IS_MY.search(folded, *before)
    if not match and folded.startswith((")", "）"), label.end):
        match = _IN_BRACKETS.search(folded, *before)
    return match.start() if match else None


def is_being_set(folded: str, label: Label) -> bool:
    """As in "I changed my password to"."""
    return bool(_WAS_SET.search(folded, max(label.start - _LOOK_BACK, 0), label.start))
