"""The Vercel AI SDK's model messages and UI messages. They are only read."""

from typing import Any

from msgspec.structs import replace

from pipeline.providers import anthropic, media, openai, responses
from pipeline.providers.fields import ReadContent, as_text, dig, read_call, read_id
from pipeline.providers.message import Part
from pipeline.records.content import Block, ToolCall, ToolResult, is_reasoning, plain

# What a UI message holds for the screen alone.
_NOT_FOR_THE_MODEL = ("step-start", "source", "source-url", "source-document")
_Json = dict[str, Any]


def as_turn(record: _Json) -> _Json | None:
    """None if it is not a UI message, which has `parts` for its content."""
    if not isinstance(parts := record.get("parts"), list):
        return None
    return record | {"content": parts or record.get("content") or ""}


def read_block(kind: str, block: _Json, field: str, read_content: ReadContent) -> Part | None:
    """None for a part that is not this SDK's."""
    if kind in _NOT_FOR_THE_MODEL or kind.startswith("data-"):
        return ""
    match block:
        case {"type": "tool-call"}:
            return _read_call(block, block.get("toolName"), field)
        case {"type": "tool-result"}:
            result = _read_result(block, field, read_content)
            return replace(result, call_id=read_id(block, "toolCallId", field))
        case {"type": "tool-invocation", "toolInvocation": dict(invocation)}:
            return _read_invocation(invocation, invocation.get("toolName"), field)
        case {"toolCallId": _, "state": _}:
            name = block.get("toolName") or kind.removeprefix("tool-")
            return _read_invocation(block, name, field)
        case {"type": "reasoning", "text": str(thought)}:
            return _read_reasoning(thought, block)
        case {"type": "image", "image": str(data)}:
            return _read_media(data, "image/", field)
        case {"mediaType": str(media_type)} | {"mimeType": str(media_type)}:
            source, title = block.get("data") or block.get("url"), str(block.get("filename", ""))
            if isinstance(source, str):
                return replace(_read_media(source, media_type, field), title=title)
    return None


def with_loop_folded(parts: list[Part]) -> list[Part]:
    """One message may hold a whole tool loop. Each result takes its call and the text before it."""
    if not any(isinstance(part, ToolResult) for part in parts):
        return parts
    calls = {part.id: part for part in parts if isinstance(part, ToolCall)}
    paired = [
        replace(part, call=calls.pop(part.call_id))
        if isinstance(part, ToolResult) and part.call_id in calls
        else part
        for part in parts
    ]
    if not any(isinstance(part, ToolResult) and part.call for part in paired):
        return parts
    # Its reasoning is not kept, and without that only text is sure to be accepted.
    detached = any(map(is_reasoning, parts))
    folded: list[Part] = []
    said: list[str | Block] = []
    step = ""
    for part in paired:
        if isinstance(part, ToolResult):
            step = part.call_id if said or not step else step
            preface, said = plain(tuple(said)).strip(), []
            folded.append(replace(part, caller=step, preface=preface, detached=detached))
        elif not isinstance(part, ToolCall):
            said += [] if is_reasoning(part) else [part]
    return [*folded, *said, *calls.values()]


def _options(block: _Json, *keys: str) -> Any:
    holders = ("providerOptions", "providerMetadata", "callProviderMetadata")
    return next(filter(None, (dig(block, holder, *keys) for holder in holders)), None)


def _read_call(block: _Json, name: object, field: str) -> ToolCall:
    call = read_call(read_id(block, "toolCallId", field), block | {"name": name}, field)
    if signature := _options(block, "google", "thoughtSignature"):
        signed = {"extra_content": {"google": {"thought_signature": signature}}}
        return replace(call, format=openai.FORMAT, fields=signed)
    if item_id := _options(block, "openai", "itemId"):
        return replace(call, format=responses.FORMAT, fields={"id": item_id})
    return call


def _read_result(block: _Json, field: str, read_content: ReadContent) -> ToolResult:
    match output := block.get("output", block.get("result")):
        case {"type": "content", "value": list(parts)}:
            return ToolResult("", read_content(parts, f"{field}.output.value"))
        case {"type": "text" | "json" | "error-text" | "error-json" as kind, "value": value}:
            return ToolResult("", as_text(value), kind.startswith("error"))
        case {"type": "execution-denied"}:
            return ToolResult("", as_text(output), is_error=True)
    return ToolResult("", as_text(output), block.get("isError") is True)


def _read_invocation(block: _Json, name: object, field: str) -> ToolCall | ToolResult:
    """A UI message holds a call and its result in one part."""
    call = _read_call(block, name, field)
    if block.get("state") not in ("result", "output-available", "output-error"):
        return call
    failed = block["state"] == "output-error"
    output = block.get("errorText") if failed else block.get("output", block.get("result"))
    return ToolResult(call.id, as_text(output), failed, call)


def _read_reasoning(thought: str, block: _Json) -> Block:
    fields: _Json
    if data := _options(block, "anthropic", "redactedData"):
        format, fields = anthropic.FORMAT, {"type": "redacted_thinking", "data": data}
    elif signature := block.get("signature") or _options(block, "anthropic", "signature"):
        format, fields = anthropic.FORMAT, {"type": "thinking", "thinking": thought}
        fields["signature"] = signature
    elif item_id := _options(block, "openai", "itemId"):
        summary = [{"type": "summary_text", "text": thought}] if thought else []
        format, fields = responses.FORMAT, {"type": "reasoning", "id": item_id, "summary": summary}
        if encrypted := _options(block, "openai", "reasoningEncryptedContent"):
            fields["encrypted_content"] = encrypted
    else:
        format, fields = openai.FORMAT, {"reasoning_content": thought}
    return Block("reasoning", format=format, fields=fields)


def _read_media(data: str, media_type: str, field: str) -> Block:
    address = data if media.is_address(data) else f"data:{media_type};base64,{data}"
    read = media.read_image_url if media_type.startswith("image/") else media.read_file_url
    return read(address, field)
