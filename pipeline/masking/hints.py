"""A quick look at a text, which spares most turns a search. It errs only by saying "maybe"."""

import re
from string import ascii_lowercase, digits

from msgspec import Struct

from pipeline.masking.numbers import NUMBER_WORD, may_be_said_in_chinese, may_be_said_in_english

# Every label of a secret has one of these words, by what its value must look like.
_OF_WORDS = (
    "pass password pasword passwrod passwrd passwd pwd pw phrase mnemonic private login "
    "credential credentials"
)
_OF_CARDS = "card cards cc visa amex union maestro"
_OF_CODES = (
    "cvv cvc cvn csc security code otp totp fa mfa pin mpin key secret token bearer basic verify "
    "ssn social national aadhar aadhaar pan tin itin nino nric hkid passport license licence "
    "identity government resident voter tax taxpayer taxid idnumber idcard nationalid ni sin "
    "authenticator sms codes"
)
_PHRASES = (
    *("on the back", "id number", "id_number", "id card", "id_card", " to sign", " to log"),
    *("on the front", "digits from", "digits in", "digits we", "digits i "),
    *("text sa", "text message s"),
)
# Each phrase has one.
_IN_PHRASES = frozenset(b"id back sign log signin login front digits text".split())
_CHINESE = re.compile("[卡码碼证證钥]|口令|令牌|护照|社保|驾照|助记词|[3三]位|短信|数字")
# Keys of JSON join them to other words: apikey, cardnumber.
_FIRSTS = (
    "api access auth secret private client app refresh session credit debit bank master new old "
    "current confirm user admin db login account security verification verify sms text reset "
    "recovery seed pass card driver drivers social onetime"
)
_LASTS = "number num no code value pay"


def _with_compounds(words: str) -> frozenset[bytes]:
    affixes = [("", ""), *((f, "") for f in _FIRSTS.split()), *(("", s) for s in _LASTS.split())]
    return frozenset((f + word + s).encode() for word in words.split() for f, s in affixes)


_CARD_WORDS = _with_compounds(_OF_CARDS)
_PASSWORD_WORDS = _with_compounds(_OF_WORDS) | {b"privatekey"}
_LABEL_WORDS = _CARD_WORDS | _PASSWORD_WORDS | _with_compounds(_OF_CODES)
_NUMBER_WORDS = frozenset(NUMBER_WORD.encode().split(b"|"))
_NAMING_WORDS = _LABEL_WORDS | _IN_PHRASES
_KNOWN_WORDS = _NAMING_WORDS | _NUMBER_WORDS

_ONLY_LETTERS = bytes(byte if chr(byte) in ascii_lowercase else 32 for byte in range(256))
_KEY_CHARACTERS = ascii_lowercase + digits + "-_."
_RUNS = bytes(ord("k") if chr(byte) in _KEY_CHARACTERS else 32 for byte in range(256))
_SHORTEST_KEY = b"k" * 15
_SPACED_NINO = b"kk kk kk kk k"
_DIGITS = digits.encode()
_CAMEL_CASE = re.compile("[a-z][A-Z]")
_SSN_DIGITS = 9
# Twelve digits with no more than pauses between them, or the form of an SSN.
_LONG_NUMBER = re.compile(
    r"[0-9](?:(?:[ ,，、.。…—-]{0,4}(?:(?:u[hm]+|erm?|[嗯呃啊]),? ?)?[0-9]){11}"
    r"|[0-9]{2}[- ][0-9]{2}[- ][0-9]{4})"
)


class Hints(Struct):
    # A secret is named, and its value may be there too.
    label: bool
    labelled_value: bool
    key: bool
    number: bool
    long_number: bool


def may_name_a_secret(text: str, folded: str) -> bool:
    """Quicker than `hints_of`, for a question, whose numbers do not matter."""
    words = folded.encode(errors="replace").translate(_ONLY_LETTERS).split()
    may_have_label = (
        not _NAMING_WORDS.isdisjoint(words)
        or (not folded.isascii() and _CHINESE.search(folded))
        or _has_camel_case_key(text)
    )
    return bool(may_have_label) and hints_of(text, folded).label


def _has_camel_case_key(text: str) -> bool:
    return ('":' in text or "=" in text or ": “" in text) and bool(_CAMEL_CASE.search(text))


def hints_of(text: str, folded: str) -> Hints:
    encoded = folded.encode(errors="replace")
    is_ascii = len(encoded) == len(folded)
    words = _KNOWN_WORDS.intersection(encoded.translate(_ONLY_LETTERS).split())
    typed = len(encoded) - len(encoded.translate(None, _DIGITS))
    dictated = (not is_ascii and may_be_said_in_chinese(folded)) or (
        not _NUMBER_WORDS.isdisjoint(words) and may_be_said_in_english(folded)
    )
    number = dictated or typed > 1
    long_number = dictated or (typed >= _SSN_DIGITS and bool(_LONG_NUMBER.search(folded)))
    runs = encoded.translate(_RUNS)
    key = _SHORTEST_KEY in runs or "://" in folded or "-----" in folded
    long_number = long_number or (typed > 5 and _SPACED_NINO in runs)
    label = value = bool(not is_ascii and _CHINESE.search(folded)) or _has_camel_case_key(text)
    if words and not label:
        named = words & _LABEL_WORDS
        has_phrase = not _IN_PHRASES.isdisjoint(words) and any(map(folded.__contains__, _PHRASES))
        label = has_phrase or bool(named)
        if named and named <= _CARD_WORDS and not has_phrase:
            value = long_number or folded.rstrip(" ,.…")[-1:].isdigit()
        else:
            value = label and (typed > 0 or dictated or key or bool(named & _PASSWORD_WORDS))
    return Hints(label, value, key, number, long_number)
