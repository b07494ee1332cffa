"""Locks the tokens that no rule or model may delete: numbers, dates, identifiers and names."""

import re
from itertools import groupby, pairwise

from pipeline.speech.tokens import Token, word_set

# With the words that spell out a code or an address.
_NUMERALS = frozenset("零〇一二三四五六七八九十百千万萬亿億两兩幺洞拐勾壹贰叁肆伍陆柒捌玖拾佰仟杠")
_NUMERALS |= word_set(
    """zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen
    fifteen sixteen seventeen eighteen nineteen twenty thirty forty fifty sixty seventy eighty
    ninety hundred thousand million billion nought niner double triple half
    second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth thirteenth
    fourteenth fifteenth sixteenth seventeenth eighteenth nineteenth twentieth thirtieth
    dot dash hyphen slash underscore minus
    alpha alfa bravo charlie delta echo foxtrot juliet kilo lima oscar papa quebec romeo sierra
    tango victor whiskey x-ray yankee zulu"""
)
# Words by themselves, but part of a code beside another part: "oh oh seven", "a a b".
_AMBIGUOUS = frozenset({"oh", "a", "i", "one", "一"})
_PLAIN_WORD = re.compile(r"[^\W\d_]+(?:[-'][^\W\d_]+)*'?")
# 一 is mostly an article or part of a word. Beside these it is a digit.
_BEFORE_DIGIT_YI = frozenset("第周週期拜初负負")
_AFTER_DIGIT_YI = frozenset("号號点點月日楼樓栋棟幢单單室层層组組区區排座元角毛岁歲级級")
# 一一 is two digits, unless it is a stutter on 一个 or 一直.
_AFTER_NUMBERLESS_YI = frozenset("个個些般样樣直定起下种種")
_BEFORE_PRONOUN_ONE = frozenset({"the", "this", "that", "which"})
_INTRODUCES_NAME = re.compile("[叫姓]|名字|件人|货人|系人|称呼")
_MEANT_TWICE = re.compile(
    r"(?:上上|下下)[个個周週星礼禮月次期趟班站]|大大[前后後]|(.)\1(?!\1)(.)\2"
)
_PLACES = frozenset("站路街区市县镇村店园场院楼桥号")
_SURNAMES = frozenset(
    "王李张刘陈杨黄赵吴周徐孙马朱胡郭何林罗郑梁谢宋唐许韩冯邓曹彭曾肖田董袁潘蒋蔡余杜叶程苏魏吕丁沈姚卢姜崔钟谭汪范金"
)


def lock(tokens: list[Token]) -> None:
    shouted = not any(token.text.islower() or token.is_han for token in tokens)
    for token in tokens:
        token.locked = _is_value(token, shouted)
    _lock_ambiguous(tokens)
    _lock_doubled(tokens)


def _is_value(token: Token, shouted: bool) -> bool:
    if token.key in _AMBIGUOUS:
        return False
    if token.is_han or token.key in _NUMERALS:
        return token.key in _NUMERALS
    return (
        len(token.key) == 1
        or not _PLAIN_WORD.fullmatch(token.key)
        or (token.text.isupper() and not shouted and not token.text.startswith("I-I"))
        or ("-" in token.key and not _NUMERALS.isdisjoint(token.key.split("-")))
    )


def _lock_ambiguous(tokens: list[Token]) -> None:
    for in_code, group in groupby(tokens, lambda token: token.locked or token.key in _AMBIGUOUS):
        if not in_code:
            continue
        run = list(group)
        texts = [token.text for token in run]
        if any(t.locked or t.key == "one" for t in run) or texts.count("A") > 1:
            for token in run:
                token.locked = token.locked or len(run) > 1
    keys = [token.key for token in tokens]
    for index, token in enumerate(tokens):
        if token.key == "one":
            token.locked |= _BEFORE_PRONOUN_ONE.isdisjoint(keys[max(0, index - 2) : index])
        elif token.key == "一":
            token.locked |= token.ends_clause or _is_digit_yi(keys, index)


def _is_digit_yi(keys: list[str], index: int) -> bool:
    before, after = keys[index - 1] if index else "", keys[index + 1 : index + 3]
    if before in _BEFORE_DIGIT_YI or not after:
        return True
    if after[0] == "一":
        return after[-1] not in _AFTER_NUMBERLESS_YI
    return after[0] in _AFTER_DIGIT_YI


def _lock_doubled(tokens: list[Token]) -> None:
    """王丽丽, 西站站前, 上上周 and 前前后后 are no stutters."""
    for index, (first, second) in enumerate(pairwise(tokens)):
        if first.is_han and first.key == second.key and first.key not in "我你他她这那就在去到":
            lead = "".join(token.key for token in tokens[max(0, index - 5) : index])
            ahead = "".join(token.key for token in tokens[index : index + 4])
            in_name = lead[-1:] in _SURNAMES or (lead and not _PLACES.isdisjoint(ahead[1:]))
            if in_name or _INTRODUCES_NAME.search(lead) or _MEANT_TWICE.match(ahead):
                first.locked = second.locked = True
