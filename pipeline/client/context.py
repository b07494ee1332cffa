"""A record of `chat.context`, as the client reads it."""

import msgspec

from pipeline.kafka.reader import Record
from pipeline.records.outbound import TURNS_HEADER


def turn_ids_of(record: Record) -> list[str]:
    """The turns that the session took in since its previous context."""
    try:
        return msgspec.json.decode(dict(record.headers).get(TURNS_HEADER) or b"[]", type=list[str])
    except msgspec.MsgspecError:
        return []
