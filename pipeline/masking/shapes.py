"""Secrets that their shape or checksum gives away, with no label. All text here is folded."""

import re
from collections.abc import Iterator

from stdnum import luhn
from stdnum.cn import ric
from stdnum.exceptions import ValidationError
from stdnum.us import itin, ssn

from pipeline.masking.masks import ADDRESS, API_KEY, EMAIL, PASSWORD, PHONE, PRIVATE_KEY, Found

# The issuers' prefixes, each with the lengths that it is used in.
_ISSUED = re.compile(
    r"4(?:\d{12}|\d{15}|\d{18})|(?:5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3(?:0[0-5]|[689]\d)\d{11}"
    r"|35\d{14,17}|(?:2131|1800)\d{11}|6\d{15,18}|9558\d{15}"
)
_RESIDENT_ID = re.compile(
    r"(?:1[1-5]|2[1-3]|3[1-7]|4[1-6]|5[0-4]|6[1-5]|[78]\d)\d{4}(?:19|20)\d{9}"
)
_SSN = re.compile(r"\d{3}([- ])\d{2}\1\d{4}")
# Britain's National Insurance number. Without its spaces it could be any reference.
SPACED_NINO = re.compile(r"\b[a-ceghj-pr-tw-z]{2}(?: [0-9]{2}){3} [a-d](?![a-z0-9])")

_KEY = re.compile(
    r"""(?<![a-z0-9])(?:[spr]k[-_](?:live|test|ant|proj)[-_][\w-]{8,}|sk-[\w-]{20,}|gh[pousr]_[a-z0-9]{20,}
    |github_pat_\w{20,}|gl(?:pat|rt|dt)-[\w-]{16,}|xox[abeprs]-[\w-]{10,}|xapp-[\w-]{20,}
    |a[ks]ia[a-z0-9]{16}\b|ltai[a-z0-9]{12,20}\b|akid[a-z0-9]{32}\b|aiza[\w-]{30,}
    |ya29\.[\w.-]{20,}
    |(?:hf|npm|gsk|whsec|shpat|r8|dop_v1)_[a-z0-9]{20,}|(?:pypi|xai|pplx)-[\w-]{40,}
    |sg\.[\w-]{16,}\.[\w-]{16,}|eyj[\w-]{8,}(?:\.[\w-]+){0,4}
    |hooks\.slack\.com/services/[\w/]{20,})""",
    re.VERBOSE | re.ASCII,
)
# AWS, Alibaba Cloud and Tencent Cloud pair an id with a secret that has only its length to show.
_KEY_IDS = "akia", "asia", "ltai", "akid"
_PAIRED_SECRET = re.compile(
    r"(?<![a-z0-9+])(?![0-9a-f-]{30})(?:[a-z0-9/+]{40}|[a-z0-9]{32}|[a-z0-9]{30})(?![a-z0-9/+])"
)
_PEM = re.compile(
    r"-----begin [a-z ]{0,20}private key(?: block)?-----"
    r"(?:(?:[a-z0-9+/=\s\\:,.]|-(?!----)){0,20000}+-----end [a-z ]{0,40}-----"
    r"|(?:\s+[a-z0-9+/=]{16,})*)"
)
_URL_PASSWORD = re.compile(r"://[^\s:/@]{0,100}:([^\s/\0]{1,200})@[a-z0-9\[]")

_STREET = (
    "street|st|avenue|ave|road|rd|boulevard|blvd|lane|ln|drive|dr|way|court|ct|place|square|terrace"
)
CONTACTS = {
    EMAIL: re.compile(r"(?<![\w.+-])[\w.+-]{1,64}@[a-z0-9-]{1,63}(?:\.[a-z0-9-]{1,63})+", re.ASCII),
    PHONE: re.compile(
        r"(?<![\w-])(?:\+\d(?:[ ().-]{0,2}\d){7,14}|1[3-9]\d(?:[ -]?\d{4}){2}|0\d(?:[ -]?\d){8,10}"
        r"|(?:\(\d{3}\) ?|\d{3}[ .-])\d{3}[ .-]\d{4})(?![\w-])",
        re.ASCII,
    ),
    ADDRESS: re.compile(
        r"(?<![a-z0-9])\d{1,5}[a-z]?,? "
        rf"(?:(?!(?:the|on|to|in|at|of|a) )[a-z0-9'.]{{1,20}} ){{1,3}}"
        rf"(?:{_STREET})\b(?:\.?,? (?:apt|apartment|suite|unit|flat)\.? ?#?[a-z0-9]{{1,6}})?"
        r"|(?:(?![是在到址])[\u4e00-\u9fff]){2,20}(?:路|街|大道|巷|弄|胡同)[0-9一二三四五六七八九十]{1,5}号"
        r"(?:[0-9a-z]{1,5}(?:号楼|[栋幢座楼层室]|单元)){0,4}"
    ),
}


def passes_luhn(digits: str) -> bool:
    return bool(luhn.is_valid(digits))


def is_card(digits: str) -> bool:
    return bool(_ISSUED.fullmatch(digits)) and passes_luhn(digits)


def is_ssn(written: str) -> bool:
    number = written.replace(" ", "-")
    return bool(_SSN.fullmatch(written)) and (ssn.is_valid(number) or itin.is_valid(number))


def is_resident_id(first_17: str) -> bool:
    """China's. The check digit is left out, since a mistyped number gives as much away."""
    if not _RESIDENT_ID.fullmatch(first_17):
        return False
    try:
        ric.get_birth_date(first_17 + "0")
    except ValidationError:
        return False
    return True


def keys_in(folded: str) -> Iterator[Found]:
    has_key_id = False
    for match in _KEY.finditer(folded):
        key = match[0].rstrip(".")
        has_key_id |= key.startswith(_KEY_IDS)
        if key.count(".") >= 2 or not key.startswith("eyj"):
            yield Found(API_KEY, key)
    if has_key_id:
        yield from (Found(API_KEY, secret) for secret in _PAIRED_SECRET.findall(folded))
    for match in _PEM.finditer(folded):
        yield Found(PRIVATE_KEY, match[0])
        # The same key may come again with other line ends.
        yield from (Found(PRIVATE_KEY, line) for line in re.findall("[a-z0-9+/=]{32,}", match[0]))
    for match in _URL_PASSWORD.finditer(folded):
        yield Found(PASSWORD, match[1])
