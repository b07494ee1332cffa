"""Any valid conversation that fits comes back as it was sent, cache markers aside."""

import itertools
import json

from hypothesis import given, settings
from hypothesis import strategies as st

from pipeline.context.build import build
from tests.support.chat import Chat
from tests.support.requests import PDF, photo, sendable

PNG = photo(2, 2)
PNG_URL = f"data:image/png;base64,{PNG['source']['data']}"
PDF_URL = f"data:application/pdf;base64,{PDF}"
NEW = {"type": "hologram", "depth": {"of": [1, None]}}

text = st.text(min_size=1, max_size=12).filter(str.strip) | st.sampled_from(
    [" padded ", "Order QX-70418.\n", "<think>Hm.</think> Yes", "你好", "<b>bold</b>"]
)
arguments = st.dictionaries(st.text(max_size=3), text | st.integers(-9, 9) | st.none(), max_size=2)


def shaped(**fields):
    """Each field is a value or a strategy."""
    return st.fixed_dictionaries(
        {k: v if isinstance(v, st.SearchStrategy) else st.just(v) for k, v in fields.items()}
    )


def some(*strategies, least=1):
    return st.lists(st.one_of(*strategies), min_size=least, max_size=3)


def document(**source):
    return {"type": "document", "source": source, "title": "Terms", "citations": {"enabled": True}}


@st.composite
def anthropic_conversation(draw):
    ids, said = (f"toolu_{n}" for n in itertools.count()), shaped(type="text", text=text)
    media = st.sampled_from(
        [
            PNG,
            {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}},
            {"type": "image", "source": {"type": "file", "file_id": "file_1"}},
            document(type="base64", media_type="application/pdf", data=PDF),
            document(type="text", media_type="text/plain", data="No refunds."),
            document(type="url", url="https://example.com/a.pdf"),
            document(type="file", file_id="file_2"),
        ]
    )
    thought = shaped(type="thinking", thinking=text, signature="c2ln") | shaped(
        type="redacted_thinking", data="ZGF0YQ=="
    )
    cited = shaped(
        type="text", text=text, citations=[{"type": "char_location", "cited_text": "No"}]
    )

    def opening():
        blocks = draw(some(thought, least=0))
        if draw(st.booleans()):
            use = {"type": "server_tool_use", "id": next(ids), "name": "web_search", "input": {}}
            blocks += [
                use,
                {"type": "web_search_tool_result", "tool_use_id": use["id"], "content": []},
            ]
        return blocks

    messages = [{"role": "user", "content": draw(some(said, media, st.just(NEW)))}]
    for _ in range(draw(st.integers(0, 5))):
        if draw(st.booleans()):
            answer, reply = draw(some(said, cited)), draw(some(said, media))
        else:
            uses = draw(some(shaped(type="tool_use", name="look", input=arguments)))
            uses = [use | {"id": next(ids)} for use in uses]
            answer = draw(st.permutations([*uses, *draw(some(said, least=0))]))
            result = shaped(type="tool_result", content=text | some(said, media, least=2))
            failure = st.sampled_from([{}, {"is_error": True}])
            reply = [draw(result) | draw(failure) | {"tool_use_id": use["id"]} for use in uses]
            reply += draw(some(said, least=0))
        messages.append({"role": "assistant", "content": [*opening(), *answer]})
        messages.append({"role": "user", "content": reply})
    return {"system": draw(some(said, least=0)), "messages": messages}


@st.composite
def openai_conversation(draw):
    said = shaped(type="text", text=text)
    media = st.sampled_from(
        [
            {"type": "image_url", "image_url": {"url": PNG_URL, "detail": "low"}},
            {"type": "image_url", "image_url": {"url": "https://example.com/a.png"}},
            {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF_URL}},
            {"type": "file", "file": {"file_id": "file-1"}},
            {"type": "input_audio", "input_audio": {"data": "UklGRg==", "format": "wav"}},
            NEW,
        ]
    )
    texts = text | some(said, least=2)
    name = st.sampled_from([{}, {"name": "Ada"}])
    reasoning = st.just({}) | shaped(reasoning_content=text | st.just(""))
    signed = st.sampled_from([{}, {"extra_content": {"google": {"thought_signature": "c2ln"}}}])
    function = shaped(
        type="function", function=shaped(name="f", arguments=arguments.map(json.dumps))
    )
    custom = shaped(type="custom", custom=shaped(name="sql", input=text))
    user = shaped(role="user", content=text | some(media) | some(said, media, least=2))
    messages = [draw(shaped(role=st.sampled_from(["system", "developer"]), content=texts))]
    for number in range(draw(st.integers(0, 6))):
        kind = draw(st.sampled_from(["user", "assistant", "calls", "system", "developer"]))
        if kind == "user":
            messages.append(draw(user) | draw(name))
        elif kind == "assistant":
            messages.append(draw(shaped(role=kind, content=texts)) | draw(name) | draw(reasoning))
        elif kind == "calls":
            calls = draw(some(function, custom))
            calls = [
                call | draw(signed) | {"id": f"functions.f:{n}"} for n, call in enumerate(calls)
            ]
            answer = {"role": "assistant", "content": draw(st.none() | text), "tool_calls": calls}
            messages.append(answer | draw(name) | draw(reasoning))
            for call in draw(st.permutations(calls)):
                messages.append(
                    {"role": "tool", "tool_call_id": call["id"], "content": draw(texts)}
                )
        else:
            messages.append({"role": kind, "content": f"Follow rule {number} too."})
    return {"messages": [*messages, draw(user)]}


@st.composite
def responses_conversation(draw):
    ids, said = (f"id_{n}" for n in itertools.count()), shaped(type="input_text", text=text)
    media = st.sampled_from(
        [
            {"type": "input_image", "image_url": PNG_URL, "detail": "high"},
            {"type": "input_image", "file_id": "file-1", "detail": "auto"},
            {"type": "input_file", "filename": "a.pdf", "file_data": PDF_URL},
            {"type": "input_file", "file_url": "https://example.com/a.pdf"},
        ]
    )
    content = text | some(media) | some(said, media, least=2)
    output = some(shaped(type="output_text", text=text, annotations=[]))
    items = [
        {"role": "developer", "content": draw(text)},
        {"role": "user", "content": draw(content)},
    ]
    for _ in range(draw(st.integers(0, 4))):
        if draw(st.booleans()):
            items.append(
                {"type": "reasoning", "id": next(ids), "summary": [], "encrypted_content": "x"}
            )
        if draw(st.booleans()):
            items.append({"type": "web_search_call", "id": next(ids), "status": "completed"})
        if draw(st.booleans()):
            message = shaped(type="message", role="assistant", status="completed", content=output)
            items += [draw(message) | {"id": next(ids)}, {"role": "user", "content": draw(content)}]
            continue
        function = shaped(type="function_call", name="f", arguments=arguments.map(json.dumps))
        calls = draw(some(function, shaped(type="custom_tool_call", name="sql", input=text)))
        calls = [call | {"id": next(ids), "call_id": next(ids)} for call in calls]
        items += calls
        items += [
            {"type": f"{call['type']}_output", "call_id": call["call_id"], "output": draw(content)}
            for call in calls
        ]
    return {"input": items}


def without_markers(value):
    if isinstance(value, list):
        return [without_markers(each) for each in value]
    if isinstance(value, dict):
        return {key: without_markers(each) for key, each in value.items() if key != "cache_control"}
    return value


def assert_comes_back(format, request):
    chat = Chat(format=format, budget=200_000)
    if request.get("system"):
        chat.send(role="system", content=request["system"])
    for message in request.get("messages") or request["input"]:
        context = chat.send(**message)
    assert without_markers(sendable(context).request) == request
    assert context.degraded == []
    assert build(chat.loaded()).context["request"] == context.request


@settings(max_examples=100)
@given(anthropic_conversation())
def test_anthropic(conversation):
    assert_comes_back("anthropic", conversation)


@settings(max_examples=100)
@given(openai_conversation())
def test_chat_completions(conversation):
    assert_comes_back("openai", conversation)


@settings(max_examples=100)
@given(responses_conversation())
def test_responses(conversation):
    assert_comes_back("responses", conversation)
