"""The spellings that are accepted, and the field that each refusal names."""

import json
from codecs import BOM_UTF8

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devtools.provider_rules import check_anthropic, check_openai, check_responses
from pipeline.context.build import build
from pipeline.decoding import claimed_ids, decode
from pipeline.errors import InvalidRecord
from pipeline.records import events, limits
from tests.support.chat import Chat, as_object

TURN = {"session_id": "s1", "role": "user", "content": "hi"}
NOON = 1_772_625_600.0
CHECKS = {"anthropic": check_anthropic, "openai": check_openai, "responses": check_responses}


def encoded(**fields):
    return json.dumps(TURN | fields).encode()


def read(**fields):
    return decode(encoded(**fields))


def refusal(value):
    with pytest.raises(InvalidRecord) as caught:
        decode(value)
    return caught.value


@pytest.mark.parametrize(
    "value",
    [
        BOM_UTF8 + encoded(),
        b" " + encoded() + b"\r\n",
        encoded(role=" HUMAN "),
        encoded(type="Turn"),
        encoded(type=None),
        encoded(type="message", id="msg_1", stop_reason="end_turn"),
        encoded(content=[{"type": "text", "text": "hi", "cache_control": {"type": "ephemeral"}}]),
        encoded(content=["hi", " "]),
        encoded(turn_id="", user_id=" ", ts="", name=None, voice=None, usage=None, metadata={}),
        encoded(tool_calls=[], reply_to="only an answer has one"),
        encoded(budget="a field of another type", unknown={"a": [1]}),
    ],
)
def test_variations_read_as_the_smallest_turn(value):
    assert decode(value) == read()


@pytest.mark.parametrize(("spelling", "role"), [("User", "user"), ("AI", "assistant")])
def test_roles(spelling, role):
    assert read(role=spelling).role == role


@pytest.mark.parametrize("role", ["system", "Developer"])
def test_a_system_turn_sets_the_prompt(role):
    assert read(role=role).overrides.system == "hi"


def test_ids_may_be_integers():
    turn = read(role="assistant", session_id=7, user_id=0, turn_id=2**70, reply_to=0)
    assert (turn.session_id, turn.user_id, turn.reply_to) == ("7", "0", "0")
    assert turn.turn_id == str(2**70)


@pytest.mark.parametrize(
    "ts",
    [
        NOON,
        int(NOON) * 1000,
        "1772625600",
        "1772625600000",
        "2026-03-04T12:00:00Z",
        "2026-03-04t12:00:00.000z",
        "2026-03-04T12:00:00.000000000Z",
        "2026-03-04 12:00",
        "2026-03-04 12:00:00 UTC",
        "2026-03-04T20:00:00+0800",
        "2026/3/4 7:00:00-05:00",
        "2026年3月4日 12:00",
        "20260304T120000Z",
    ],
)
def test_spellings_of_one_moment(ts):
    turn = read(ts=ts)
    assert (turn.ts, turn.day) == (NOON, "2026-03-04")


def test_the_day_is_the_writers_own():
    assert read(ts="2026-03-05T01:00:00+08:00").day == "2026-03-05"


def test_both_providers_usage_counts_the_whole_prompt():
    anthropic = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": 5}
    details = {"cached_tokens": 90}
    openai = {"prompt_tokens": 100, "completion_tokens": 5, "prompt_tokens_details": details}
    assert read(usage=anthropic).usage == read(usage=openai).usage == events.Usage(100, 5, 90, 0)


def test_metadata_becomes_text():
    assert read(metadata={"a": "b", "n": [1]}).metadata == {"a": "b", "n": "[1]"}


def test_the_other_types():
    assert read(type="END") == events.End(session_id="s1")
    assert read(type="revise", turn_id=3) == events.Revise(
        session_id="s1", turn_id="3", content="hi"
    )
    overrides = read(type="configure", budget=500, strategy="Window", format="OpenAI").overrides
    assert overrides == events.Overrides(None, 500, "window", "openai")
    assert read(type="erase", user_id="u") == events.Erase(session_id="s1", user_id="u")
    assert decode(b'{"type": "erase", "user_id": 5}') == events.EraseUser("5")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "the record is empty"),
        (b"", "the record is empty"),
        (b"hello", "not JSON"),
        (encoded()[:-1], "not JSON"),
        (b"[]", "expected a JSON object"),
        ('{"content": "你好"}'.encode("gbk"), "not UTF-8"),
        (encoded()[:-1] + b', "unknown": "\xff"}', "not UTF-8"),
        (encoded(content="x" * limits.RECORD_BYTES), "larger than 1,048,576 bytes"),
        (b'{"a":' * 100_000, "nested more than 64 deep"),
    ],
    ids=range(9),
)
def test_bytes_that_are_no_record(value, reason):
    error = refusal(value)
    assert (error.field, error.reason[: len(reason)]) == ("", reason)


def test_nesting_is_refused_just_past_its_limit():
    def nested(depth):
        return encoded()[:-1] + b', "extra": ' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"

    assert decode(nested(limits.NESTING)) == read()
    assert "nested" in refusal(nested(limits.NESTING + 1)).reason
    assert read(content="[" * 500).body.content == "[" * 500


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"session_id": None}, "session_id"),
        ({"session_id": " "}, "session_id"),
        ({"session_id": True}, "session_id"),
        ({"session_id": "s" * 257}, "session_id"),
        ({"turn_id": 10**300}, "turn_id"),
        ({"type": "secret"}, "type"),
        ({"type": ["secret"]}, "type"),
        ({"type": False}, "type"),
        ({"role": "secret"}, "role"),
        ({"role": "tool"}, "tool_call_id"),
        ({"content": None}, "content"),
        ({"content": 42}, "content"),
        ({"content": ["x"] * 1001}, "content"),
        ({"content": [{"type": "text", "text": 1}]}, "content[0].text"),
        ({"tool_calls": [{"id": "c", "function": {"name": "f"}}]}, "role"),
        ({"role": "assistant", "tool_calls": [{"id": "c"}]}, "tool_calls[0].function"),
        ({"ts": "03/04/2026 secret"}, "ts"),
        ({"ts": -1}, "ts"),
        ({"ts": NOON * 1e6}, "ts"),
        ({"voice": {"start_ms": "secret"}}, "voice.start_ms"),
        ({"usage": {"input_tokens": -1}}, "usage.input_tokens"),
        ({"metadata": {"secret": "x" * limits.METADATA_BYTES}}, "metadata"),
        ({"role": "system", "content": "x" * limits.SYSTEM_PROMPT_BYTES}, "content"),
        ({"type": "revise"}, "turn_id"),
        ({"type": "configure", "budget": 99}, "budget"),
        ({"type": "configure", "budget": 200_001}, "budget"),
        ({"type": "configure", "strategy": "secret"}, "strategy"),
        ({"type": "erase", "session_id": "", "user_id": "ann"}, "session_id"),
        ({"type": "erase", "session_id": None}, "session_id"),
    ],
)
def test_a_refusal_names_its_field_and_quotes_nothing(fields, field):
    error = refusal(encoded(**fields))
    assert error.field == field
    assert error.reason and "secret" not in error.reason


def test_a_refused_record_still_says_whose_it_is():
    assert claimed_ids(encoded(role="robot", user_id=5)) == ("s1", "5")
    assert claimed_ids(b"[") == claimed_ids(b"[]") == ("", "")


WORDS = st.sampled_from(
    """turn revise configure end erase user assistant tool system text image image_url document
    tool_use tool_result thinking base64 url c1 openai window 2026-03-04 data:image/png;base64,iVBO
    https://example.com/a.png""".split()  # noqa: SIM905
)
KEYS = st.sampled_from(
    """type role content session_id turn_id user_id ts name reply_to tool_calls tool_call_id usage
    function_call refusal audio interrupted metadata voice system budget strategy format text id
    source data url image_url media_type input function arguments tool_use_id start_ms end_ms final
    utterance_id confidence no_speech_prob input_tokens""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    WORDS | st.text(max_size=8) | st.none() | st.booleans() | st.integers() | st.floats(),
    lambda values: st.lists(values, max_size=3) | st.dictionaries(KEYS, values, max_size=4),
    max_leaves=8,
)
BLOCKS = st.builds(
    lambda kind, rest: {"text": "t", "id": "c1", "name": "f", "tool_use_id": "c1", **rest, **kind},
    st.fixed_dictionaries({"type": WORDS}),
    st.dictionaries(KEYS, VALUES, max_size=2),
)


def taken_or_refused(value):
    """Whatever the decoder lets through, the session can hold, save and send."""
    for provider in CHECKS:
        chat = Chat("s1", format=provider)
        chat.call("c1")
        try:
            if isinstance(decode(value), events.EraseUser):
                return
            chat.deliver((value, chat.record()[1]))
        except InvalidRecord as error:
            assert error.reason
            assert all(len(name) <= limits.ID_CHARACTERS for name in claimed_ids(value))
            return
        chat.wait(200)
        context = chat.user("and now?")
        assert as_object(build(chat.loaded()).context) == context
        CHECKS[chat.session.format](context.request)
        assert context.reply_to


@settings(max_examples=300)
@given(st.binary(max_size=40), st.integers(0, 60), st.integers(0, 4))
def test_arbitrary_bytes_in_a_record(noise, at, replaced):
    taken_or_refused(encoded()[:at] + noise + encoded()[at + replaced :])


@settings(max_examples=300)
@given(st.dictionaries(KEYS, VALUES, max_size=3))
def test_arbitrary_fields(fields):
    taken_or_refused(encoded(**fields))


@settings(max_examples=200)
@given(st.sampled_from(["user", "assistant", "tool", "system"]), st.lists(BLOCKS, max_size=3))
def test_arbitrary_blocks(role, content):
    taken_or_refused(encoded(role=role, content=content, tool_call_id="c1"))


@given(st.text("0123456789-/.:TZ+ 年月日٣", max_size=30) | st.floats() | st.integers())
def test_an_arbitrary_time_is_in_range_or_refused(ts):
    try:
        seconds = read(ts=ts).ts
    except InvalidRecord as error:
        assert error.field == "ts" or error.reason.startswith("not JSON")
    else:
        assert seconds is None or 0 <= seconds < 7.3e9


def test_a_whole_number_may_be_written_as_a_float():
    turn = read(role="user", content="hi", user_id=42.0, usage={"input_tokens": 5.0})
    assert (turn.user_id, turn.usage.input) == ("42", 5)
    assert read(type="configure", budget=2000.0).overrides.budget == 2000


@pytest.mark.parametrize("user_id", [4.2, 1e17])
def test_an_id_that_a_float_cannot_hold_exactly_is_refused(user_id):
    with pytest.raises(InvalidRecord, match="user_id"):
        read(role="user", content="hi", turn_id=1.0, user_id=user_id)
