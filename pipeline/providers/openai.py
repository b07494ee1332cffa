"""OpenAI's Chat Completions, which caches a prefix with no marker."""

from collections.abc import Sequence
from typing import Any

from pipeline.errors import InvalidRecord
from pipeline.providers.fields import read_call, read_id, read_image_url, read_text
from pipeline.providers.message import Message, Part
from pipeline.records import limits
from pipeline.records.content import IMAGE_PLACEHOLDER, Image, ToolCall, ToolResult, plain
from pipeline.records.events import Usage
from pipeline.records.inbound import ReportedUsage


def read_block(kind: str, block: dict[str, Any], field: str) -> Part | None:
    """None for a kind that is not OpenAI's."""
    match kind:
        case "input_text" | "output_text":
            return read_text(block, "text", field)
        case "refusal":
            return read_text(block, "refusal", field)
        case "input_image" if block.get("image_url") is None:
            return IMAGE_PLACEHOLDER
        case "image_url" | "input_image":
            image = block.get("image_url")
            holder = image if isinstance(image, dict) else {"url": image}
            return read_image_url(holder, f"{field}.image_url")
        case "reasoning":
            return ""
    return None


def read_calls(calls: Sequence[dict[str, Any]]) -> tuple[ToolCall, ...]:
    read = []
    for index, call in enumerate(calls):
        field = f"tool_calls[{index}]"
        function = call.get("function") or call.get("custom")
        if not isinstance(function, dict):
            raise InvalidRecord("expected an object", f"{field}.function")
        read.append(read_call(read_id(call, "id", field), function, f"{field}.function"))
    return tuple(read)


def read_function_call(function: dict[str, Any]) -> ToolCall:
    """The older shape, which pairs a call and its result by the function's name."""
    return read_call(str(function.get("name"))[: limits.ID_CHARACTERS], function, "function_call")


def read_usage(usage: ReportedUsage) -> Usage | None:
    """None if it is not OpenAI's."""
    if usage.prompt_tokens is None:
        return None
    cached = usage.prompt_tokens_details.cached_tokens if usage.prompt_tokens_details else 0
    return Usage(usage.prompt_tokens, usage.completion_tokens or 0, cached or 0, 0)


def render_request(system: str, messages: list[Message], recall: str) -> dict[str, Any]:
    rendered: list[dict[str, Any]] = []
    if system.strip():
        rendered.append({"role": "system", "content": system})
    for message in messages:
        parts = [*message.parts, recall] if recall and message is messages[-1] else message.parts
        said: list[str | Image] = []
        calls: list[dict[str, Any]] = []
        for part in parts:
            if isinstance(part, ToolResult):
                result = plain(part.content)
                rendered.append({"role": "tool", "tool_call_id": part.call_id, "content": result})
            elif isinstance(part, ToolCall):
                function = {"name": part.name, "arguments": part.arguments}
                calls.append({"id": part.id, "type": "function", "function": function})
            else:
                said.append(part)
        if said or calls:
            rendered.append(_message(message.role, said, calls))
    return {"messages": rendered}


def _message(role: str, said: list[str | Image], calls: list[dict[str, Any]]) -> dict[str, Any]:
    lone_text = len(said) == 1 and isinstance(said[0], str)
    content = said[0] if lone_text else [_part(part) for part in said] or None
    rendered: dict[str, Any] = {"role": role, "content": content}
    if calls:
        rendered["tool_calls"] = calls
    return rendered


def _part(part: str | Image) -> dict[str, Any]:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    url = part.url or f"data:{part.media_type};base64,{part.data}"
    return {"type": "image_url", "image_url": {"url": url}}
