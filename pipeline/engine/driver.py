"""Runs the step with no Kafka: load, step, save, and start again if another process saved first.

`Engine` and `Replay` share it. They differ in their clock, and in when they run timers and jobs.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Protocol
from weakref import WeakValueDictionary

from pipeline.engine.cache import CACHE_SHARE, CachedSession, SessionCache
from pipeline.engine.inputs import InboundRecord, SessionInput, Wake
from pipeline.engine.preview import Previewer
from pipeline.engine.scorer import ScorerPool
from pipeline.engine.step import BatchContext, Outcome, step
from pipeline.engine.threads import Compute
from pipeline.errors import InvalidRecord
from pipeline.memory.contributions import UserHistory, ended_after
from pipeline.records.events import Erase, EraseUser, Event, NewTurn, Origin
from pipeline.records.internal import Forget
from pipeline.records.outbound import Context
from pipeline.retry import RetryPolicy, retry
from pipeline.session import machine
from pipeline.session.cells import load
from pipeline.session.config import EngineConfig
from pipeline.session.state import Session
from pipeline.settings import Settings
from pipeline.stores.sessions import SessionStore

_DAY_S = 86_400
_ON_CONFLICT = RetryPolicy(first_delay_s=0.001, longest_delay_s=0.05)
# Loading takes longer than a write, so a busy writer would otherwise win every race.
_CONFLICTS_BEFORE_RESERVING = 2


class Host(Protocol):
    """What `Engine` and `Replay` each do in their own way."""

    @property
    def compute(self) -> Compute: ...

    def now(self) -> float: ...

    def saved(self, session_id: str, outcome: Outcome) -> None:
        """Act on a step's effects."""

    async def finish_jobs(self, session_id: str) -> None:
        """Give this session's jobs a chance to finish."""


@dataclass(slots=True)
class _VersionedSession(CachedSession):
    etag: str = ""


# From a session as it stands, the inputs for its step and the histories of the users they name.
_Prepared = tuple[Sequence[SessionInput], Mapping[str, UserHistory]]
_Prepare = Callable[[Session], Awaitable[_Prepared]]
_Locks = WeakValueDictionary[str, asyncio.Lock]


class Driver:
    """Records for one session take effect in the order in which they are given."""

    def __init__(
        self,
        settings: Settings,
        config: EngineConfig,
        store: SessionStore,
        scorers: ScorerPool,
        host: Host,
    ) -> None:
        self._config, self._store, self._scorers, self._host = config, store, scorers, host
        self._previewer = Previewer(scorers, host.compute)
        self._memory_s = settings.memory_days * _DAY_S
        self._cache = SessionCache[_VersionedSession](int(settings.l1_mb * 2**20 * CACHE_SHARE))
        # One keeps a session's records in order. Jobs and timers wait only for the other.
        self._arriving, self._in_use = _Locks(), _Locks()

    async def take(self, event: Event | EraseUser, offset: int = 0) -> Outcome:
        """Raises `InvalidRecord`, having changed nothing. `offset` names a turn that has no id."""
        if isinstance(event, EraseUser):
            await self._erase_user(event.user_id)
            return Outcome()
        async with _lock(self._arriving, event.session_id):
            if isinstance(event, Erase):
                return await self._erase_session(event)
            if event.ts is not None:
                await self._close_idle_before(event, event.ts)
            return await self._update(event.session_id, partial(self._inputs_for, event, offset))

    async def give(self, session_id: str, given: SessionInput) -> Outcome:
        return await self._update(session_id, partial(_just, given))

    @asynccontextmanager
    async def reading(self, session_id: str) -> AsyncIterator[Session]:
        """The session as it stands, which the caller must not change."""
        async with _lock(self._in_use, session_id):
            cached = await self._load(session_id)
            self._cache.put(cached)
            yield cached.session

    async def current(self, session_id: str) -> Context | None:
        async with self.reading(session_id) as session:
            if session.head.started is None:
                return None
            return (await self._previewer.current(session, self._host.now())).context

    async def preview(self, turn: NewTurn, offset: int = 0) -> Context:
        async with self.reading(turn.session_id) as session:
            (record,), users = await self._inputs_for(turn, offset, session)
            built, _ = await self._previewer.preview(session, record, self._host.now(), users)
            return built.context

    async def history(self, user_id: str, time: float) -> UserHistory:
        return ended_after(await self._store.history(user_id), time - self._memory_s)

    def _origin_of(self, event: Event, session: Session, offset: int = 0) -> Origin:
        """A record's time is its `ts`, or else now: by the session's own clock, if that is fast."""
        head = session.head
        unused = head.applied.get(0, (-1,))[0] + 1
        time = self._host.now() - min(head.skew, 0) if event.ts is None else event.ts
        return Origin(0, max(offset, unused), time)

    async def _inputs_for(
        self, event: Event, offset: int, session: Session
    ) -> tuple[list[InboundRecord], dict[str, UserHistory]]:
        origin, users = self._origin_of(event, session, offset), {}
        if event.user_id and session.head.user_id is None:
            users[event.user_id] = await self.history(event.user_id, origin.timestamp)
        return [InboundRecord(event, origin)], users

    async def _close_idle_before(self, event: Event, ts: float) -> None:
        """Records that come faster than their `ts` runs must find the same memory as live ones."""
        session_ids = [event.session_id]
        async with self.reading(event.session_id) as session:
            machine.check(session, event)
            if event.user_id and session.head.user_id is None:
                session_ids += await self._store.sessions_of(event.user_id, only_open=True)

        async def prepare(session: Session) -> _Prepared:
            clock = ts + session.head.skew
            return [Wake(clock)] if machine.is_idle(session, clock) else [], {}

        for session_id in session_ids:
            if (await self._update(session_id, prepare)).write:
                await self._host.finish_jobs(session_id)

    async def _erase_session(self, event: Erase) -> Outcome:
        async with self.reading(event.session_id) as session:
            machine.check(session, event)
            user_id = session.head.user_id
        # Before too, because once it is erased nothing would tell a retry whose it was.
        await self._forget(user_id, event.session_id)
        outcome = await self._erase(event)
        await self._forget(user_id, event.session_id)
        return outcome

    async def _erase_user(self, user_id: str) -> None:
        for session_id in await self._store.sessions_of(user_id):
            with suppress(InvalidRecord):  # The id has since passed to another user.
                await self._erase(Erase(session_id=session_id, user_id=user_id))

    async def _erase(self, event: Erase) -> Outcome:
        async def prepare(session: Session) -> _Prepared:
            # With a time, it would also discard later records whose `ts` is earlier.
            origin = Origin(0, self._origin_of(event, session).offset, 0.0)
            return [InboundRecord(event, origin)], {}

        return await self._update(event.session_id, prepare)

    async def _forget(self, user_id: str | None, source: str) -> None:
        for other in await self._store.sessions_of(user_id) if user_id else ():
            async with self.reading(other) as session:
                remembers = source in session.memory
            if remembers:
                await self.give(other, Forget(other, source))

    async def _update(self, session_id: str, prepare: _Prepare) -> Outcome:
        async with _lock(self._in_use, session_id):
            outcome = await self._commit(session_id, prepare)
            if outcome.query is None:
                return outcome
            scored = await self._scorers.score(outcome.query)
            return await self._commit(session_id, partial(_just, scored))

    async def _commit(self, session_id: str, prepare: _Prepare) -> Outcome:
        conflicts = count()

        async def attempt() -> Outcome:
            reserve = next(conflicts) >= _CONFLICTS_BEFORE_RESERVING
            cached = await self._load(session_id)
            inputs, users = await prepare(cached.session)
            if not inputs:
                self._cache.put(cached)
                return Outcome()
            batch = BatchContext(self._host.now(), users, lambda: self._scorers.free_places > 0)
            outcome = await self._host.compute(partial(step, cached, inputs, batch))
            for _, error in outcome.refused:
                raise error
            assert outcome.write
            cached.etag = await self._store.save(outcome.write, cached.etag, reserve=reserve)
            # The lock is held while signals are awaited, and a cancelled wait must leave no mark.
            cached.awaits_signals = False
            self._cache.put(cached)
            self._host.saved(session_id, outcome)
            return outcome

        return await retry(attempt, _ON_CONFLICT)

    async def _load(self, session_id: str) -> _VersionedSession:
        cached = self._cache.take(session_id)
        snapshot = await self._store.load(session_id, cached.etag if cached else None)
        if snapshot is None:
            assert cached
            return cached
        earlier = cached.session if cached else None
        if "head" not in snapshot.cells:
            return _VersionedSession(Session(session_id, self._config), etag=snapshot.etag)
        decoded = partial(load, session_id, self._config, snapshot.cells, earlier)
        return _VersionedSession(await self._host.compute(decoded), True, etag=snapshot.etag)


def _lock(locks: _Locks, session_id: str) -> asyncio.Lock:
    return locks.setdefault(session_id, asyncio.Lock())


async def _just(given: SessionInput, session: Session) -> _Prepared:
    return [given], {}
