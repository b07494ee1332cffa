"""Turns as messages of no provider's shape, with every call right before its result."""

import re
from collections.abc import Sequence
from typing import Literal

from msgspec.structs import replace

from pipeline.providers.message import Message, Part
from pipeline.records.content import ToolResult, plain
from pipeline.turns.turn import INTERRUPTED_MARK, Turn

_NOT_IN_AN_ID = re.compile(r"[^a-zA-Z0-9_-]")
_LONGEST_ID = 40


def to_messages(notes: Sequence[str], turns: Sequence[Turn]) -> list[Message]:
    """Roles alternate, and in a user message the results come first."""
    messages = [Message("user", list(notes))] if notes else []
    used_ids: set[str] = set()
    exchange = None
    for turn in turns:
        for result in turn.results:
            if result.call is None:
                continue
            if result.caller != exchange or not isinstance(messages[-1].parts[-1], ToolResult):
                _open_exchange(messages)
                exchange = result.caller
            call_id = _unused_id(result.call_id, used_ids)
            messages[-2].parts.append(replace(result.call, id=call_id))
            messages[-1].parts.append(replace(result, call_id=call_id))
        parts = _parts(turn)
        if not parts:
            continue
        role: Literal["user", "assistant"] = "assistant" if turn.role == "assistant" else "user"
        if messages and messages[-1].role == role:
            messages[-1].parts.extend(parts)
        else:
            messages.append(Message(role, parts))
    return messages


def _parts(turn: Turn) -> list[Part]:
    content = turn.content
    if not isinstance(content, str):
        if turn.role != "assistant":
            return [part for part in content if not isinstance(part, str) or part.strip()]
        content = plain(content)
    if not content or content.isspace():
        return []
    return [content + INTERRUPTED_MARK if turn.interrupted else content]


def _open_exchange(messages: list[Message]) -> None:
    if not messages or messages[-1].role == "user":
        messages.append(Message("assistant", []))
    messages.append(Message("user", []))


def _unused_id(call_id: str, used: set[str]) -> str:
    stem = unique = _NOT_IN_AN_ID.sub("_", call_id[-_LONGEST_ID:]) or "call"
    suffix = len(used)
    while unique in used:
        suffix += 1
        unique = f"{stem[: _LONGEST_ID - 8]}_{suffix}"
    used.add(unique)
    return unique
