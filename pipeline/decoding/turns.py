"""Reads a turn, in any provider's shape."""

from typing import Any

import msgspec

from pipeline.decoding.fields import convert, envelope, optional_id, required_id
from pipeline.errors import InvalidRecord
from pipeline.providers import anthropic, openai
from pipeline.providers.reading import read_body
from pipeline.records import events, inbound, limits
from pipeline.records.content import Body, ToolResult, plain
from pipeline.records.timestamps import read_timestamp

_ROLES: dict[str, events.Role] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}
_SYSTEM_ROLES = ("system", "developer")


def read_turn(fields: dict[str, Any]) -> events.NewTurn | events.Configure:
    if fields["type"] == "preview":
        fields.setdefault("role", "user")
    record = convert(fields, inbound.TurnRecord)
    spelling = record.role.strip().lower()
    if spelling not in _ROLES and spelling not in _SYSTEM_ROLES:
        raise InvalidRecord("expected user, assistant, tool or system", "role")
    role = _ROLES.get(spelling)
    may_be_null = role in ("assistant", "tool") and "content" in fields
    stand_ins = (
        record.tool_calls,
        record.function_call,
        record.refusal,
        record.audio,
        record.voice,
    )
    if record.content is None and not (may_be_null or any(stand_ins)):
        raise InvalidRecord("is required", "content")
    turn_id = optional_id(record.turn_id, "turn_id")
    if role is None:
        if record.type == "preview":
            raise InvalidRecord("a system prompt cannot be previewed", "role")
        overrides = events.Overrides(system=system_prompt(record.content, "content"))
        return events.Configure(**envelope(record), overrides=overrides, turn_id=turn_id)
    body = _read_message(record, role)
    ts, day = read_timestamp(record.ts)
    return events.NewTurn(
        session_id=required_id(record.session_id, "session_id"),
        user_id=optional_id(record.user_id, "user_id"),
        ts=ts,
        day=day,
        role="tool" if body.results and not body.content else role,
        body=body,
        turn_id=turn_id,
        name=" ".join(record.name.split()) if record.name else "",
        reply_to=optional_id(record.reply_to, "reply_to") if role == "assistant" else None,
        interrupted=bool(record.interrupted),
        usage=_read_usage(record.usage) if record.usage else None,
        metadata=_read_metadata(record.metadata) if record.metadata else None,
        voice=record.voice,
        preview=record.type == "preview",
    )


def system_prompt(content: object, field: str) -> str:
    text = plain(read_body(content, field).content)
    if len(msgspec.json.encode(text)) > limits.SYSTEM_PROMPT_BYTES:
        raise InvalidRecord(f"larger than {limits.SYSTEM_PROMPT_BYTES:,} bytes", field)
    return text


def _read_message(record: inbound.TurnRecord, role: events.Role) -> Body:
    transcript = record.audio.transcript if record.audio else None
    content, calls, results = read_body(record.content or record.refusal or transcript)
    if record.tool_calls:
        calls += openai.read_calls(record.tool_calls)
    elif record.function_call:
        calls += (openai.read_function_call(record.function_call),)
    if calls and role != "assistant":
        raise InvalidRecord("only an assistant turn can call tools", "role")
    if results and role == "assistant":
        raise InvalidRecord("an assistant turn cannot hold tool results", "role")
    if role == "tool" and not results:
        call_id = record.name if record.tool_call_id is None else record.tool_call_id
        return Body("", results=(ToolResult(required_id(call_id, "tool_call_id"), content),))
    return Body(content, calls, results)


def _read_usage(usage: inbound.ReportedUsage) -> events.Usage:
    return openai.read_usage(usage) or anthropic.read_usage(usage)


def _read_metadata(metadata: dict[str, Any]) -> dict[str, str]:
    if len(msgspec.json.encode(metadata)) > limits.METADATA_BYTES:
        raise InvalidRecord(f"larger than {limits.METADATA_BYTES:,} bytes", "metadata")
    return {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in metadata.items()
    }
