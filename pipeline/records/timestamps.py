"""Reads `ts`: a date and time, or seconds or milliseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache

from pipeline.errors import InvalidRecord
from pipeline.records.written_times import read_written_time

_EPOCH = re.compile(r"\d{9,}(\.\d+)?")
# As seconds this is the year 5138, and as milliseconds 1973.
_SURELY_MILLISECONDS = 1e11
_YEAR_2200 = 7_258_118_400
DAY_S = 86_400


def read_timestamp(ts: float | str | None) -> tuple[float | None, str]:
    """Seconds since 1970, and the date as the writer's time zone has it. No zone means UTC."""
    if isinstance(ts, str):
        ts = ts.strip()
        if ts and not _EPOCH.fullmatch(ts):
            moment = _read_moment(ts)
            moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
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


def _read_moment(text: str) -> datetime:
    # `fromisoformat` would pass over a PM between the microseconds and the offset.
    if "M" not in (upper := text.upper()):
        with suppress(ValueError):
            return datetime.fromisoformat(upper)
    return read_written_time(text)


def _in_range(seconds: float) -> float:
    if not 0 <= seconds < _YEAR_2200:
        raise InvalidRecord("expected a time between 1970 and 2200", "ts")
    return seconds
