"""Reads a context as a provider would."""

import base64
import json
import struct
import zlib

from devtools.provider_rules import check_any

FORMATS = ("anthropic", "openai", "responses")
STRATEGIES = ("window", "budget", "summary", "hybrid")
PDF = base64.b64encode(b"%PDF-1.4 <</Type/Page>> %%EOF").decode()


def sendable(context):
    """The context, once it has been found due, valid and within its budget."""
    assert context.reply_to
    check_any(context.request)
    assert context.tokens <= context.budget
    return context


def texts(part):
    """Every text in a request's messages, with each tool's name and arguments."""
    if isinstance(part, str):
        return [part]
    if isinstance(part, list):
        return [text for each in part for text in texts(each)]
    if not isinstance(part, dict) or part.get("role") in ("system", "developer"):
        return []
    if "input" in part and "type" not in part and "name" not in part:
        return texts(part["input"])
    keys = ("messages", "output", "content", "text", "tool_calls", "function", "name", "arguments")
    given = [json.dumps(part["input"], ensure_ascii=False)] if "input" in part else []
    return texts([part.get(key) for key in keys]) + given


def shown(context):
    return "\n".join(texts(context.request))


def blocks(context):
    """Of an Anthropic request, each with its message's role."""
    messages = context.request["messages"]
    return [block | {"role": each["role"]} for each in messages for block in each["content"]]


def quoted(context, source):
    opening = f'<quoted from="{source}">'
    return next((text for text in texts(context.request) if text.startswith(opening)), "")


def cached_prefix(context):
    """All up to the last cache marker. Providers ignore the markers themselves when they match."""
    found = blocks(context)
    end = max(index for index, block in enumerate(found) if "cache_control" in block) + 1
    return [block | {"cache_control": None} for block in found[:end]]


def photo(width, height):
    """An image block with an uncompressed PNG, of three bytes a pixel."""
    header = struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    pixels = zlib.compress(bytes(height * (3 * width + 1)), level=0)
    chunks = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (b"IHDR" + header, b"IDAT" + pixels, b"IEND")
    )
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"".join(chunks)).decode()
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
