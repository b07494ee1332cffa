import re

import pytest

from pipeline.text import cues
from pipeline.text.cues import any_of


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("use this instead of that", ["instead of"]),
        ("wait, 等等", ["wait", "等等"]),
        ("wait我再等等看", ["wait", "等等"]),
        ("the waiter is in Kuwait", []),
    ],
)
def test_a_pattern_finds_the_longest_cue_and_only_whole_english_words(text, found):
    pattern = any_of(cues.SECOND_THOUGHT | cues.SUBSTITUTION | cues.CONTRAST)
    assert re.findall(pattern, text) == found


def test_a_cue_may_be_allowed_an_ending():
    pattern = any_of(cues.SECOND_THOUGHT, whole_words=False)
    assert [m.start() for m in re.finditer(pattern, "waiting in Kuwait")] == [0]


@pytest.mark.parametrize("group", [cues.RETRACTION, cues.DENIAL])
def test_cues_of_one_language_match_nothing_else(group):
    assert re.search(any_of(group), "so that is 不错") is None


def test_each_cue_has_one_meaning():
    groups = [group for name, group in vars(cues).items() if name.isupper()]
    assert sum(map(len, groups)) == len(frozenset().union(*groups))
