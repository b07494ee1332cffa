"""What a turn costs in tokens."""

import base64
import io
from collections.abc import Callable

import imagesize
import msgspec

from pipeline.records.content import Content, Image, ToolCall
from pipeline.records.decode import parse_json
from pipeline.records.errors import InvalidRecord
from pipeline.session.turn import INTERRUPTED_MARK, Turn

Count = Callable[[str], int]

# What providers put around a message or a block, and around a call with its result.
FRAME_TOKENS = 4
CALL_TOKENS = 16
# Providers scale a larger image down to about this.
LARGEST_IMAGE_TOKENS = 1600
_SMALLEST_IMAGE_TOKENS = 85
_PIXELS_PER_TOKEN = 750
# Some tokenizers give long blank or unknown runs away, and a context has a size in bytes too.
_MOST_CHARACTERS_PER_TOKEN = 16


def price_turn(turn: Turn, count: Count) -> int:
    """A call is priced with its result, since a request never shows one without the other."""
    if turn.quiet:
        return 0
    tokens = price_content(turn.content, count)
    if tokens and turn.interrupted:
        tokens += count(INTERRUPTED_MARK) + 1
    for result in turn.results:
        if result.call:
            tokens += price_call(result.call, count) + price_content(result.content, count)
    return tokens


def price_content(content: Content, count: Count) -> int:
    if isinstance(content, str):
        return price_text(content, count) + FRAME_TOKENS if content.strip() else 0
    return sum(
        price_content(part, count) if isinstance(part, str) else price_image(part)
        for part in content
    )


def price_text(text: str, count: Count) -> int:
    return max(count(text), len(text) // _MOST_CHARACTERS_PER_TOKEN)


def price_call(call: ToolCall, count: Count) -> int:
    # A provider may space the JSON out its own way.
    spaced = msgspec.json.format(msgspec.json.encode(call_input(call)), indent=0).decode()
    arguments = max(price_text(call.arguments, count), count(spaced))
    return CALL_TOKENS + count(call.name) + arguments


def price_image(image: Image) -> int:
    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(image.data)))
    except ValueError:
        return LARGEST_IMAGE_TOKENS
    if width <= 0 or height <= 0:
        return LARGEST_IMAGE_TOKENS
    tokens = int(width * height // _PIXELS_PER_TOKEN) + FRAME_TOKENS + 1
    return min(max(tokens, _SMALLEST_IMAGE_TOKENS), LARGEST_IMAGE_TOKENS)


def call_input(call: ToolCall) -> dict[str, object]:
    """The arguments as an object, which Anthropic requires even where the model wrote none."""
    if not call.arguments.strip():
        return {}
    try:
        parsed = parse_json(call.arguments.encode())
    except InvalidRecord:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": call.arguments}
