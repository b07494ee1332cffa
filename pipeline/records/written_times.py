"""Reads a time as people and their tools write it, and refuses one that has two readings."""

import re
import unicodedata
from datetime import datetime

from dateutil import parser

from pipeline.errors import InvalidRecord

_EXPECTED = "expected a date such as 2026-03-04T09:30:00Z, or epoch seconds or milliseconds"
_YEAR_FIRST = re.compile(r"^(\d{4}) ?[-/.年] ?(\d\d?) ?[-/.月] ?(\d\d?)(?!\d) ?[日号]?T?")
_YEAR_LAST = re.compile(r"(?<![\d:])(\d\d?)[-/. ]+(\d\d?)[-/. ,]+\d{4}")
_CHINESE_WEEKDAY = re.compile(r"\(?(?:星期|周|礼拜)[一二三四五六日天]\)?")
_CHINESE_CLOCK = re.compile(r"(\d\d?)[点时](?:(半)|(\d\d?)分?(?:(\d\d?)秒)?)?整?")
_CHINESE_HALF_DAY = re.compile(r"(凌晨|早上|早晨|上午|中午|下午|傍晚|晚上) ?(\d\d?)(?=:)")
# dateutil reads GMT+8 as POSIX does, as eight hours behind. JavaScript adds the zone's long name.
_NAMED_OFFSET = re.compile(r"(?:GMT|UTC) ?([+-][\d:]+)(?: \(.*\))?")
_NAME_AFTER_OFFSET = re.compile(r"(?<= [+-]\d{4}) [A-Z]{3,5}$")
_DOTTED_HALF_DAY = re.compile(r"(?<=[AP])\.M\.?")
# RFC 2822's zones, in hours. CST is left out: it is China's time as well as Chicago's.
_ZONES = {"UT": 0, "EDT": -4, "EST": -5, "CDT": -5, "MDT": -6, "MST": -7, "PDT": -7, "PST": -8}
# What a text leaves out is taken from a default, so two defaults show whether the date is whole.
_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 2)


def read_written_time(text: str) -> datetime:
    """It has a zone only if the text has."""
    text = " ".join(unicodedata.normalize("NFKC", text).upper().split())
    text = _NAMED_OFFSET.sub(r" \1", _without_chinese(text))
    text = _DOTTED_HALF_DAY.sub("M", _NAME_AFTER_OFFSET.sub("", text))
    if year_first := _YEAR_FIRST.match(text):
        if int(year_first[2]) > 12:
            raise InvalidRecord("there is no such month", "ts")
        text = "{}-{:0>2}-{:0>2} ".format(*year_first.groups()) + text[year_first.end() :]
    elif year_last := _YEAR_LAST.search(text):
        first, second = map(int, year_last.groups())
        if first != second and max(first, second) <= 12:
            raise InvalidRecord("the day and the month could be swapped: write 2026-03-04", "ts")
    try:
        moment, other = (parser.parse(text, default=each, tzinfos=_offset) for each in _DEFAULTS)
        moment.utcoffset()
    except InvalidRecord:
        raise
    except (ValueError, ArithmeticError):
        raise InvalidRecord(_EXPECTED, "ts") from None
    if moment != other or str(moment.year) not in text:
        raise InvalidRecord("expected a whole date, with a day and a year of four digits", "ts")
    return moment


def _offset(zone: str | None, seconds: int | None) -> int | None:
    if seconds is not None or zone is None:
        return seconds
    if zone not in _ZONES:
        raise InvalidRecord("the time zone is unknown or ambiguous: write it as +08:00", "ts")
    return _ZONES[zone] * 3600


def _without_chinese(text: str) -> str:
    text = _CHINESE_CLOCK.sub(_with_colons, _CHINESE_WEEKDAY.sub(" ", text))
    return _CHINESE_HALF_DAY.sub(_hour_of_24, text)


def _with_colons(clock: re.Match[str]) -> str:
    hour, half, minute, second = clock.groups("0")
    return f"{hour}:{'30' if half == '半' else minute:0>2}:{second:0>2}"


def _hour_of_24(match: re.Match[str]) -> str:
    part, hour = match[1], int(match[2])
    if part == "晚上" and not 5 <= hour % 12 <= 11:
        raise InvalidRecord("a time after midnight could be on either day: write 00:30", "ts")
    afternoon = part in ("下午", "傍晚", "晚上") or (part == "中午" and hour not in (10, 11))
    return f" {hour if hour > 12 else hour % 12 + 12 * afternoon}"
