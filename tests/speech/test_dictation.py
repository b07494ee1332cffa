import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.speech.dictation import join_dictated


@pytest.mark.parametrize(
    ("said", "written"),
    [
        ("my code is 48 20 20", "my code is 482020"),
        ("my code is 48, 20, 20.", "my code is 482020."),
        ("my code is 48. 20. 20.", "my code is 482020."),
        ("it's 4-8-2-0", "it's 4820"),
        ("forty-eight twenty twenty", "482020"),
        ("Four eight, double five, oh seven", "485507"),
        ("triple 7 four nineteen", "777419"),
        ("oh seven seven double oh nine", "077009"),
        ("one eight hundred five five five one two one two", "18005551212"),
        ("room two hundred five", "room 205"),
        ("order Q X dash seven oh four one eight", "order QX-70418"),
        ("it is a b c one two three", "it is ABC123"),
        ("it is A B C one two three", "it is ABC123"),
        ("QX 704 18 is late", "QX70418 is late"),
        ("手机号是幺三八零零幺三八零零零", "手机号是13800138000"),
        ("幺三八，0013，八零零零", "13800138000"),
        ("验证码是四十八二十二十", "验证码是482020"),
        ("Oh, four eight two", "Oh, 482"),
        ("48 20 20 one moment", "482020 one moment"),
        ("it's 48 20 20, 2 items", "it's 482020, 2 items"),
        ("四八二零二零一共两件", "482020一共两件"),
        ("48 20 20 I think", "482020 I think"),
    ],
)
def test_pieces_are_joined(said, written):
    assert join_dictated(said) == written


@pytest.mark.parametrize(
    "said",
    [
        "I want a 5 mm screw",
        "twenty five",
        "at 10:30 15 people come",
        "it costs $1,200 or 3.5 percent",
        "call 510-383-5100",
        "order QX-70418",
        "orders 48202, 48203",
        "my ID 48202",
        "二零二五年三月",
        "一两天就到",
        "三百二十五元",
        "someone is often alone",
    ],
)
def test_other_numbers_are_left_alone(said):
    assert join_dictated(said) == said


@settings(derandomize=True, max_examples=100)
@given(
    st.lists(st.text("0123456789", min_size=1, max_size=4), min_size=3, max_size=6),
    st.sampled_from([" ", ", ", "，", ". "]),
)
def test_any_grouping_gives_the_same_digits(groups, pause):
    assert join_dictated(f"it is {pause.join(groups)}") == f"it is {''.join(groups)}"
