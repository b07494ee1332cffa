"""A message of no provider's shape, ready to be rendered in any."""

from typing import Literal

from msgspec import Struct

from pipeline.records.content import Image, ToolCall, ToolResult

Part = str | Image | ToolCall | ToolResult


class Message(Struct):
    role: Literal["user", "assistant"]
    parts: list[Part]
