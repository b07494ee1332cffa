"""Reads images and files. One that a provider refuses would spoil every later request."""

import binascii
import io
import re
import struct
from datetime import UTC, datetime
from urllib.parse import parse_qsl

import imagesize

from pipeline.errors import InvalidRecord
from pipeline.records.content import Block

PDF = "application/pdf"
_IMAGE_TYPES = {
    "image/jpeg": re.compile(rb"\xff\xd8\xff"),
    "image/png": re.compile(rb"\x89PNG\r\n\x1a\n"),
    "image/gif": re.compile(rb"GIF8[79]a"),
    "image/webp": re.compile(rb"RIFF....WEBP", re.DOTALL),
}
_LONGEST_SIDE = 8000
_DATA_URL = re.compile(r"data:([\w/+.-]*)(?:;[\w.=-]+)*?;base64,")
_WEB = ("https://", "http://")


def left_out(what: str, why: str) -> Block:
    return Block("note", text=f"[{what} left out: {why}]")


def is_address(text: str) -> bool:
    return text.startswith(_WEB) or bool(_DATA_URL.match(text))


def address_of(block: Block) -> str:
    return block.url or f"data:{block.media_type};base64,{block.data}"


def read_image_url(url: str, field: str) -> Block:
    if inline := _DATA_URL.match(url):
        return read_inline_image(url[inline.end() :], field)
    if url.startswith(_WEB):
        return Block(url=url, expires=_expiry(url))
    return left_out("image", "not a web address")


def read_inline_image(data: str, field: str) -> Block:
    """Its bytes say what type it is, whatever it is labelled."""
    data, file = _decoded(data, field)
    media_type = next((name for name, start in _IMAGE_TYPES.items() if start.match(file)), None)
    if media_type is None:
        return left_out("image", "not JPEG, PNG, GIF or WebP")
    try:
        sides = imagesize.get(io.BytesIO(file))
    except (ValueError, struct.error):
        sides = (0, 0)
    if min(sides) <= 0:
        return left_out("image", "the file is damaged")
    if max(sides) > _LONGEST_SIDE:
        return left_out("image", f"over {_LONGEST_SIDE:,} pixels on a side")
    return Block(media_type=media_type, data=data, side=int(max(sides)))


def read_file_url(url: str, field: str) -> Block:
    if inline := _DATA_URL.match(url):
        return read_inline_file(inline[1], url[inline.end() :], field)
    if url.startswith(_WEB):
        return Block("file", url=url, expires=_expiry(url))
    return left_out("document", "not a web address")


def read_inline_file(media_type: str, data: str, field: str) -> Block:
    data, file = _decoded(data, field)
    if b"%PDF" in file[:1024]:
        return Block("file", PDF, data)
    if media_type == PDF or not file:
        return left_out("document", "not a PDF")
    return Block("file", media_type, data)


def _decoded(data: str, field: str) -> tuple[str, bytes]:
    data = "".join(data.split())
    try:
        return data, binascii.a2b_base64(data, strict_mode=True)
    except ValueError:
        raise InvalidRecord("expected base64", field) from None


def _expiry(url: str) -> float | None:
    """Of an address signed for S3, Google Cloud Storage, Azure or a CDN."""
    query = {key.lower(): value for key, value in parse_qsl(url.partition("?")[2])}
    try:
        for vendor in ("x-amz", "x-goog"):
            if f"{vendor}-expires" in query:
                return _seconds(query[f"{vendor}-date"]) + int(query[f"{vendor}-expires"])
        if "sig" in query:
            return _seconds(query["se"])
        return float(int(query["expires"])) if "signature" in query else None
    except (KeyError, ValueError, OverflowError):
        return None


def _seconds(iso: str) -> float:
    moment = datetime.fromisoformat(iso)
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
