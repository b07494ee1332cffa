"""What one session's share of a batch is given, and what comes of it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec import Raw, Struct

from pipeline.context.build import Built
from pipeline.engine.scorer import RecallQuery, RecallScorer
from pipeline.memory.contributions import UserHistory
from pipeline.pins.pin import pin_line
from pipeline.records.internal import ContextRow, LogEntry, Saved
from pipeline.records.jobs import Job
from pipeline.records.outbound import DeadLetter, DegradedReason
from pipeline.session.cells import Cells
from pipeline.stores.redis.checkpoints import Write
from pipeline.workers.sessions.held import CachedSession

_ENTRY_BYTES = 2**20
# With an entry's worth of other cells, this still fits a record of `chat.log`.
_LARGEST_CELL = 6 * 2**20
_MOST_IDS_IN_HEADER = 200


class BatchContext(NamedTuple):
    now: float
    turns_topic: str
    users: Mapping[str, UserHistory]
    scorer: RecallScorer
    # Whether one more context may wait for the models. A yes uses up one of their places.
    may_wait: Callable[[], bool]
    restore_deadline_s: float


class Published(Struct):
    record: bytes
    turn_ids: list[str]
    degraded: list[DegradedReason]
    # The Kafka timestamp of the oldest record that waited for it.
    since: float | None


@dataclass(slots=True)
class Effects:
    write: Write | None = None
    entries: list[LogEntry] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    refused: list[DeadLetter] = field(default_factory=list)
    dropped_speech: list[str] = field(default_factory=list)
    tombstone: bool = False
    published: Published | None = None
    query: RecallQuery | None = None

    def publish(self, held: CachedSession, built: Built, now: float) -> None:
        turn_ids, since = held.turn_ids[-_MOST_IDS_IN_HEADER:], held.oldest_record
        self.published = Published(built.encoded, turn_ids, built.context["degraded"], since)
        self.entries.append(_context_row(held, built, None if since is None else now - since))
        held.owes_context, held.turn_ids, held.oldest_record = False, [], None


def log_saved(
    session_id: str, user_id: str | None, version: int, base: int, cells: Cells
) -> list[Saved]:
    """In order, and in as many entries as it takes to keep each within a Kafka record."""
    entries: list[Saved] = []
    size = _ENTRY_BYTES
    for name, cell in cells.items():
        if len(cell) > _LARGEST_CELL:
            raise OverflowError("a cell is too large to be logged")
        if size >= _ENTRY_BYTES:
            entries.append(Saved(session_id, user_id or "", version, base, {}))
            size = 0
        entries[-1].cells[name] = Raw(cell)
        size += len(cell) + len(name)
    return entries


def _context_row(held: CachedSession, built: Built, waited: float | None) -> ContextRow:
    session, context = held.session, built.context
    memory_tokens, summary_tokens, pin_tokens = built.notes.costs
    new_pins = () if built.notes.pins == held.logged_pins else built.notes.pins
    held.logged_pins = built.notes.pins
    return ContextRow(
        session_id=session.id,
        user_id=context["user_id"] or "",
        version=context["version"],
        reply_to=context["reply_to"] or "",
        last_turn_id=context["last_turn_id"] or "",
        strategy=session.strategy,
        format=session.format,
        budget=context["budget"],
        tokens=context["tokens"],
        history_tokens=max(round(session.head.history_tokens * session.scale), 0),
        history_turns=session.head.count,
        topic=context["topic"],
        memory_tokens=memory_tokens,
        summary_tokens=summary_tokens,
        pin_tokens=pin_tokens,
        recent_tokens=sum([turn.tokens for turn in built.turns]),
        recall_tokens=built.recall_tokens,
        turn_ids=list(dict.fromkeys([turn.id for turn in built.turns])),
        recalled=context["recalled"],
        pinned=[pin_line(pin) for pin in new_pins],
        degraded=list(context["degraded"]),
        latency_ms=None if waited is None else round(max(waited, 0) * 100_000) / 100,
    )
