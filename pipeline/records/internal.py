"""The records of `chat.inbox`, `chat.jobs` and `chat.log`. Each is a list with a format version."""

from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct

from pipeline.errors import SetupError
from pipeline.records.events import Origin
from pipeline.records.jobs import Job, Result, SessionMessage
from pipeline.records.outbound import DeadLetter
from pipeline.records.parsing import schema_of

SCHEMA = 1


class Forwarded(SessionMessage, tag="forwarded"):
    """A record of `chat.turns` that was produced to a partition other than its session's."""

    origin: Origin
    record: bytes


class Restored(SessionMessage, tag="restored"):
    """The session's cells wait in Redis."""


class EraseForUser(SessionMessage, tag="erase"):
    user_id: str
    until: float


class Forget(SessionMessage, tag="forget"):
    """Another session of the same user has been erased."""

    source: str


class Republish(SessionMessage, tag="republish"):
    """A former owner may have published after the present one."""


class IndexRebuilt(Struct, tag="census_taken"):
    token: int


InboxMessage = Forwarded | Restored | EraseForUser | Forget | Republish | Result


class SessionRow(Struct, tag_field="type"):
    """`version` orders all that is logged of one session."""

    session_id: str
    user_id: str
    version: int


class Saved(SessionRow, tag="saved"):
    """The cells that changed. A turn before `base` has only left the session's reach."""

    base: int
    cells: dict[str, Raw]


class ContextRow(SessionRow, tag="context"):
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


class SummaryRow(SessionRow, tag="summary"):
    through: int
    text: str
    author: str
    seconds: float
    input_tokens: int
    output_tokens: int


class AgreementRow(SessionRow, tag="agreement"):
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


class Erased(SessionRow, tag="erased"):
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


class IndexRebuildRequest(Struct, tag="census"):
    """Redis has lost what it knew of a partition's sessions."""

    token: int


LogEntry = (
    Saved
    | ContextRow
    | SummaryRow
    | AgreementRow
    | Erased
    | UserErased
    | Refused
    | RestoreRequest
    | IndexRebuildRequest
)

_Item = TypeVar("_Item")


class _Packet(Struct, Generic[_Item]):
    schema: int
    items: list[_Item]


encode = msgspec.json.Encoder().encode
_inbox = msgspec.json.Decoder(_Packet[InboxMessage | IndexRebuilt])
_jobs = msgspec.json.Decoder(_Packet[Job])
_log = msgspec.json.Decoder(_Packet[LogEntry])


def pack(*items: object) -> bytes:
    return encode(_Packet(SCHEMA, list(items)))


def read_inbox(value: bytes | None) -> list[InboxMessage | IndexRebuilt]:
    return _unpack(_inbox, value)


def read_jobs(value: bytes | None) -> list[Job]:
    return _unpack(_jobs, value)


def read_log(value: bytes | None) -> list[LogEntry]:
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
        return schema_of(value or b"")
    except (ValueError, RecursionError):
        return 0
