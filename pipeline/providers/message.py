"""A request of no provider's shape, ready to be rendered in any."""

import re
from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from pipeline.records.content import (
    Block,
    Instruction,
    ToolCall,
    ToolResult,
    call_input,
    parsed_arguments,
)
from pipeline.turns.markup import disarm, speaker_tag

Part = str | Block | ToolCall | ToolResult

ERROR_MARK = "[error]"
_NOT_IN_A_NAME = re.compile(r"[^a-zA-Z0-9_-]")


class Message(Struct):
    role: Literal["user", "assistant", "system", "developer"]
    parts: list[Part]
    name: str = ""


class Draft(Struct):
    """Whoever has to change or leave out something that was sent sets `altered`."""

    prompt: Sequence[Instruction]
    messages: list[Message]
    recall: str = ""
    altered: bool = False

    def stand_in(self, block: Block) -> str:
        """What is sent for a block that the provider has no shape for. It may be nothing."""
        if block.kind in ("text", "markup"):
            return block.text
        self.altered = True
        return disarm(block.stand_in)

    def tool_name(self, call: ToolCall, longest: int) -> str:
        name = _NOT_IN_A_NAME.sub("_", call.name[:longest])
        self.altered |= name != call.name
        return name

    def arguments(self, call: ToolCall) -> str:
        if parsed_arguments(call) is not None:
            return call.arguments
        self.altered = True
        return msgspec.json.encode(call_input(call)).decode()


def with_speaker(message: Message) -> list[Part]:
    """Its parts, with its name in front of the first text."""
    parts = message.parts.copy()
    if not message.name:
        return parts
    tag = speaker_tag(message.name)
    for index, part in enumerate(parts):
        if isinstance(part, str):
            parts[index] = tag + part
            return parts
    # Reasoning must stay first.
    return [tag.rstrip(), *parts] if message.role == "user" else parts
