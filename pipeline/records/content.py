"""A message's content in one shape, whichever provider's it came in."""

import binascii
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from pipeline.records import limits
from pipeline.records.errors import InvalidRecord

IMAGE_PLACEHOLDER = "[image]"
# The types that providers take, by how their files start in base64.
_IMAGE_TYPES = {
    "/9j/": "image/jpeg",
    "iVBO": "image/png",
    "R0lG": "image/gif",
    "UklG": "image/webp",
}
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")
# Thinking is bound to the history before it, which compaction changes.
_THINKING = ("thinking", "redacted_thinking", "reasoning", "compaction")
# Tools that the provider ran itself. The answer after them says what they found.
_SERVER_TOOLS = ("_tool_use", "_tool_result")


class Image(Struct, omit_defaults=True):
    """Base64 `data` with its `media_type`, or a `url`."""

    media_type: str = ""
    data: str = ""
    url: str = ""


Content = str | tuple[str | Image, ...]


class ToolCall(Struct):
    """`arguments` is JSON text, and may be malformed."""

    id: str
    name: str
    arguments: str


class ToolResult(Struct, omit_defaults=True):
    """The session fills in the `call` that this answers, and the id of the turn that made it."""

    call_id: str
    content: Content
    is_error: bool = False
    call: ToolCall | None = None
    caller: str = ""


class Body(NamedTuple):
    content: Content
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()


def plain(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part if isinstance(part, str) else IMAGE_PLACEHOLDER for part in content)


def read_body(content: object, field: str = "content") -> Body:
    if content is None or isinstance(content, str):
        return Body(content or "")
    if not isinstance(content, list):
        raise InvalidRecord("expected text or a list of blocks", field)
    if len(content) > limits.BLOCKS:
        raise InvalidRecord(f"more than {limits.BLOCKS:,} blocks", field)
    parts: list[str | Image] = []
    calls: list[ToolCall] = []
    results: list[ToolResult] = []
    for index, block in enumerate(content):
        item = _read_block(block, f"{field}[{index}]")
        if isinstance(item, ToolCall):
            calls.append(item)
        elif isinstance(item, ToolResult):
            results.append(item)
        elif isinstance(item, Image) or item.strip():
            parts.append(item)
    has_image = any(isinstance(part, Image) for part in parts)
    return Body(tuple(parts) if has_image else plain(tuple(parts)), tuple(calls), tuple(results))


def read_openai_calls(calls: Sequence[dict[str, Any]]) -> tuple[ToolCall, ...]:
    read = []
    for index, call in enumerate(calls):
        field = f"tool_calls[{index}]"
        function = call.get("function") or call.get("custom")
        if not isinstance(function, dict):
            raise InvalidRecord("expected an object", f"{field}.function")
        read.append(read_call(_id(call, "id", field), function, f"{field}.function"))
    return tuple(read)


def read_call(call_id: str, function: dict[str, Any], field: str) -> ToolCall:
    name = _NOT_IN_A_NAME.sub("_", _text(function, "name", field)[:64]) or "tool"
    arguments = function.get("arguments", function.get("input"))
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode({} if arguments is None else arguments).decode()
    return ToolCall(call_id, name, arguments)


def _read_block(block: object, field: str) -> str | Image | ToolCall | ToolResult:
    if isinstance(block, str):
        return block
    if not isinstance(block, dict):
        raise InvalidRecord("expected a block", field)
    match _text(block, "type", field):
        case "text" | "input_text" | "output_text":
            return _text(block, "text", field)
        case "refusal":
            return _text(block, "refusal", field)
        case "image" | "document" as kind:
            return _read_source(kind, block.get("source"), f"{field}.source")
        case "input_image" if block.get("image_url") is None:
            return IMAGE_PLACEHOLDER
        case "image_url" | "input_image":
            image = block.get("image_url")
            holder = image if isinstance(image, dict) else {"url": image}
            return _read_image_url(holder, f"{field}.image_url")
        case "tool_use":
            return read_call(_id(block, "id", field), block, field)
        case "tool_result":
            body = read_body(block.get("content"), f"{field}.content")
            failed = block.get("is_error") is True
            return ToolResult(_id(block, "tool_use_id", field), body.content, failed)
        case "search_result":
            return plain(read_body(block.get("content"), f"{field}.content").content)
        case "compaction" if isinstance(block.get("content"), str):
            return _text(block, "content", field)
        case other:
            return "" if other in _THINKING or other.endswith(_SERVER_TOOLS) else f"[{other[:40]}]"


def _read_source(kind: str, source: object, field: str) -> str | Image:
    if not isinstance(source, dict):
        raise InvalidRecord("expected an object", field)
    match kind, source.get("type"):
        case "image", "base64":
            media_type = _text(source, "media_type", field)
            return _inline_image(media_type, _text(source, "data", field), f"{field}.data")
        case "image", "url":
            return _read_image_url(source, field)
        case "document", "text":
            return _text(source, "data", field)
        case "document", "content":
            return plain(read_body(source.get("content"), f"{field}.content").content)
    return f"[{kind}]"


def _read_image_url(holder: dict[str, Any], field: str) -> str | Image:
    url = _text(holder, "url", field)
    if inline := _DATA_URL.match(url):
        return _inline_image(inline[1], url[inline.end() :], f"{field}.url")
    return Image(url=url) if url.startswith(("https://", "http://")) else IMAGE_PLACEHOLDER


def _inline_image(media_type: str, data: str, field: str) -> str | Image:
    """One image that a provider refuses would spoil every request until it left the window."""
    data = "".join(data.split())
    try:
        binascii.a2b_base64(data, strict_mode=True)
    except ValueError:
        raise InvalidRecord("expected base64", field) from None
    media_type = _IMAGE_TYPES.get(data[:4], media_type.lower().replace("/jpg", "/jpeg"))
    usable = data and media_type in _IMAGE_TYPES.values()
    return Image(media_type, data) if usable else IMAGE_PLACEHOLDER


def _text(holder: dict[str, Any], key: str, field: str) -> str:
    value = holder.get(key)
    if not isinstance(value, str):
        raise InvalidRecord("expected text", f"{field}.{key}")
    return value


def _id(holder: dict[str, Any], key: str, field: str) -> str:
    text = str(holder[key]) if type(holder.get(key)) is int else _text(holder, key, field)
    if len(text) > limits.ID_CHARACTERS:
        raise InvalidRecord(f"longer than {limits.ID_CHARACTERS} characters", f"{field}.{key}")
    return text
