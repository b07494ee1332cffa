import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from pipeline.context.build import build
from pipeline.records.outbound import DeadLetter
from pipeline.records.schemas import schema_files
from tests.support.chat import Chat

FOLDER = Path(__file__).parents[2] / "schemas"


def validator(topic):
    schema = json.loads((FOLDER / f"{topic}.json").read_bytes())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


def test_the_files_are_what_the_generator_writes():
    stored = {path.name: path.read_text(encoding="utf-8") for path in FOLDER.glob("*.json")}
    assert stored == schema_files(), "run: python -m pipeline.records.schemas schemas"


@pytest.mark.parametrize(
    ("fields", "is_valid"),
    [
        ({"role": "user", "content": "hi", "voice": {"final": False}, "unknown": 1}, True),
        ({"type": "revise", "turn_id": 1, "content": ""}, True),
        ({"type": "configure", "budget": 2000}, True),
        ({"type": "end"}, True),
        ({"type": "erase"}, True),
        ({"content": "hi"}, False),
        ({"type": "configure", "budget": 1}, False),
    ],
)
def test_the_schema_of_turns(fields, is_valid):
    assert validator("chat.turns").is_valid({"session_id": "s1", **fields}) == is_valid


def test_what_is_published_fits_its_schema():
    chat = Chat()
    chat.user("my order number is QX-70418, a walnut desk")
    chat.small_talk(14)
    context = chat.user("where is the walnut desk")
    assert context.pinned and context.recalled
    validator("chat.context").validate(build(chat.session).context)
    place = {"topic": "chat.turns", "partition": 0, "offset": 1, "timestamp": 2.0}
    names = {"session_id": "", "user_id": "", "key": None}
    letter = DeadLetter(reason="not UTF-8", field="", original=b"\xff", **place, **names)
    validator("chat.turns.dlq").validate(msgspec.to_builtins(letter))
