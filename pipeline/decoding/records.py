"""Tells a record's type, and reads those that are not turns."""

from pipeline.decoding.fields import convert, envelope, optional_id, required_id
from pipeline.decoding.turns import read_turn, system_prompt
from pipeline.errors import InvalidRecord
from pipeline.providers.reading import read_body
from pipeline.records import events, inbound, limits
from pipeline.records.parsing import parse_json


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
            return read_turn(fields)
        case "revise":
            return _read_revision(convert(fields, inbound.ReviseRecord))
        case "configure":
            return _read_configuration(convert(fields, inbound.ConfigureRecord))
        case "end":
            return events.End(**envelope(convert(fields, inbound.EndRecord)))
        case "erase":
            return _read_erasure(convert(fields, inbound.EraseRecord))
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


def _read_configuration(record: inbound.ConfigureRecord) -> events.Configure:
    system = None if record.system is None else system_prompt(record.system, "system")
    overrides = events.Overrides(system, record.budget, record.strategy, record.format)
    return events.Configure(**envelope(record), overrides=overrides)


def _read_revision(record: inbound.ReviseRecord) -> events.Revise:
    body = read_body(record.content)
    return events.Revise(
        **envelope(record),
        turn_id=required_id(record.turn_id, "turn_id"),
        content=body.content or (body.results[0].content if body.results else ""),
        interrupted=bool(record.interrupted),
    )


def _read_erasure(record: inbound.EraseRecord) -> events.Erase | events.EraseUser:
    user_id = optional_id(record.user_id, "user_id")
    # A blank session id is a mistake, and must not widen to all of the user.
    if record.session_id is None and user_id:
        return events.EraseUser(user_id)
    return events.Erase(session_id=required_id(record.session_id, "session_id"), user_id=user_id)
