"""Files as other tools write them give the records that a clean file would."""

import json
from pathlib import Path

import pytest

from pipeline.cli.record_file import RecordFile
from pipeline.decoding import decode
from pipeline.errors import SetupError

ASKED, ANSWERED = 'Is the "Alba" desk in,\nor not; 有货吗？', "Two are left."
MESSAGES = [{"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWERED}]
RECORDS = [{**message, "session_id": "c7"} for message in MESSAGES]
SHAREGPT = [{"from": "human", "value": ASKED}, {"from": "gpt", "value": ANSWERED}]
CELL = '"' + ASKED.replace('"', '""') + '"'


def read(content, name="log.json"):
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    with RecordFile(name, None, None).entries(show_progress=False) as found:
        return [json.loads(entry.record) for entry in found]


def lines(*values):
    return "\n".join(map(json.dumps, values))


def sessions(content):
    return [record["session_id"] for record in read(content)]


def table(header="session_id,role,content", delimiter=","):
    rows = [header.split(","), ["c7", "user", CELL], ["c7", "assistant", ANSWERED]]
    return "".join(delimiter.join(row) + "\n" for row in rows)


TABLES = {
    "commas": table(),
    "semicolons": table(delimiter=";"),
    "tabs": table(delimiter="\t"),
    "spaces after commas": table(delimiter=", "),
    "from Excel": "\ufeffsep=,\r\n" + table().replace("\n", "\r\n") + ",,\r\n\r\n",
    "a title": "Chats, March\n\n" + table(),
    "other names": table("Conversation ID, Sender ,MESSAGE"),
    "Chinese": table("会话ID,角色,内容").replace("user", "客户").replace("assistant", "客服"),
    "a repeated header": table() + "session_id,role,content\n",
}


@pytest.mark.parametrize("name", ["log.csv", "log.txt"])
@pytest.mark.parametrize("saved", TABLES)
def test_a_table_gives_its_turns(saved, name):
    assert read(TABLES[saved], name) == RECORDS


def test_a_tables_other_columns():
    text = 'Role,Text,Date,Time,User ID,Metadata,Mood\nuser,007,2026/3/4,9:30,,"{""a"": 1}",glad'
    fields = {"ts": "2026/3/4 9:30", "metadata": {"a": 1}, "session_id": "log"}
    assert read(text, "log.csv") == [{"role": "user", "content": "007", **fields}]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("c7,user,Yes, please", "more cells"),
        ("and a second line", "fewer cells"),
        ("1.23457E+17,user,hi", "session_id: a spreadsheet has rounded it"),
    ],
)
def test_a_broken_row_costs_only_itself(row, cause, capsys):
    assert read(table() + row, "log.csv") == RECORDS
    assert capsys.readouterr().err.startswith(f"line 5: {cause}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("who,what\nuser,hi\n", "columns role and content"),
        (table() + 'c7,user,"oops\nc7,user,hi\n', "line 5 has a stray quote"),
        (table().encode("gbk"), "Line 2 is not UTF-8"),
        (b"PK\x03\x04\x14\0\0\0", "workbook"),
    ],
)
def test_a_table_that_cannot_be_read_names_the_cause(content, cause):
    with pytest.raises(SetupError, match=cause):
        read(content, "log.csv")


@pytest.mark.parametrize(
    "conversation",
    [
        {"id": "c7", "conversations": SHAREGPT},
        [{"id": "c7", "conversations": SHAREGPT}],
        {"conversations": [{"chatId": "c7", "messages": MESSAGES}]},
        {"conversation_id": "c7", "conversation": MESSAGES},
        {"session_id": "c7", "input": {"messages": MESSAGES[:1]}, "preferred_output": MESSAGES[1:]},
        {"session_id": "c7", "prompt": ASKED, "completion": ANSWERED},
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_a_data_sets_conversation_gives_its_turns(conversation, indent):
    assert read(json.dumps(conversation, indent=indent)) == RECORDS


def test_a_sharegpt_call_is_paired_with_its_result():
    call = {"from": "function_call", "value": '{"name": "stock", "arguments": {"item": "desk"}}'}
    found = read(lines({"conversations": [call, {"from": "observation", "value": "2"}]}))
    asked, answered = (decode(json.dumps(record).encode()).body for record in found)
    assert (asked.calls[0].name, json.loads(asked.calls[0].arguments)) == (
        "stock",
        {"item": "desk"},
    )
    assert answered.results[0].call_id == asked.calls[0].id


@pytest.mark.parametrize("key", ["conversation_id", "sessionId", "Thread ID", "chat_id", "session"])
@pytest.mark.parametrize("layout", [lambda values: lines(*values), json.dumps])
def test_other_names_for_the_session_keep_conversations_apart(key, layout):
    assert sessions(layout([{key: name, **MESSAGES[0]} for name in "aba"])) == ["a", "b", "a"]


def test_the_user_and_the_tenant_are_spelled_as_the_session_is():
    (record,) = read(lines({"sessionId": "a", "userId": "u", "tenantId": "t", **MESSAGES[0]}))
    assert (record["user_id"], record["tenant_id"]) == ("u", "t")


def test_a_session_id_comes_before_any_other_name():
    messages = [{"thread_id": "t", **MESSAGES[0]}]
    assert sessions(lines({"session_id": "s", "messages": messages})) == ["s"]


def test_erasing_a_conversation_does_not_erase_its_user():
    assert sessions(lines({"type": "erase", "user_id": "u", "conversation_id": "a"})) == ["a"]


def test_conversations_that_share_an_id_stay_apart():
    found = sessions(lines(*({"id": n, "conversations": SHAREGPT[:1]} for n in ("a-2", "a", "a"))))
    assert found == ["a-2", "a", "a-3"]


def test_a_field_that_may_name_conversations_is_remarked_on(capsys):
    assert sessions(json.dumps([{"ticket_id": n, **MESSAGES[0]} for n in range(3)])) == ["log"] * 3
    (note,) = capsys.readouterr().err.splitlines()
    assert note.startswith("line 1, message 2: ticket_id changes")


@pytest.mark.parametrize("layout", [lambda items: items, lambda items: {"input": items}])
def test_items_with_a_type_and_no_role_pass_untouched(layout):
    items = [
        {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}", "id": "fc1"},
        {"type": "custom_tool_call", "call_id": "c2", "input": [{"a": 1}]},
        {"type": "human", "data": {"content": "hi"}},
    ]
    assert read(json.dumps(layout(items))) == [{**item, "session_id": "log"} for item in items]


def test_half_an_emoji_does_not_hide_a_conversation():
    (record,) = read(json.dumps([{"role": "user", "content": "Lovely \ud83c"}], indent=1))
    assert record["content"] == "Lovely \ufffd"
