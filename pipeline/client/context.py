"""A record of `chat.context`, as the client reads it."""

from typing import Any, TypedDict

import msgspec
from aiokafka import ConsumerRecord

from pipeline.records.outbound import TURNS_HEADER


class Context(TypedDict):
    """A whole snapshot of one session. `request` goes to the model as it is."""

    schema: int
    session_id: str
    user_id: str | None
    version: int
    last_turn_id: str | None
    reply_to: str | None
    request: dict[str, Any]
    tokens: int
    budget: int
    topic: int
    summary: str
    pinned: list[dict[str, str]]
    recalled: list[str]
    degraded: list[str]


def turn_ids_of(record: ConsumerRecord) -> list[str]:
    """The turns that the session took in since its previous context."""
    try:
        return msgspec.json.decode(dict(record.headers).get(TURNS_HEADER) or b"[]", type=list[str])
    except msgspec.MsgspecError:
        return []
