"""Tells when a turn changes what an earlier one said."""

import re

from pipeline.session.terms import terms

_CUE = re.compile(r"actually|make it|instead|i meant|改成|改为|改到|换成|不是.{1,20}是")
_DAY = re.compile(r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|(?:周|星期)[一二三四五六日天]")


def is_correction(text: str) -> bool:
    return _CUE.search(text.lower()) is not None


def corrects(later: str, earlier: str) -> bool:
    if not is_correction(later):
        return False
    if _DAY.search(later.lower()) and _DAY.search(earlier.lower()):
        return True
    return not set(terms(later)).isdisjoint(terms(earlier))
