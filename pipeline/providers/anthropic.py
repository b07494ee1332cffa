"""Anthropic's Messages API."""

from collections.abc import Callable
from typing import Any, assert_never

from pipeline.errors import InvalidRecord
from pipeline.providers.fields import (
    read_call,
    read_id,
    read_image_url,
    read_inline_image,
    read_text,
)
from pipeline.providers.message import Message, Part
from pipeline.records.content import Body, Image, ToolCall, ToolResult, call_input, plain
from pipeline.records.events import Usage
from pipeline.records.inbound import ReportedUsage

ReadBody = Callable[[object, str], Body]

# A marker finds the last request's cache entry only within 20 blocks of itself.
_LOOK_BACK = 20
# Thinking is bound to the history before it, which compaction changes.
_THINKING = ("thinking", "redacted_thinking", "compaction")
# Tools that the provider ran itself. The answer after them says what they found.
_SERVER_TOOLS = ("_tool_use", "_tool_result")


def read_block(kind: str, block: dict[str, Any], field: str, read_body: ReadBody) -> Part | None:
    """None for a kind that is not Anthropic's. `read_body` reads the content inside a block."""
    match kind:
        case "text":
            return read_text(block, "text", field)
        case "image" | "document":
            return _read_source(kind, block.get("source"), f"{field}.source", read_body)
        case "tool_use":
            return read_call(read_id(block, "id", field), block, field)
        case "tool_result":
            body = read_body(block.get("content"), f"{field}.content")
            failed = block.get("is_error") is True
            return ToolResult(read_id(block, "tool_use_id", field), body.content, failed)
        case "search_result":
            return plain(read_body(block.get("content"), f"{field}.content").content)
        case "compaction" if isinstance(block.get("content"), str):
            return read_text(block, "content", field)
    return "" if kind in _THINKING or kind.endswith(_SERVER_TOOLS) else None


def read_usage(usage: ReportedUsage) -> Usage:
    read, written = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    whole = (usage.input_tokens or 0) + read + written
    return Usage(whole, usage.output_tokens or 0, read, written)


def render_request(system: str, messages: list[Message], recall: str) -> dict[str, Any]:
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
    prompt = [{"type": "text", "text": system}] if system.strip() else []
    if prompt:
        _mark(prompt)
    return {
        "system": prompt,
        "messages": [
            {"role": message.role, "content": content}
            for message, content in zip(messages, contents, strict=True)
        ],
    }


def _read_source(kind: str, source: object, field: str, read_body: ReadBody) -> str | Image:
    if not isinstance(source, dict):
        raise InvalidRecord("expected an object", field)
    match kind, source.get("type"):
        case "image", "base64":
            media_type = read_text(source, "media_type", field)
            return read_inline_image(media_type, read_text(source, "data", field), f"{field}.data")
        case "image", "url":
            return read_image_url(source, field)
        case "document", "text":
            return read_text(source, "data", field)
        case "document", "content":
            return plain(read_body(source.get("content"), f"{field}.content").content)
    return f"[{kind}]"


def _mark(blocks: list[dict[str, Any]]) -> None:
    blocks[-1]["cache_control"] = {"type": "ephemeral"}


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
