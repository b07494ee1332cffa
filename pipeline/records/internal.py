"""The records of `chat.inbox`, `chat.jobs` and `chat.log`. Each is a list with a format version."""

from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from pipeline.errors import SetupError
from pipeline.records.events import Origin
from pipeline.records.jobs import Job, Message, Result
from pipeline.records.outbound import DeadLetter

SCHEMA = 1


class Forwarded(Message, tag="forwarded"):
    """A record of `chat.turns` that was produced to a partition other than its session's."""

    origin: Origin
    record: bytes


class Restored(Message, tag="restored"):
    """The session's cells wait in Redis."""


class EraseForUser(Message, tag="erase"):
    user_id: str
    until: float


class Forget(Message, tag="forget"):
    """Another session of the same user has been erased."""

    source: str


class Republish(Message, tag="republish"):
    """A former owner may have published after the present one."""


class CensusTaken(Struct, tag="census_taken"):
    token: int


Mail = Forwarded | Restored | EraseForUser | Forget | Republish | Result


class Row(Struct, tag_field="type"):
    """`version` orders all that is logged of one session."""

    session_id: str
    user_id: str
    version: int


class Saved(Row, tag="saved"):
    """The cells that changed. A turn before `base` has only left the session's reach."""

    base: int
    cells: dict[str, Raw]


class ContextRow(Row, tag="context"):
    reply_to: str
    last_turn_id: str
    strategy: str
    format: str
    budget: int
    tokens: int
    history_tokens: int
    history_turns: int
    topic: int
    memory_tokens: int
    summary_tokens: int
    pin_tokens: int
    recent_tokens: int
    recall_tokens: int
    turn_ids: list[str]
    recalled: list[str]
    # Empty while they are those of the session's last row, or the log would grow with them.
    pinned: list[str]
    degraded: list[str]
    latency_ms: float | None


class SummaryRow(Row, tag="summary"):
    through: int
    text: str
    author: str
    seconds: float
    input_tokens: int
    output_tokens: int


class AgreementRow(Row, tag="agreement"):
    """How an answer from the context at `version` compares with one from the full history."""

    turn_id: str
    strategy: str
    budget: int
    tokens: int
    history_tokens: int
    model: str
    judged_at: float
    verdict: str
    reason: str
    history_answer: str
    context_answer: str
    input_tokens: int
    output_tokens: int


class Erased(Row, tag="erased"):
    """Remove the session's rows before `version`, and its dead letters up to `until`."""

    until: float


class UserErased(Struct, tag="user_erased"):
    user_id: str
    until: float


class Refused(Struct, tag="refused"):
    letter: DeadLetter


class RestoreRequest(Struct, tag="restore"):
    session_id: str
    user_id: str
    token: int


class CensusRequest(Struct, tag="census"):
    """Redis has lost what it knew of a partition's sessions."""

    token: int


Entry = (
    Saved
    | ContextRow
    | SummaryRow
    | AgreementRow
    | Erased
    | UserErased
    | Refused
    | RestoreRequest
    | CensusRequest
)

_Item = TypeVar("_Item")


class _Packet(Struct, Generic[_Item]):
    schema: int
    items: list[_Item]


class _Versioned(Struct):
    schema: int


encode = msgspec.json.Encoder().encode
_inbox = msgspec.json.Decoder(_Packet[Mail | CensusTaken])
_jobs = msgspec.json.Decoder(_Packet[Job])
_log = msgspec.json.Decoder(_Packet[Entry])


def pack(*items: object) -> bytes:
    return encode(_Packet(SCHEMA, list(items)))


def read_inbox(value: bytes | None) -> list[Mail | CensusTaken]:
    return _unpack(_inbox, value)


def read_jobs(value: bytes | None) -> list[Job]:
    return _unpack(_jobs, value)


def read_log(value: bytes | None) -> list[Entry]:
    return _unpack(_log, value)


def _unpack(decoder: msgspec.json.Decoder[_Packet[_Item]], value: bytes | None) -> list[_Item]:
    """A record that is not ours holds nothing. One from a later release stops the worker."""
    try:
        packet = decoder.decode(value or b"")
    except (ValueError, RecursionError):
        packet = _Packet(_schema_of(value), [])
    if packet.schema > SCHEMA:
        raise SetupError("An internal topic holds records from a later release of Turnstream.")
    return packet.items


def _schema_of(value: bytes | None) -> int:
    try:
        return msgspec.json.decode(value or b"", type=_Versioned).schema
    except (ValueError, RecursionError):
        return 0
