"""JSON within a record's limits."""

import re
from typing import Any

import msgspec

from pipeline.errors import InvalidRecord
from pipeline.records import limits

# Confluent's serialisers put a zero byte and a schema's id before the JSON.
_REGISTRY_PREFIX = re.compile(rb"\0[\0-\x08]...", re.DOTALL)
# Escaped backslashes and whole pairs are matched too, so that no match starts inside one.
_HALF_A_PAIR = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


class _Versioned(msgspec.Struct):
    schema: int


def parse_json(value: bytes | None) -> Any:
    if not value:
        raise InvalidRecord("the record is empty")
    if len(value) > limits.RECORD_BYTES:
        raise InvalidRecord(f"larger than {limits.RECORD_BYTES:,} bytes")
    try:
        parsed = decode_json(value)
    except (UnicodeDecodeError, msgspec.MsgspecError) as error:
        reason = "not UTF-8" if isinstance(error, UnicodeDecodeError) else f"not JSON ({error})"
        if has_registry_prefix(value):
            reason += ": after Schema Registry's prefix, JSON is read but not Avro or Protobuf"
        raise InvalidRecord(reason) from None
    except RecursionError:
        raise InvalidRecord(f"nested more than {limits.NESTING} deep") from None
    if value.count(b"{") + value.count(b"[") > limits.NESTING and _too_deep(parsed):
        raise InvalidRecord(f"nested more than {limits.NESTING} deep")
    return parsed


def has_registry_prefix(value: bytes) -> bool:
    return _REGISTRY_PREFIX.match(value) is not None


def decode_json(value: bytes) -> Any:
    """Half an emoji, which is left where UTF-16 text was cut short, becomes U+FFFD."""
    if has_registry_prefix(value):
        value = value[5:]
    text = value.decode(errors="surrogatepass").removeprefix("\ufeff")
    try:
        return msgspec.json.decode(text)
    except (UnicodeEncodeError, msgspec.DecodeError):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return msgspec.json.decode(_HALF_A_PAIR.sub(lambda m: "\ufffd" if m[1] else m[0], text))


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
