"""Whole responses, and messages as LangChain and the Vercel AI SDK dump them."""

import pytest
from openai.types.responses import Response

from pipeline.application.records import answer_records, checked
from pipeline.records.events import Usage
from tests.support.chat import Chat
from tests.support.requests import FORMATS, blocks, sendable, texts

CALL = {"name": "seats", "args": {"row": 4}, "id": "c1", "type": "tool_call"}
LANGCHAIN = [
    {"type": "human", "content": "Any seats?", "additional_kwargs": {}, "name": None},
    {"type": "ai", "content": "", "tool_calls": [CALL], "invalid_tool_calls": []},
    {"type": "tool", "content": "two", "tool_call_id": "c1", "status": "success"},
]
PART = {"toolCallId": "c1", "toolName": "seats"}
ASKED = {"role": "user", "content": "Any seats?"}
USE = {"type": "tool_use", "id": "c1", "name": "seats", "input": {"row": 4}}
CONVERSATIONS = {
    "model_dump": LANGCHAIN,
    "message_to_dict": [{"type": each["type"], "data": each} for each in LANGCHAIN],
    "dumpd": [{"lc": 1, "type": "constructor", "id": [], "kwargs": each} for each in LANGCHAIN],
    "calls given twice": [
        ASKED,
        {"role": "ai", "content": [USE], "tool_calls": [CALL]},
        LANGCHAIN[2],
    ],
    "model messages": [
        ASKED,
        {"role": "assistant", "content": [{"type": "tool-call", **PART, "input": {"row": 4}}]},
        {
            "role": "tool",
            "content": [
                {"type": "tool-result", **PART, "output": {"type": "text", "value": "two"}}
            ],
        },
    ],
    "UI messages": [
        {"role": "user", "parts": [{"type": "text", "text": "Any seats?"}]},
        {
            "role": "assistant",
            "parts": [
                {"type": "step-start"},
                {
                    "type": "tool-seats",
                    "toolCallId": "c1",
                    "state": "output-available",
                    "input": {"row": 4},
                    "output": "two",
                },
            ],
        },
    ],
    "items": [
        ASKED,
        {"type": "function_call", "call_id": "c1", "name": "seats", "arguments": '{"row":4}'},
        {"type": "function_call_output", "call_id": "c1", "output": "two"},
    ],
}


@pytest.mark.parametrize("format", FORMATS)
@pytest.mark.parametrize("shape", CONVERSATIONS)
def test_a_call_is_paired_with_its_result_and_a_reply_is_due(shape, format):
    chat = Chat(format=format)
    for message in CONVERSATIONS[shape]:
        context = chat.send(**message)
    said = [text.replace(": ", ":") for text in texts(sendable(context).request)]
    assert (said, context.degraded) == (["Any seats?", "seats", '{"row":4}', "two"], [])


def test_a_ui_message_that_holds_a_whole_loop_keeps_its_order():
    done = {"type": "tool-seats", "state": "output-available", "input": {}, "output": "two"}
    step = {"type": "step-start"}
    calls = [done | {"toolCallId": f"c{number}"} for number in range(3)]
    chat = Chat(format="openai")
    chat.send(**ASKED)
    chat.send(
        role="assistant", parts=[step, "Let me see.", *calls[:2], step, calls[2], step, "Two."]
    )
    messages = sendable(chat.user("Thanks.")).request["messages"][1:-1]
    assert [each["content"] for each in messages] == [
        "Let me see.",
        "two",
        "two",
        None,
        "two",
        "Two.",
    ]


def test_langchains_failed_result_stays_failed():
    chat = Chat()
    for message in [*LANGCHAIN[:2], LANGCHAIN[2] | {"status": "error"}]:
        context = chat.send(**message)
    assert blocks(context)[-1]["is_error"]


def test_a_response_of_the_responses_api_comes_back_whole():
    said = [{"type": "output_text", "text": "One moment.", "annotations": []}]
    output = [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"},
        {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": said},
        {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "f", "arguments": "{}"},
    ]
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"input_tokens": 100, "output_tokens": 5, "input_tokens_details": details}
    response = Response.construct(object="response", output=output, usage=usage, reasoning={})
    chat = Chat(format="responses")
    (record,) = answer_records(response, "s", chat.send(**ASKED).reply_to)
    assert checked(record)[0].usage == Usage(100, 5, 60, 30)
    chat.send(**record)
    assert sendable(chat.result("c1")).request["input"][1:-1] == output


def test_numbers_and_flags_may_be_in_quotes():
    voice = {"start_ms": " 250", "end_ms": "", "confidence": "0.9", "end_of_turn": "TRUE"}
    record = {"session_id": "007", "role": "user", "content": "12", "voice": voice}
    turn, _ = checked(record | {"usage": {"input_tokens": "40"}})
    assert (turn.voice.start_ms, turn.voice.end_ms, turn.voice.confidence) == (250, None, 0.9)
    assert (turn.voice.end_of_turn, turn.usage.input) == (True, 40)
    assert (turn.session_id, turn.body.content) == ("007", "12")
    assert (
        checked({"type": "configure", "session_id": 1, "budget": "900"})[0].overrides.budget == 900
    )


@pytest.mark.parametrize("format", FORMATS)
def test_the_output_of_a_built_in_tool_asks_for_a_valid_reply_in_any_format(format):
    items = [
        {"type": "shell_call", "call_id": "c1", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c1", "output": [{"stdout": "a.txt"}]},
    ]
    chat = Chat(format=format)
    chat.send(**ASKED)
    chat.bot("I will look.")
    context = sendable([chat.send(**item) for item in items][-1])
    if format == "responses":
        assert (context.request["input"][2:], context.degraded) == (items, [])
    else:
        assert (texts(context.request)[-1], context.degraded) == (
            "[shell_call_output]",
            ["altered"],
        )
