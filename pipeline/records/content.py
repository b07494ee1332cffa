"""A message's content in one shape, whichever provider's it came in."""

from typing import NamedTuple

from msgspec import Struct

from pipeline.errors import InvalidRecord
from pipeline.records.parsing import parse_json

IMAGE_PLACEHOLDER = "[image]"


class Image(Struct, omit_defaults=True):
    """Base64 `data` with its `media_type`, or a `url`."""

    media_type: str = ""
    data: str = ""
    url: str = ""


Content = str | tuple[str | Image, ...]


class ToolCall(Struct):
    """`arguments` is JSON text, and may be malformed."""

    id: str
    name: str
    arguments: str


class ToolResult(Struct, omit_defaults=True):
    """The session fills in the `call` that this answers, and the id of the turn that made it."""

    call_id: str
    content: Content
    is_error: bool = False
    call: ToolCall | None = None
    caller: str = ""


class Body(NamedTuple):
    content: Content
    calls: tuple[ToolCall, ...] = ()
    results: tuple[ToolResult, ...] = ()


def plain(content: Content) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part if isinstance(part, str) else IMAGE_PLACEHOLDER for part in content)


def call_input(call: ToolCall) -> dict[str, object]:
    """The arguments as an object, which Anthropic requires even where the model wrote none."""
    if not call.arguments.strip():
        return {}
    try:
        parsed = parse_json(call.arguments.encode())
    except InvalidRecord:
        parsed = None
    return parsed if isinstance(parsed, dict) else {"arguments": call.arguments}
