"""The files that `send` and `replay` read."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipeline.cli.record_file import RecordFile
from pipeline.errors import SetupError

MESSAGES = [
    {"role": "user", "content": "订单 QX-70418\u2028到哪了？"},
    {"role": "assistant", "content": "It ships today."},
]
RECORDS = [{**message, "session_id": "log"} for message in MESSAGES]


def lines(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)


def entries(content, session=None, vendor=None):
    Path("log.json").write_bytes(content if isinstance(content, bytes) else content.encode())
    with RecordFile("log.json", session, vendor).entries(show_progress=False) as found:
        return list(found)


def read(content, **options):
    return [json.loads(entry.record) for entry in entries(content, **options)]


LAYOUTS = {
    "records": lines(RECORDS),
    "indented records": "\n".join(json.dumps(record, indent=2) for record in RECORDS),
    "an array on one line": json.dumps(MESSAGES),
    "an indented array": json.dumps(MESSAGES, indent=2),
    "an array with a message a line": "[\n" + ",\n".join(map(json.dumps, MESSAGES)) + "\n]",
    "a conversation": lines([{"messages": MESSAGES}]),
    "an indented conversation": json.dumps({"model": "m", "messages": MESSAGES}, indent=2),
    "an array of conversations": json.dumps([{"messages": MESSAGES}]),
}
SAVINGS = {
    "as it is": lambda text: text,
    "Windows line ends": lambda text: text.replace("\n", "\r\n"),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
    "a byte-order mark": lambda text: "\ufeff" + text,
    "empty lines": lambda text: "\n \n" + text.replace("\n", "\n\n\t\n"),
    "no last line end": str.rstrip,
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_records(layout, saving):
    assert read(SAVINGS[saving](LAYOUTS[layout])) == RECORDS


def test_each_conversation_is_a_session_of_its_own():
    named = {"session_id": "mine", "user_id": "u1", "messages": MESSAGES}
    records = read(lines([{"messages": MESSAGES}, named, {"messages": MESSAGES}]))
    assert [r["session_id"] for r in records] == ["log", "log", "mine", "mine", "log-2", "log-2"]
    assert [r.get("user_id") for r in records] == [None, None, "u1", "u1", None, None]


def test_a_request_keeps_its_system_prompt():
    first, *rest = read(lines([{"system": "Be brief.", "messages": MESSAGES}]))
    assert (first["role"], first["content"], rest) == ("system", "Be brief.", RECORDS)


def test_the_session_option_fills_only_what_is_missing():
    erasure = {"type": "erase", "user_id": "u1"}
    records = read(lines([MESSAGES[0], RECORDS[1], erasure]), session="given")
    assert [record.get("session_id") for record in records] == ["given", "log", None]


def test_a_broken_first_line_does_not_take_the_rest_along():
    found = entries('{"session_id": "log",\n' + lines(RECORDS))
    assert [entry.place for entry in found] == ["line 1", "line 2", "line 3"]
    assert [json.loads(entry.record) for entry in found[1:]] == RECORDS


def test_a_message_is_placed_by_line_and_number():
    places = [entry.place for entry in entries("\n" + lines([{"messages": MESSAGES}]))]
    assert places == ["line 2, message 1", "line 2, message 2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (lines(RECORDS).encode("utf-16"), "UTF-16"),
        (json.dumps(MESSAGES, indent=2)[:-2], "line 9: it ends early"),
        ("[\n" + "[" * 200_000, "too deep"),
        (f"```json\n{json.dumps(MESSAGES, indent=2)}\n```", "Line 1 is not JSON"),
    ],
    ids=["UTF-16", "cut short", "nested", "fenced"],
)
def test_a_file_that_cannot_be_read_names_the_cause(content, cause):
    with pytest.raises(SetupError, match=cause):
        entries(content)


def test_an_empty_file_is_remarked_on(capsys):
    assert (entries("\n"), capsys.readouterr().err) == ([], "The input is empty.\n")


def test_a_recognisers_events_become_speech():
    segments = [{"start": 0.0, "end": 1.5, "text": "um, hello"}]
    (record,) = read(json.dumps({"segments": segments}, indent=1), vendor="whisper")
    assert (record["content"], record["voice"]["end_ms"]) == ("um, hello", 1500)


@given(st.lists(st.sampled_from([*'[]{},:"\n\r \0é', '"messages"', '"role"', "1", "null"])))
def test_any_text_is_read_or_refused_with_a_reason(pieces):
    with suppress(SetupError):
        assert all(entry.record.strip() for entry in entries("".join(pieces)))


def test_a_terminal_shows_progress_and_the_output_stays_clean():
    Path("log.jsonl").write_text(lines({**RECORDS[0], "session_id": n} for n in range(300)))
    screen, terminal = pty.openpty()
    with Path("out.jsonl").open("wb") as output:
        command = [sys.executable, "-m", "pipeline", "replay", "log.jsonl"]
        env = {**os.environ, "TERM": "xterm"}
        process = subprocess.Popen(command, stdout=output, stderr=terminal, env=env)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as source:  # noqa: PTH123
        while chunk := source.read(4096):
            shown += chunk
    assert process.wait() == 0
    assert b"300 records" in shown
    contexts = map(json.loads, Path("out.jsonl").read_bytes().splitlines())
    assert [context["session_id"] for context in contexts] == [str(n) for n in range(300)]
