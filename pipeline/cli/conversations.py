"""Finds the messages in the layouts that data sets and fine-tuning files use."""

import json
from collections import deque
from collections.abc import Iterator
from typing import Any

from pipeline.cli.field_names import ROLES
from pipeline.cli.json_input import parsed

_LISTS = ("messages", "conversations", "conversation", "input")


def as_conversation(item: object) -> dict[str, Any] | None:
    """With its turns under `messages`. None for a single record, whatever its type."""
    if isinstance(item, list):
        holds_turns = any(isinstance(each, dict) for each in item) or _holds_lists_of_turns(item)
        return {"messages": item} if holds_turns else None
    if not isinstance(item, dict) or "role" in item:
        return None
    if "type" in item and not isinstance(item.get("messages"), list):
        return None
    match item:
        case {"input": {"messages": list(asked)}, "preferred_output": list(answer)}:
            return {**item, "messages": asked + answer}
        case {"prompt": str(asked), "completion": str(answer)}:
            turns = [{"role": "user", "content": asked}, {"role": "assistant", "content": answer}]
            return {**item, "messages": turns}
    for key in _LISTS:
        if isinstance(item.get(key), list):
            return {"system": item.get("instructions"), **item, "messages": item[key]}
    return None


def _holds_lists_of_turns(items: list[Any]) -> bool:
    return any(isinstance(x, dict) for each in items if isinstance(each, list) for x in each)


def is_sharegpt(message: object) -> bool:
    return isinstance(message, dict) and "role" not in message and {"from", "value"} <= {*message}


def from_sharegpt(messages: list[Any]) -> Iterator[Any]:
    """Messages of any other shape pass untouched. ShareGPT pairs calls and results by order."""
    unanswered: deque[str] = deque()
    for number, message in enumerate(messages, 1):
        if not is_sharegpt(message):
            yield message
            continue
        turn = dict(message)
        who, value = str(turn.pop("from")).strip().lower(), turn.pop("value")
        if who == "function_call" and (call := _call(value, f"call_{number}")):
            unanswered.append(call["id"])
            yield turn | {"role": "assistant", "content": None, "tool_calls": [call]}
        elif who in ("observation", "tool", "function_response") and unanswered:
            yield turn | {"role": "tool", "content": value, "tool_call_id": unanswered.popleft()}
        else:
            yield turn | {"role": ROLES.get(who, who), "content": value}


def _call(value: object, call_id: str) -> dict[str, Any] | None:
    call = parsed(value.encode()) if isinstance(value, str) else value
    if not isinstance(call, dict):
        return None
    arguments = call.get("arguments", {})
    if not isinstance(arguments, str):
        arguments = json.dumps(arguments, ensure_ascii=False)
    function = {"name": call.get("name"), "arguments": arguments}
    return {"id": call_id, "type": "function", "function": function}
