"""Reads the fields that every record has, or says which is wrong and why."""

import re
from typing import Any, TypeVar, get_args

import msgspec

from pipeline.decoding.numbers import unquote_numbers
from pipeline.errors import InvalidRecord
from pipeline.records import inbound, limits
from pipeline.records.keys import SEPARATOR
from pipeline.records.timestamps import read_timestamp

_Shape = TypeVar("_Shape")
_CHOICES = {"strategy": get_args(inbound.Strategy), "format": get_args(inbound.Format)}
_EXACT_IN_A_FLOAT = 2**53
# A header or a flag that is not UTF-8 arrives as surrogates.
_NOT_IN_A_TENANT = re.compile(f"[{SEPARATOR}\ud800-\udfff]")
_MISSING_FIELD = re.compile(r"Object missing required field `(\w+)`")


def convert(fields: dict[str, Any], shape: type[_Shape]) -> _Shape:
    try:
        return msgspec.convert(fields, shape)
    except msgspec.ValidationError as error:
        message = str(error)
    # JSON Schema counts 42.0 as an integer, and data frames write ids so.
    if "got `float`" in message and _make_whole(fields):
        return convert(fields, shape)
    if "got `str`" in message and unquote_numbers(fields):
        return convert(fields, shape)
    raise _explained(message)


def optional_id(value: str | int | None, field: str) -> str | None:
    text = "" if value is None else str(value)
    if len(text) > limits.ID_CHARACTERS:
        raise InvalidRecord(f"longer than {limits.ID_CHARACTERS} characters", field)
    return text if text.strip() else None


def required_id(value: str | int | None, field: str) -> str:
    if (text := optional_id(value, field)) is None:
        raise InvalidRecord("is required", field)
    return text


def tenant_of(value: object) -> str:
    """Empty for none."""
    if value is None:
        return ""
    name = (
        value if isinstance(value, str) else convert({"tenant_id": value}, inbound.Record).tenant_id
    )
    tenant = optional_id(name, "tenant_id") or ""
    if _NOT_IN_A_TENANT.search(tenant):
        raise InvalidRecord("must be Unicode text without the character U+001F", "tenant_id")
    return tenant


def envelope(
    record: inbound.TurnRecord
    | inbound.ReviseRecord
    | inbound.RewindRecord
    | inbound.IdentifyRecord
    | inbound.ConfigureRecord
    | inbound.EndRecord,
) -> dict[str, Any]:
    return {
        "session_id": required_id(record.session_id, "session_id"),
        "user_id": optional_id(record.user_id, "user_id"),
        "ts": read_timestamp(record.ts)[0],
    }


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
