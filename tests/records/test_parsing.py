import pytest

from pipeline.application.records import checked
from pipeline.errors import InvalidRecord
from pipeline.records.parsing import parse_json


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (rb'"So good \ud83c"', "So good \ufffd"),
        (rb'"\uDE00 \ud83d\ud83d\ude00"', "\ufffd \ufffd😀"),
        (rb'"\\ud83d \\\ud83d"', "\\ud83d \\\ufffd"),
        ('"\ud83d \ud83d\ude00"'.encode(errors="surrogatepass"), "\ufffd 😀"),
    ],
)
def test_half_an_emoji_becomes_a_replacement_character(value, text):
    assert parse_json(value) == text


def test_an_application_may_send_half_an_emoji():
    event, value = checked({"session_id": "s", "role": "user", "content": "好 😀 \ud83d"})
    assert event.body.content == parse_json(value)["content"] == "好 😀 \ufffd"


@pytest.mark.parametrize("schema_id", [1, 10, 123, 255, 100_001])
def test_schema_registrys_prefix_is_passed_over(schema_id):
    assert parse_json(b"\0" + schema_id.to_bytes(4) + b'{"a": 1}') == {"a": 1}


def test_avro_is_named_as_the_cause():
    with pytest.raises(InvalidRecord, match="Avro"):
        parse_json(b"\0\0\0\0\x07\x04s1\x08user")
