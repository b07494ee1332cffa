from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.errors import InvalidRecord
from pipeline.records.timestamps import read_timestamp

MOMENT = datetime(2026, 3, 4, 15, 30, tzinfo=UTC).timestamp()


@pytest.mark.parametrize(
    "ts",
    [
        "Wed, 04 Mar 2026 15:30:00 GMT",
        "Wed, 4 Mar 2026 23:30:00 +0800",
        "Wed, 04 Mar 2026 10:30:00 EST",
        "Wed Mar 04 2026 23:30:00 GMT+0800 (中国标准时间)",
        "Wed Mar  4 15:30:00 2026",
        "March 4, 2026 3:30 PM",
        "March 4th, 2026 at 3:30\u202fp.m.",
        "March 4, 2026 11:30 PM GMT+8",
        "4-Mar-2026 15:30",
        "2026-03-04 10:30 UTC-5",
        "2026-03-04 23:30:00 +0800 CST",
        "2026-03-04 11:30:00.000000 PM +08:00",
        "2026.3.4 15:30",
        "2026/3/4 下午3:30:00",
        "2026年3月4日 下午3:30",
        "2026年3月4日星期三下午3点半",
        "2026年3月4日15时30分",
        "2026年3月4日 晚上11:30 +08:00",
        "2026年3月4日 中午12:30 -03:00",
        "２０２６／０３／０４　１５：３０",
    ],
)
def test_spellings_of_one_moment(ts):
    assert read_timestamp(ts) == (MOMENT, "2026-03-04")


@pytest.mark.parametrize(
    ("ts", "iso"),
    [
        ("25/03/2026", "2026-03-25"),
        ("3/25/2026 9:05 AM", "2026-03-25T09:05"),
        ("04.04.2026", "2026-04-04"),
        ("2026年3月4日 凌晨12:10", "2026-03-04T00:10"),
    ],
)
def test_a_time_with_one_reading_is_read(ts, iso):
    assert read_timestamp(ts) == read_timestamp(iso)


@pytest.mark.parametrize(
    ("ts", "cause"),
    [
        ("03/04/2026", "could be swapped"),
        ("9:30 3.4.2026", "could be swapped"),
        ("03/04/26", "four digits"),
        ("March 4", "whole date"),
        ("March 2026", "whole date"),
        ("15:30", "whole date"),
        ("2026-13-04", "no such month"),
        ("2026-03-04 09:30 CST", "time zone"),
        ("4 Mar 2026 09:30 xyz", "time zone"),
        ("2026年3月4日 晚上12:30", "either day"),
        ("30 February 2026", "expected a date"),
        ("soon", "expected a date"),
    ],
)
def test_a_doubtful_time_is_refused_with_the_cause(ts, cause):
    with pytest.raises(InvalidRecord, match=cause):
        read_timestamp(ts)


PIECES = [*"0139-/.:+, 年月日点", "2026", "Mar", "PM", "GMT", "下午", "Wed", "9" * 30, "inf", "\0"]


@given(st.lists(st.sampled_from(PIECES), min_size=1).map("".join))
def test_any_text_is_read_or_refused(ts):
    try:
        seconds, _ = read_timestamp(ts)
    except InvalidRecord as error:
        assert error.field == "ts"
    else:
        assert not ts.strip() or 0 <= seconds < 7.3e9
