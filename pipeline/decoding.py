"""Turns the bytes of a record into an event, or says which field is wrong and why."""

import re
from typing import Any, TypeVar, get_args

import msgspec

from pipeline.errors import InvalidRecord
from pipeline.providers import anthropic, openai
from pipeline.providers.reading import read_body
from pipeline.records import events, inbound, limits
from pipeline.records.content import Body, ToolResult, plain
from pipeline.records.parsing import parse_json
from pipeline.records.timestamps import read_timestamp

_Shape = TypeVar("_Shape")

_ROLES: dict[str, events.Role] = {
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "tool": "tool",
    "function": "tool",
}
_SYSTEM_ROLES = ("system", "developer")
_CHOICES = {"strategy": get_args(inbound.Strategy), "format": get_args(inbound.Format)}
_EXACT_IN_A_FLOAT = 2**53
_MISSING_FIELD = re.compile(r"Object missing required field `(\w+)`")


def decode(value: bytes | None) -> events.Event | events.EraseUser:
    fields = parse_json(value)
    if not isinstance(fields, dict):
        raise InvalidRecord("expected a JSON object")
    for key in ("type", "strategy", "format"):
        if isinstance(fields.get(key), str):
            fields[key] = fields[key].strip().lower()
    if fields.get("type") in (None, ""):
        fields["type"] = "turn"
    match fields["type"]:
        case "turn" | "message" | "preview":
            return _read_turn(fields)
        case "revise":
            return _read_revision(_convert(fields, inbound.ReviseRecord))
        case "configure":
            return _read_configuration(_convert(fields, inbound.ConfigureRecord))
        case "end":
            return events.End(**_envelope(_convert(fields, inbound.EndRecord)))
        case "erase":
            return _read_erasure(_convert(fields, inbound.EraseRecord))
    raise InvalidRecord("expected turn, revise, configure, end or erase", "type")


def claimed_ids(value: bytes | None) -> tuple[str, str]:
    """The session and the user that a refused record names, so that erasing them finds it."""
    try:
        fields = parse_json(value)
    except InvalidRecord:
        return "", ""
    if not isinstance(fields, dict):
        return "", ""
    session_id, user_id = (
        str(name)[: limits.ID_CHARACTERS] if isinstance(name, str | int) else ""
        for name in (fields.get("session_id"), fields.get("user_id"))
    )
    return session_id, user_id


def _convert(fields: dict[str, Any], shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        message = str(error)
    # JSON Schema counts 42.0 as an integer, and data frames write ids so.
    if "got `float`" in message and _make_whole(fields):
        return _convert(fields, shape)
    raise _explained(message)


def _make_whole(fields: dict[str, Any]) -> bool:
    """Turns floats such as 42.0 into integers in place. False if there were none."""
    changed = False
    for key, value in fields.items():
        if isinstance(value, float) and value.is_integer() and abs(value) < _EXACT_IN_A_FLOAT:
            fields[key], changed = int(value), True
        elif isinstance(value, dict) and key in ("voice", "usage", "prompt_tokens_details"):
            changed |= _make_whole(value)
    return changed


def _explained(message: str) -> InvalidRecord:
    if missing := _MISSING_FIELD.match(message):
        return InvalidRecord("is required", missing[1])
    reason, _, field = message.removesuffix("`").rpartition(" - at `$.")
    # The library quotes a value that is not one of the choices, and reasons are logged.
    if field in _CHOICES:
        return InvalidRecord(f"expected one of {', '.join(_CHOICES[field])}", field)
    return InvalidRecord(reason[:1].lower() + reason[1:], field)


def _optional_id(value: str | int | None, field: str) -> str | None:
    text = "" if value is None else str(value)
    if len(text) > limits.ID_CHARACTERS:
        raise InvalidRecord(f"longer than {limits.ID_CHARACTERS} characters", field)
    return text if text.strip() else None


def _required_id(value: str | int | None, field: str) -> str:
    if (text := _optional_id(value, field)) is None:
        raise InvalidRecord("is required", field)
    return text


def _envelope(
    record: inbound.TurnRecord | inbound.ReviseRecord | inbound.ConfigureRecord | inbound.EndRecord,
) -> dict[str, Any]:
    return {
        "session_id": _required_id(record.session_id, "session_id"),
        "user_id": _optional_id(record.user_id, "user_id"),
        "ts": read_timestamp(record.ts)[0],
    }


def _read_turn(fields: dict[str, Any]) -> events.NewTurn | events.Configure:
    if fields["type"] == "preview":
        fields.setdefault("role", "user")
    record = _convert(fields, inbound.TurnRecord)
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
    turn_id = _optional_id(record.turn_id, "turn_id")
    if role is None:
        if record.type == "preview":
            raise InvalidRecord("a system prompt cannot be previewed", "role")
        overrides = events.Overrides(system=_system_prompt(record.content, "content"))
        return events.Configure(**_envelope(record), overrides=overrides, turn_id=turn_id)
    body = _read_message(record, role)
    ts, day = read_timestamp(record.ts)
    return events.NewTurn(
        session_id=_required_id(record.session_id, "session_id"),
        user_id=_optional_id(record.user_id, "user_id"),
        ts=ts,
        day=day,
        role="tool" if body.results and not body.content else role,
        body=body,
        turn_id=turn_id,
        name=" ".join(record.name.split()) if record.name else "",
        reply_to=_optional_id(record.reply_to, "reply_to") if role == "assistant" else None,
        interrupted=bool(record.interrupted),
        usage=_read_usage(record.usage) if record.usage else None,
        metadata=_read_metadata(record.metadata) if record.metadata else None,
        voice=record.voice,
        preview=record.type == "preview",
    )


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
        return Body("", results=(ToolResult(_required_id(call_id, "tool_call_id"), content),))
    return Body(content, calls, results)


def _system_prompt(content: object, field: str) -> str:
    text = plain(read_body(content, field).content)
    if len(msgspec.json.encode(text)) > limits.SYSTEM_PROMPT_BYTES:
        raise InvalidRecord(f"larger than {limits.SYSTEM_PROMPT_BYTES:,} bytes", field)
    return text


def _read_usage(usage: inbound.ReportedUsage) -> events.Usage:
    return openai.read_usage(usage) or anthropic.read_usage(usage)


def _read_metadata(metadata: dict[str, Any]) -> dict[str, str]:
    if len(msgspec.json.encode(metadata)) > limits.METADATA_BYTES:
        raise InvalidRecord(f"larger than {limits.METADATA_BYTES:,} bytes", "metadata")
    return {
        key: value if isinstance(value, str) else msgspec.json.encode(value).decode()
        for key, value in metadata.items()
    }


def _read_configuration(record: inbound.ConfigureRecord) -> events.Configure:
    system = None if record.system is None else _system_prompt(record.system, "system")
    overrides = events.Overrides(system, record.budget, record.strategy, record.format)
    return events.Configure(**_envelope(record), overrides=overrides)


def _read_revision(record: inbound.ReviseRecord) -> events.Revise:
    body = read_body(record.content)
    return events.Revise(
        **_envelope(record),
        turn_id=_required_id(record.turn_id, "turn_id"),
        content=body.content or (body.results[0].content if body.results else ""),
        interrupted=bool(record.interrupted),
    )


def _read_erasure(record: inbound.EraseRecord) -> events.Erase | events.EraseUser:
    user_id = _optional_id(record.user_id, "user_id")
    # A blank session id is a mistake, and must not widen to all of the user.
    if record.session_id is None and user_id:
        return events.EraseUser(user_id)
    return events.Erase(session_id=_required_id(record.session_id, "session_id"), user_id=user_id)
