"""Reads the fields that every provider's blocks have, or says which is wrong."""

import binascii
import re
from typing import Any

import msgspec

from pipeline.errors import InvalidRecord
from pipeline.records import limits
from pipeline.records.content import (
    IMAGE_PLACEHOLDER,
    Image,
    ToolCall,
)

# The types that providers take, by how their files start in base64.
_IMAGE_TYPES = {
    "/9j/": "image/jpeg",
    "iVBO": "image/png",
    "R0lG": "image/gif",
    "UklG": "image/webp",
}
_DATA_URL = re.compile(r"data:([\w/+.-]+);base64,")
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


def read_text(holder: dict[str, Any], key: str, field: str) -> str:
    value = holder.get(key)
    if not isinstance(value, str):
        raise InvalidRecord("expected text", f"{field}.{key}")
    return value


def read_id(holder: dict[str, Any], key: str, field: str) -> str:
    text = str(holder[key]) if type(holder.get(key)) is int else read_text(holder, key, field)
    if len(text) > limits.ID_CHARACTERS:
        raise InvalidRecord(f"longer than {limits.ID_CHARACTERS} characters", f"{field}.{key}")
    return text


def read_call(call_id: str, function: dict[str, Any], field: str) -> ToolCall:
    name = _NOT_IN_A_NAME.sub("_", read_text(function, "name", field)[:64]) or "tool"
    arguments = function.get("arguments", function.get("input"))
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode({} if arguments is None else arguments).decode()
    return ToolCall(call_id, name, arguments)


def read_image_url(holder: dict[str, Any], field: str) -> str | Image:
    url = read_text(holder, "url", field)
    if inline := _DATA_URL.match(url):
        return read_inline_image(inline[1], url[inline.end() :], f"{field}.url")
    return Image(url=url) if url.startswith(("https://", "http://")) else IMAGE_PLACEHOLDER


def read_inline_image(media_type: str, data: str, field: str) -> str | Image:
    """One image that a provider refuses would spoil every request until it left the window."""
    data = "".join(data.split())
    try:
        binascii.a2b_base64(data, strict_mode=True)
    except ValueError:
        raise InvalidRecord("expected base64", field) from None
    media_type = _IMAGE_TYPES.get(data[:4], media_type.lower().replace("/jpg", "/jpeg"))
    usable = data and media_type in _IMAGE_TYPES.values()
    return Image(media_type, data) if usable else IMAGE_PLACEHOLDER
