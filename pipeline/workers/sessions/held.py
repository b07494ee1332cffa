"""A session as its owner holds it in memory (L1), whole or still on its way from ClickHouse."""

from collections import OrderedDict
from dataclasses import dataclass, field

import msgspec
from msgspec import Struct

from pipeline.engine.scorer_pool import ScoredQuestion
from pipeline.pins.pin import Pin
from pipeline.session.cells import GONE, Cells, load, mark_all_changed
from pipeline.session.config import EngineConfig
from pipeline.session.state import Session
from pipeline.stores.redis.checkpoints import Stored
from pipeline.stores.redis.staging import TOKEN

WAITING = "waiting:"
RESTORING = "restoring"
_EMPTY_SESSION_BYTES = 6000


class Restoring(Struct):
    """`token` names the request, `since` is when it was first made, and `version` the last used."""

    token: int = 0
    since: float = 0.0
    ask_at: float = 0.0
    version: int = 0


@dataclass(slots=True)
class CachedSession:
    """While `restoring`, records are parked in `waiting`, and `session` knows only of those."""

    session: Session
    in_redis: bool = False
    restoring: Restoring | None = None
    waiting: Cells = field(default_factory=dict)
    # The parked records that `session` has been given.
    shown: int = 0
    # Cells to save that are not the session's own.
    extra_cells: Cells = field(default_factory=dict)

    # For the next context
    owes_context: bool = False
    turn_ids: list[str] = field(default_factory=list)
    oldest_record: float | None = None
    awaits_signals: bool = False
    advice: ScoredQuestion | None = None
    logged_pins: tuple[Pin, ...] = ()

    @property
    def size(self) -> int:
        session = self.session
        parked = sum(map(len, self.waiting.values())) if self.waiting else 0
        return _EMPTY_SESSION_BYTES + session.weight + parked + 2 * len(session.system)


def hold(
    session_id: str, config: EngineConfig, stored: Stored, *, trust_markers: bool
) -> CachedSession:
    """While Redis's markers cannot be trusted, any session may be one that ClickHouse knows."""
    cells = stored.cells
    if RESTORING in cells:
        restoring = msgspec.json.decode(cells[RESTORING], type=Restoring)
        return CachedSession(Session(session_id, config), True, restoring, _waiting(cells))
    if cells:
        return CachedSession(load(session_id, config, cells), in_redis=True)
    is_new = trust_markers and not stored.known
    return CachedSession(Session(session_id, config), restoring=None if is_new else Restoring())


def resumed(held: CachedSession, staged: Cells) -> tuple[CachedSession, Cells] | None:
    """The session as ClickHouse had it, and the records parked since. None for a stale answer."""
    if held.restoring is None or int(staged.get(TOKEN, -1)) != held.restoring.token:
        return None
    session = load(held.session.id, held.session.config, staged)
    session.head.version = max(session.head.version, held.restoring.version)
    mark_all_changed(session)
    # After Redis has lost its data, ClickHouse has parked records that Redis does not.
    parked = _waiting(staged | held.waiting)
    whole = CachedSession(
        session, owes_context="head" in staged, extra_cells=dict.fromkeys(parked, GONE)
    )
    return whole, parked


def _waiting(cells: Cells) -> Cells:
    return {name: cells[name] for name in sorted(cells) if name.startswith(WAITING)}


class SessionCache:
    """Bounded in bytes. The least recently used session goes first."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._sessions: OrderedDict[str, tuple[CachedSession, int]] = OrderedDict()
        self.bytes = 0

    def __len__(self) -> int:
        return len(self._sessions)

    def take(self, session_id: str) -> CachedSession | None:
        """It is put back only once its changes are durable."""
        held, size = self._sessions.pop(session_id, (None, 0))
        self.bytes -= size
        return held

    def put(self, held: CachedSession) -> None:
        size = held.size
        self._sessions[held.session.id] = held, size
        self.bytes += size
        while self.bytes > self._most_bytes:
            self.take(next(iter(self._sessions)))

    def clear(self) -> None:
        self._sessions.clear()
        self.bytes = 0
