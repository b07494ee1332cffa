"""A request for Anthropic's Messages API."""

from typing import Any, assert_never

from pipeline.context.messages import Message, Part
from pipeline.records.content import Image, ToolCall, ToolResult
from pipeline.session.pricing import call_input

_MARKER = {"type": "ephemeral"}
# A marker finds the last request's cache entry only within 20 blocks of itself.
_LOOK_BACK = 20


def anthropic_request(system: str, messages: list[Message], recall: str) -> dict[str, Any]:
    contents = [
        [{"type": "text", "text": p} if isinstance(p, str) else _block(p) for p in message.parts]
        for message in messages
    ]
    if contents:
        _mark(contents[-1])
    # The last request ended two messages ago. Many parallel tool calls can put that out of reach.
    if len(contents) > 2 and len(contents[-1]) + len(contents[-2]) >= _LOOK_BACK:
        _mark(contents[-3])
    if recall:
        contents[-1].append({"type": "text", "text": recall})
    prompt = [{"type": "text", "text": system, "cache_control": _MARKER}] if system.strip() else []
    return {
        "system": prompt,
        "messages": [
            {"role": message.role, "content": content}
            for message, content in zip(messages, contents, strict=True)
        ],
    }


def _mark(blocks: list[dict[str, Any]]) -> None:
    blocks[-1]["cache_control"] = _MARKER


def _block(part: Part) -> dict[str, Any]:
    match part:
        case str():
            return {"type": "text", "text": part}
        case Image(url=""):
            source = {"type": "base64", "media_type": part.media_type, "data": part.data}
            return {"type": "image", "source": source}
        case Image():
            return {"type": "image", "source": {"type": "url", "url": part.url}}
        case ToolCall():
            return {"type": "tool_use", "id": part.id, "name": part.name, "input": call_input(part)}
        case ToolResult():
            return _result(part)
    assert_never(part)


def _result(result: ToolResult) -> dict[str, Any]:
    block: dict[str, Any] = {"type": "tool_result", "tool_use_id": result.call_id}
    if not isinstance(result.content, str):
        block["content"] = [_block(part) for part in result.content if part != ""]
    elif result.content.strip():
        block["content"] = result.content
    elif result.is_error:
        block["content"] = "error"
    if result.is_error:
        block["is_error"] = True
    return block
