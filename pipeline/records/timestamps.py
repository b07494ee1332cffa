"""Reads `ts`: ISO 8601, or seconds or milliseconds since 1970."""

import re
from datetime import UTC, datetime
from functools import lru_cache

from pipeline.errors import InvalidRecord

_EPOCH = re.compile(r"\d{9,}(\.\d+)?")
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\dT\d\d:[\d:.+-]+Z?")
_YEAR_FIRST = re.compile(r"^(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)日?")
_ONE_DIGIT_HOUR = re.compile(r"(?<=[ T])(?=\d:)")
# As seconds this is the year 5138, and as milliseconds 1973.
_SURELY_MILLISECONDS = 1e11
_YEAR_2200 = 7_258_118_400
DAY_S = 86_400


def read_timestamp(ts: float | str | None) -> tuple[float | None, str]:
    """Seconds since 1970, and the date as the writer's time zone has it. No zone means UTC."""
    if isinstance(ts, str):
        ts = ts.strip()
        if ts and not _EPOCH.fullmatch(ts):
            moment = _read_iso(ts)
            return _in_range(moment.timestamp()), moment.date().isoformat()
    if ts is None or ts == "":
        return None, ""
    seconds = float(ts)
    seconds = _in_range(seconds / 1000 if seconds >= _SURELY_MILLISECONDS else seconds)
    return seconds, utc_day(seconds)


def utc_day(seconds: float) -> str:
    """Empty for a time that is missing or cannot be right."""
    return _date_of_day(seconds // DAY_S) if 0 < seconds < _YEAR_2200 else ""


@lru_cache(maxsize=64)
def _date_of_day(day: float) -> str:
    return datetime.fromtimestamp(day * DAY_S, UTC).date().isoformat()


def _read_iso(text: str) -> datetime:
    if not _PLAIN_ISO.fullmatch(text):
        text = _YEAR_FIRST.sub(lambda date: f"{date[1]}-{date[2]:0>2}-{date[3]:0>2}", text.upper())
        text = _ONE_DIGIT_HOUR.sub("0", text).replace(" UTC", "Z")
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise InvalidRecord(
            "expected ISO 8601 (2026-03-04T09:30:00Z), or epoch seconds or milliseconds",
            "ts",
        ) from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def _in_range(seconds: float) -> float:
    if not 0 <= seconds < _YEAR_2200:
        raise InvalidRecord("expected a time between 1970 and 2200", "ts")
    return seconds
