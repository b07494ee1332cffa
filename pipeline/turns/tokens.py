"""What a turn costs in tokens."""

import base64
import io

import imagesize
import msgspec

from pipeline.records.content import Content, Image, ToolCall, call_input
from pipeline.text.tokens import TokenCounter, count_text_tokens
from pipeline.turns.turn import INTERRUPTED_MARK, Turn

# What providers put around a message or a block, and around a call with its result.
FRAME_TOKENS = 4
CALL_TOKENS = 16
# Providers scale a larger image down to about this.
LARGEST_IMAGE_TOKENS = 1600
_SMALLEST_IMAGE_TOKENS = 85
_PIXELS_PER_TOKEN = 750


def total_tokens(turns: list[Turn]) -> int:
    return sum([turn.tokens for turn in turns])


def count_turn_tokens(turn: Turn, count: TokenCounter) -> int:
    """A call is counted with its result, since a request never shows one without the other."""
    if turn.quiet:
        return 0
    tokens = count_content_tokens(turn.content, count)
    if tokens and turn.interrupted:
        tokens += count(INTERRUPTED_MARK) + 1
    for result in turn.results:
        if result.call:
            tokens += count_call_tokens(result.call, count) + count_content_tokens(
                result.content, count
            )
    return tokens


def count_content_tokens(content: Content, count: TokenCounter) -> int:
    if isinstance(content, str):
        return count_text_tokens(content, count) + FRAME_TOKENS if content.strip() else 0
    return sum(
        count_content_tokens(part, count) if isinstance(part, str) else count_image_tokens(part)
        for part in content
    )


def count_call_tokens(call: ToolCall, count: TokenCounter) -> int:
    # A provider may space the JSON out its own way.
    spaced = msgspec.json.format(msgspec.json.encode(call_input(call)), indent=0).decode()
    arguments = max(count_text_tokens(call.arguments, count), count(spaced))
    return CALL_TOKENS + count(call.name) + arguments


def count_image_tokens(image: Image) -> int:
    try:
        width, height = imagesize.get(io.BytesIO(base64.b64decode(image.data)))
    except ValueError:
        return LARGEST_IMAGE_TOKENS
    if width <= 0 or height <= 0:
        return LARGEST_IMAGE_TOKENS
    tokens = int(width * height // _PIXELS_PER_TOKEN) + FRAME_TOKENS + 1
    return min(max(tokens, _SMALLEST_IMAGE_TOKENS), LARGEST_IMAGE_TOKENS)
