"""A request for OpenAI's Chat Completions, which caches a prefix with no marker."""

from typing import Any

from pipeline.context.messages import Message
from pipeline.records.content import Image, ToolCall, ToolResult, plain


def openai_request(system: str, messages: list[Message], recall: str) -> dict[str, Any]:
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
