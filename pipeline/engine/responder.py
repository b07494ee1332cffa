"""Answers an Engine's due turns. A session has one handler at a time."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

from cachetools import LRUCache

from pipeline.application.handlers import Handler, call_handler
from pipeline.application.records import answer_records, checked
from pipeline.errors import InvalidRecord
from pipeline.records.events import EraseUser, Event
from pipeline.records.outbound import Context

logger = logging.getLogger(__name__)

_ANSWERS_REMEMBERED = 100_000


class Responder:
    def __init__(
        self,
        handler: Handler,
        take: Callable[[Event | EraseUser], Awaitable[object]],
        tasks: asyncio.TaskGroup,
        concurrency: int,
        give_up_s: float,
    ) -> None:
        self._handler, self._take, self._tasks, self._give_up_s = handler, take, tasks, give_up_s
        self._slots = asyncio.Semaphore(concurrency)
        self._due: dict[str, Context] = {}
        self._serving: dict[str, asyncio.Task[None]] = {}
        self._answered: LRUCache[str, str | None] = LRUCache(_ANSWERS_REMEMBERED)

    def notice(self, context: Context) -> None:
        session_id = context["session_id"]
        if context["reply_to"] in (None, self._answered.get(session_id)):
            self._due.pop(session_id, None)
            return
        self._due[session_id] = context
        if session_id not in self._serving:
            self._serving[session_id] = self._tasks.create_task(self._serve(session_id))

    def forget(self, session_id: str) -> None:
        self._due.pop(session_id, None)
        self._answered.pop(session_id, None)
        if task := self._serving.pop(session_id, None):
            task.cancel()

    async def _serve(self, session_id: str) -> None:
        while session_id in self._due:
            await self._answer(session_id)
        del self._serving[session_id]

    async def _answer(self, session_id: str) -> None:
        async with self._slots:
            if (context := self._due.get(session_id)) is None:
                return
            reply_to = context["reply_to"] or ""

            def read(answer: object) -> list[Event | EraseUser]:
                return [checked(each)[0] for each in answer_records(answer, session_id, reply_to)]

            events = await call_handler(self._handler, context, read, self._give_up_s)
        self._answered[session_id] = reply_to
        if newest := self._due.get(session_id):
            self.notice(newest)
        try:
            for event in events:
                await self._take(event)
        except InvalidRecord as error:
            logger.error("The answer in session %r was refused: %s", session_id, error)
