"""JSON within a record's limits."""

from typing import Any

import msgspec

from pipeline.errors import InvalidRecord
from pipeline.records import limits


class _Versioned(msgspec.Struct):
    schema: int


def parse_json(value: bytes | None) -> Any:
    if not value:
        raise InvalidRecord("the record is empty")
    if len(value) > limits.RECORD_BYTES:
        raise InvalidRecord(f"larger than {limits.RECORD_BYTES:,} bytes")
    try:
        parsed = msgspec.json.decode(value.decode().removeprefix("\ufeff"))
    except UnicodeDecodeError:
        raise InvalidRecord("not UTF-8") from None
    except msgspec.MsgspecError as error:
        raise InvalidRecord(f"not JSON ({error})") from None
    except RecursionError:
        raise InvalidRecord(f"nested more than {limits.NESTING} deep") from None
    if value.count(b"{") + value.count(b"[") > limits.NESTING and _too_deep(parsed):
        raise InvalidRecord(f"nested more than {limits.NESTING} deep")
    return parsed


def _too_deep(parsed: object) -> bool:
    level = [parsed]
    for _ in range(limits.NESTING):
        level = [
            child
            for node in level
            if isinstance(node, dict | list)
            for child in (node.values() if isinstance(node, dict) else node)
            if isinstance(child, dict | list)
        ]
    return bool(level)


def schema_of(stored: bytes) -> int:
    """The version of a stored format, read before the rest, which a later release may change."""
    return msgspec.json.decode(stored, type=_Versioned).schema
