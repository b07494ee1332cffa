"""Other tests trust these checks and this server, so each must refuse what the API refuses."""

import anthropic
import pytest

from devtools import anthropic_server as replies
from devtools.provider_rules import check_anthropic, check_openai, check_responses
from tests.support.requests import photo

TEXT = {"type": "text", "text": "Hello"}
MARKED = TEXT | {"cache_control": {"type": "ephemeral"}}
CALL = {"type": "tool_use", "id": "c1", "name": "look", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "c1", "content": ""}
THOUGHT = {"type": "thinking", "thinking": "Hmm.", "signature": "s"}
IMAGE = photo(2, 2)
FUNCTION = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
TOOL = {"role": "tool", "tool_call_id": "c1", "content": ""}
IMAGE_URL = {"type": "image_url", "image_url": {"url": "data:image/png;base64,aGk="}}


def user(*content):
    return {"role": "user", "content": list(content)}


def assistant(*content):
    return {"role": "assistant", "content": list(content)}


def calls(*functions):
    return {"role": "assistant", "content": None, "tool_calls": list(functions)}


ASK = {"model": "a-model", "max_tokens": 10, "messages": [user(TEXT)]}


def test_valid_requests_pass():
    turns = [assistant(TEXT), user(IMAGE), assistant(THOUGHT, CALL), user(RESULT), user(MARKED)]
    assert check_anthropic({"system": [MARKED], "messages": turns}) is None
    turns = [{"role": "system", "content": "Hi"}, user(TEXT, IMAGE_URL), calls(FUNCTION), TOOL]
    assert check_openai({"messages": turns}) is None


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([], "at least one"),
        ([user()], "must not be empty"),
        ([{"role": "user", "content": " \n"}], "whitespace"),
        ([user(TEXT), assistant(TEXT)], "last message"),
        ([{"role": "system", "content": "Hi"}, user(TEXT)], "role 'system'"),
        ([user(TEXT) | {"name": "Ada"}], "unknown key `name`"),
        ([assistant(CALL), user(TEXT)], "has no tool_result"),
        ([assistant(CALL), user(TEXT, RESULT)], "before other content"),
        ([user(RESULT)], "no open tool_use"),
        ([assistant(CALL), user(RESULT, RESULT)], "no open tool_use"),
        ([assistant(CALL), user(RESULT)] * 2, "not unique"),
        ([assistant(CALL | {"id": "c.1"}), user(RESULT)], "id must match"),
        ([assistant(CALL | {"input": "{}"}), user(RESULT)], "wrong type"),
        ([assistant(CALL), user(RESULT | {"content": [TEXT | {"text": ""}]})], "whitespace"),
        ([assistant(IMAGE), user(TEXT)], "type 'image'"),
        ([user(IMAGE | {"source": IMAGE["source"] | {"data": "?"}})], "not base64"),
        ([assistant(THOUGHT | {"signature": ""}, TEXT), user(TEXT)], "signature"),
        ([user(IMAGE | {"source": IMAGE["source"] | {"data": "aGk="}})], "not be processed"),
        ([user(photo(8001, 1))], "over 8000"),
        ([user(photo(2001, 1), *[IMAGE] * 20)], "over 2000"),
        ([assistant({"type": "web_search_tool_result", "tool_use_id": "s"}), user(TEXT)], "server"),
        ([user(*[MARKED] * 5)], "at most 4"),
    ],
)
def test_anthropic_refuses(messages, reason):
    with pytest.raises(AssertionError, match=reason):
        check_anthropic({"messages": messages})


@pytest.mark.parametrize(
    ("messages", "reason"),
    [
        ([calls()], "empty list"),
        ([{"role": "assistant", "content": None}], "content is required"),
        ([calls(FUNCTION)], "has no tool message"),
        ([calls(FUNCTION), user(TEXT), TOOL], "has no tool message"),
        ([TOOL], "no open call"),
        ([calls(FUNCTION, FUNCTION), TOOL, TOOL], "not unique"),
        ([calls(FUNCTION | {"id": "c" * 41})], "1 to 40"),
        ([calls(FUNCTION | {"function": {"name": "look", "arguments": {}}})], "wrong type"),
        ([calls(FUNCTION | {"function": {"name": "look", "arguments": "{"}})], "JSON object"),
        ([user(TEXT) | {"name": "Ada Byron"}], "name must match"),
        ([calls(FUNCTION), TOOL | {"content": [IMAGE_URL]}], "type 'image_url'"),
        ([user(MARKED)], "unknown key `cache_control`"),
    ],
)
def test_openai_refuses(messages, reason):
    with pytest.raises(AssertionError, match=reason):
        check_openai({"messages": messages})


@pytest.mark.parametrize(
    ("items", "reason"),
    [
        ([{"type": "function_call", "call_id": "c", **FUNCTION["function"]}], "no tool output"),
        ([{"type": "function_call_output", "call_id": "c", "output": ""}], "no tool call"),
        ([{"type": "reasoning", "summary": []}, {"role": "user", "content": "Hi"}], "followed it"),
        ([user(TEXT)], "type 'text'"),
    ],
)
def test_the_responses_api_refuses(items, reason):
    with pytest.raises(AssertionError, match=reason):
        check_responses({"input": items})


@pytest.fixture
def client(api):
    with anthropic.Anthropic(max_retries=0) as client:
        yield client


def with_schema(schema):
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"extra_body": {"temperature": 0}}, "temperature"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"messages": [user(RESULT)]}, "no open tool_use"),
        (with_schema({"type": "object", "properties": {}}), "additionalProperties"),
        (with_schema({"type": "array", "items": {"type": "string", "maxLength": 9}}), "maxLength"),
        (with_schema({"$ref": "#/$defs/a", "$defs": {"a": {"$ref": "#/$defs/a"}}}), "recursion"),
    ],
)
def test_the_server_answers_a_broken_rule_with_a_400(api, client, change, reason):
    with pytest.raises(anthropic.BadRequestError, match=reason):
        client.messages.create(**ASK | change)
    assert (len(api.requests), len(api.rejections)) == (0, 1)


def test_the_server_wants_its_thinking_back_after_the_same_history(api, client):
    api.play(replies.thinking("Hmm.", replies.tool_use("look", {}, "c1")))
    thought, call = (block.to_dict() for block in client.messages.create(**ASK).content)

    def send(question, *answer):
        return client.messages.create(
            **ASK | {"messages": [question, assistant(*answer), user(RESULT)]}
        )

    assert send(user(MARKED), thought, call).content
    with pytest.raises(anthropic.BadRequestError, match="needs its thinking"):
        send(user(TEXT), call)
    with pytest.raises(anthropic.BadRequestError, match="has changed"):
        send(user(TEXT, TEXT), thought, call)


def test_the_server_checks_the_key(client):
    with pytest.raises(anthropic.AuthenticationError):
        client.with_options(api_key="wrong").messages.create(**ASK)


def test_the_sdk_reads_the_script_and_then_the_default(api, client):
    api.play(replies.rate_limited(7), replies.overloaded(), replies.tool_use("look", {"at": 1}))
    api.default = lambda request: f"You asked {request['model']}, and it streams too."
    with pytest.raises(anthropic.RateLimitError) as raised:
        client.messages.create(**ASK)
    assert raised.value.response.headers["retry-after"] == "7"
    with pytest.raises(anthropic.OverloadedError):
        client.messages.create(**ASK)
    message = client.messages.create(**ASK)
    assert (message.stop_reason, message.content[0].input) == ("tool_use", {"at": 1})
    assert message.usage.input_tokens > 0
    with client.messages.stream(**ASK) as stream:
        assert stream.get_final_text() == "You asked a-model, and it streams too."
