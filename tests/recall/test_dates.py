import re

import pytest

from pipeline.text.dates import named_dates, nearness
from tests.support.chat import Chat
from tests.support.requests import quoted, sendable


def near(day, question):
    return nearness(day, named_dates(question, "2026-06-01"))


def test_a_named_year_must_match():
    assert near("2025-03-04", "4 March 2025") == (1, True)
    assert near("2026-03-04", "4 March 2025") == near("2026-03-04", "去年3月") == (0, False)


@pytest.mark.parametrize(
    ("day", "question"),
    [
        ("2026-01-02", "31 December"),
        ("2026-01-02", "December 31, 2025"),
        ("2025-12-31", "1月1日"),
    ],
)
def test_days_are_near_across_the_new_year(day, question):
    assert near(day, question) == (0.5, True)


def test_each_recalled_turn_stands_under_its_own_date():
    chat = Chat(budget=1500)
    days = {"red": "2026-05-02", "green": "2026-05-20", "blue": "2026-05-02"}
    for colour, day in days.items():
        chat.user(f"The {colour} gazebo arrived.", ts=day)
    chat.small_talk(13)
    block = quoted(sendable(chat.user("When did each gazebo arrive?")), "earlier turns")
    for colour, day in days.items():
        assert re.findall(r"\d{4}-\d\d-\d\d", block[: block.index(colour)])[-1] == day
