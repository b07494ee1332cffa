"""Works out all that one batch of a partition changes. It reads Redis, and writes nothing."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import TypeVar

from redis.asyncio import Redis

from pipeline.engine.scorer_pool import ScorerPool
from pipeline.errors import SetupError
from pipeline.kafka.consumer import Stream
from pipeline.kafka.topics import Topics
from pipeline.memory.contributions import UserHistory
from pipeline.retry import Retrier
from pipeline.session.cells import Cells
from pipeline.session.config import EngineConfig
from pipeline.settings import Settings
from pipeline.stores.redis.checkpoints import Checkpoints, Stored
from pipeline.stores.redis.users import user_histories
from pipeline.web.metrics import LOADS
from pipeline.workers.sessions.advance import advance_around_faults, advance_together
from pipeline.workers.sessions.effects import BatchContext, Effects
from pipeline.workers.sessions.held import CachedSession, SessionCache, hold, resumed
from pipeline.workers.sessions.intake import InboundRecord, Intake
from pipeline.workers.sessions.parking import unpark

T = TypeVar("T")

_FROM_L1, _FROM_REDIS, _FROM_CLICKHOUSE, _NEW = (
    LOADS.labels(tier) for tier in ("memory", "redis", "clickhouse", "new")
)


@dataclass(frozen=True, slots=True)
class WorkerResources:
    """What the partitions of one worker share."""

    settings: Settings
    config: EngineConfig
    topics: Topics
    partitions: int
    stream: Stream
    redis: Redis
    retrier: Retrier
    scorers: ScorerPool

    async def has_history(self) -> bool:
        """Whether anything was ever logged. If not, an empty Redis has lost nothing."""
        for partition in range(self.partitions):
            if await self.stream.end_offset(self.topics.log, partition):
                return True
        return False


class Batch:
    def __init__(
        self, resources: WorkerResources, store: Checkpoints, intake: Intake, *, trust_markers: bool
    ) -> None:
        self._resources, self._store, self._intake = resources, store, intake
        self._hold = partial(hold, config=resources.config, trust_markers=trust_markers)
        self._staged: dict[str, Cells] = {}
        self._users: dict[str, UserHistory] = {}

    async def run(
        self, cache: SessionCache, *, behind: bool
    ) -> dict[str, tuple[CachedSession | None, Effects]]:
        sessions = await self._fetch(cache)
        await self._resume(sessions)
        await self._fetch_users(sessions)
        places = repeat(True, 0 if behind else self._resources.scorers.free_places)
        given = BatchContext(
            time.time(),
            self._resources.topics.turns,
            self._users,
            self._resources.scorers.scorer,
            lambda: next(places, False),
            self._resources.settings.restore_deadline_ms / 1000,
        )
        outcomes: dict[str, tuple[CachedSession | None, Effects]] = {}
        advanced = advance_together(filter(None, sessions.values()), self._intake.inputs, given)
        for session_id, held in sessions.items():
            if session_id in advanced:
                outcomes[session_id] = held, advanced[session_id]
                continue
            inputs = self._intake.inputs[session_id]
            (stored,) = await self._store.load([session_id])
            fresh = partial(self._as_saved, session_id, stored)
            at_once = given._replace(may_wait=lambda: False)
            outcomes[session_id] = advance_around_faults(session_id, fresh, inputs, at_once)
        return outcomes

    async def _fetch(self, cache: SessionCache) -> dict[str, CachedSession | None]:
        """None stands for a session that a bug keeps from loading."""
        sessions = {session_id: cache.take(session_id) for session_id in self._intake.inputs}
        missing = [session_id for session_id, held in sessions.items() if held is None]
        _FROM_L1.inc(len(sessions) - len(missing))
        found = await self._store.load(missing) if missing else []
        for session_id, stored in zip(missing, found, strict=True):
            if not stored.cells and not self._intake.inputs[session_id]:
                # A second answer to a restore, for a session that has since closed.
                del sessions[session_id]
                continue
            held = _unless_faulty(partial(self._hold, session_id, stored=stored))
            sessions[session_id] = held
            if held and not held.restoring:
                (_FROM_REDIS if held.in_redis else _NEW).inc()
        return sessions

    async def _resume(self, sessions: dict[str, CachedSession | None]) -> None:
        answered = {
            session_id: held
            for session_id in self._intake.restored
            if (held := sessions.get(session_id)) and held.restoring
        }
        if not answered:
            return
        for session_id, staged in zip(answered, await self._store.staged([*answered]), strict=True):
            if whole := _unless_faulty(partial(resumed, answered[session_id], staged)):
                sessions[session_id], parked = whole
                self._staged[session_id] = staged
                self._intake.inputs[session_id][:0] = unpark(parked.values())
                _FROM_CLICKHOUSE.inc()

    async def _fetch_users(self, sessions: dict[str, CachedSession | None]) -> None:
        user_ids = {
            user_id
            for session_id, held in sessions.items()
            for each in self._intake.inputs[session_id]
            if isinstance(each.cause, InboundRecord) and (user_id := each.cause.event.user_id)
            if held is None or held.session.head.user_id != user_id
        }
        if user_ids:
            read = partial(
                user_histories, self._resources.redis, self._resources.settings, [*user_ids]
            )
            self._users.update(await self._resources.retrier(read))

    def _as_saved(self, session_id: str, stored: Stored) -> CachedSession:
        held = self._hold(session_id, stored=stored)
        whole = resumed(held, self._staged.get(session_id, {}))
        return whole[0] if whole else held


def _unless_faulty(attempt: Callable[[], T]) -> T | None:
    """The fault is met again, and reported, by `advance_around_faults`."""
    try:
        return attempt()
    except SetupError:
        raise
    except Exception:
        return None
