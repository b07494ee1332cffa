"""The phrases with which people correct themselves, grouped by what they mean.

Recall, pins and speech cleaning each take the groups that they can act on. Phrases are lower case.
"""

import re

Cues = frozenset[str]


def _cues(phrases: str) -> Cues:
    return frozenset(phrase.strip() for phrase in phrases.split("|"))


# What was said was wrong.
MISTAKE = _cues(
    """i meant | correction | my bad | my mistake
    | 更正 | 说错 | 写错 | 打错 | 记错 | 填错 | 选错 | 弄错 | 搞错"""
)
MISCOPYING = _cues(
    """typo | typos | mistyped | misspoke | misspoken | misread | misreading
    | wrong one | wrong ones | wrong number | wrong numbers | wrong order | wrong orders
    | wrong code | wrong codes | 输错 | 发错 | 看错 | 报错"""
)
DENIAL = _cues("不对 | 不是")

# What was said no longer holds.
RETRACTION = _cues("scratch that | strike that")
DISMISSAL = _cues("disregard that | ignore that | forget that")
CANCELLATION = _cues("cancel that | never mind | nevermind | 不要了 | 算了")
REVERSAL = _cues("no wait | no, wait | wait no | wait, no")
CHANGE_OF_PLAN = _cues(
    """on second thought | on second thoughts | changed my mind | change of plan | change of plans
    | no longer | i moved | i've moved | we moved | we've moved
    | 改在 | 改用 | 改一 | 改下 | 改寄 | 改送 | 改期 | 改约 | 推迟到 | 提前到 | 搬家 | 搬到"""
)

# The right version comes next.
CLARIFICATION = _cues("i mean | should be | 应该是")
RIGHT_VERSION = _cues("correct | corrected | should have been | 正确的")
REWORDING = _cues("that should be | i should say | better yet | change that to")
REPLACEMENT = _cues("make it | make that | is now")
CHANGE_TO = _cues("改成 | 改为 | 改到 | 换成 | 换为 | 换到")

# One thing stands in the place of another.
SUBSTITUTION = _cues("instead")
CONTRAST = _cues("instead of | rather than")

# The speaker breaks off. These are as common in talk that corrects nothing.
APOLOGY = _cues("sorry | oops | whoops | 抱歉 | 对不起 | 不好意思")
SECOND_THOUGHT = _cues("actually | wait | 其实 | 等等")
INTERRUPTION = _cues("i'm sorry | excuse me | pardon me | hold on | hold up")
# These mean something only in speech, between a slip and its fix.
EDITING_TERMS = _cues(
    """no | nope | oh | or | rather | well | huh | yeah | to say | to ask
    | tell me | and tell me | can you tell me | i want to know
    | 不 | 哦 | 啊 | 是 | 说错了 | 我是说"""
)
# Together, two such cues leave no doubt.
DOUBLE_CUES = _cues(
    """no no | no sorry | sorry no | no actually | actually no | no rather | no instead
    | or rather | or actually | or instead | no i mean | sorry i mean | oh i mean | wait i mean"""
)

# What follows is one more thing, so it corrects nothing.
ADDITION = _cues("also | too | another | both | 也")


def english(cues: Cues) -> Cues:
    return frozenset(filter(str.isascii, cues))


def any_of(cues: Cues, *, whole_words: bool = True) -> str:
    """A regular expression for the longest of the cues. An English one must begin a word."""
    starts = re.escape("".join(sorted({cue[0] for cue in cues})))
    ending = "(?![a-z])" if whole_words else ""
    words = english(cues)
    # The look-ahead spares most characters the whole list.
    return rf"(?=[{starts}])(?:\b{_longest_of(words)}{ending}|{_longest_of(cues - words)})"


def _longest_of(cues: Cues) -> str:
    longest_first = sorted(cues, key=lambda cue: (-len(cue), cue))
    return f"(?:{'|'.join(map(re.escape, longest_first))})" if cues else "(?!)"
