"""The core with no servers: records in, contexts out.

    with Replay(Settings(budget=2000)) as replay:
        for record in records:
            for context in replay.feed(record):
                ...
        last_contexts = replay.finish()

Time comes from each record's `ts`. Jobs finish before a context is built, no deadline applies, and
idleness closes nothing.
"""

import asyncio
import dataclasses
from collections.abc import Callable
from typing import Self

from msgspec.structs import replace

from pipeline.context.build import publish
from pipeline.decoding import decode
from pipeline.engine.config import engine_config
from pipeline.engine.scorer import RecallScorer
from pipeline.memory.contributions import UserHistory
from pipeline.models.embedder import Embedder, embedder_for
from pipeline.models.enricher import Enricher
from pipeline.recall.ranking import RecallSignals
from pipeline.records.events import Erase, EraseUser, Event, NewTurn, Origin
from pipeline.records.jobs import Job, Result
from pipeline.records.outbound import Context
from pipeline.session import machine
from pipeline.session.background import request_jobs
from pipeline.session.state import Changes, Session
from pipeline.settings import Settings

_DAY_S = 86_400
_NEVER = float("inf")


class Replay:
    def __init__(
        self,
        settings: Settings,
        embedder: Embedder | None = None,
        on_dropped_speech: Callable[[str], None] = lambda reason: None,
    ) -> None:
        embedder = embedder or embedder_for(settings)
        self.sessions: dict[str, Session] = {}
        self._config = dataclasses.replace(engine_config(settings), idle_s=_NEVER)
        self._memory_s = settings.memory_days * _DAY_S
        self._enricher = Enricher(settings, embedder)
        self._scorer = RecallScorer(settings, embedder)
        self._on_dropped_speech = on_dropped_speech
        self._runner = asyncio.Runner()
        self._of_user: dict[str, dict[str, Session]] = {}
        self._with_timers: dict[str, Session] = {}
        self._last_results: dict[type[Job], tuple[Job, Result]] = {}
        self._offset = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._runner.run(self._enricher.close())
        self._runner.close()

    def feed(self, record: bytes) -> list[Context]:
        """The contexts of the timers that the record's time passes, then its own.

        A refused record raises `InvalidRecord` and changes nothing.
        """
        event = decode(record)
        if isinstance(event, EraseUser):
            for session in list(self._of_user.get(event.user_id, {}).values()):
                self._erase(session)
            return []
        session = self.sessions.get(event.session_id) or Session(event.session_id, self._config)
        machine.check(session, event)
        if isinstance(event, NewTurn) and event.preview:
            return [{**self._apply(session.fork(), event), "preview": True}]
        self.sessions[session.id] = session
        if isinstance(event, Erase):
            self._erase(session)
            return []
        contexts = [] if event.ts is None else self._fire_timers(event.ts)
        context = self._apply(session, event)
        self._offset += 1
        if session.head.user_id:
            by_last_record = self._of_user.setdefault(session.head.user_id, {})
            by_last_record[session.id] = by_last_record.pop(session.id, session)
        if machine.next_timer(session) < _NEVER:
            self._with_timers[session.id] = session
        return contexts if session.is_erased else [*contexts, context]

    def finish(self) -> list[Context]:
        """The contexts of the timers that are still running."""
        return self._fire_timers(machine.END_OF_TIME)

    def _apply(self, session: Session, event: Event) -> Context:
        head = session.head
        time = head.seen_at if event.ts is None else event.ts
        history = UserHistory()
        if event.user_id and head.user_id is None:
            others = self._of_user.get(event.user_id, {}).values()
            given = (other.contribution for other in others if other.contribution)
            kept = [each for each in given if not each.ended or each.ended > time - self._memory_s]
            # Sessions with no time stay in the order of their last records.
            kept.sort(key=lambda each: each.ended)
            history.contributions = [replace(each, ended=i) for i, each in enumerate(kept)]
        machine.apply(session, event, Origin(0, self._offset, time), time, history)
        return self._context(session, time)

    def _context(self, session: Session, time: float) -> Context:
        while jobs := request_jobs(session, time):
            for job in jobs:
                machine.take_result(session, self._do(job))
        query = self._scorer.query(session)
        session.head.version = max(session.head.version + 1, int(time * 1e6))
        context = publish(session, self._scorer.score(query) if query else RecallSignals()).context
        for reason in session.changes.dropped_speech:
            self._on_dropped_speech(reason)
        session.changes = Changes()
        return context

    def _do(self, job: Job) -> Result:
        # Every preview of a full session asks for the same jobs.
        last = self._last_results.get(type(job))
        if last is None or last[0] != job:
            last = self._last_results[type(job)] = job, self._runner.run(self._enricher.do(job))
        return last[1]

    def _fire_timers(self, time: float) -> list[Context]:
        contexts = []
        for session in sorted(self._with_timers.values(), key=machine.next_timer):
            if (timer := machine.next_timer(session)) <= time:
                machine.pass_time(session, time)
                contexts.append(self._context(session, timer))
            if machine.next_timer(session) == _NEVER:
                del self._with_timers[session.id]
        return contexts

    def _erase(self, session: Session) -> None:
        others = self._of_user.get(session.head.user_id or "", {})
        others.pop(session.id, None)
        machine.erase(session, 0.0)
        for other in others.values():
            machine.forget(other, session.id)
