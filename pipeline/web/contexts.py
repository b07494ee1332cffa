"""A session's current context, and the one that a turn would get. Neither changes anything."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import cast

import msgspec
from aiohttp import web
from redis import RedisError
from redis.asyncio import Redis

from pipeline.context.build import build
from pipeline.decoding import decode
from pipeline.engine.config import engine_config
from pipeline.engine.scorer import RecallScorer
from pipeline.errors import InvalidRecord
from pipeline.kafka.topics import home_partition
from pipeline.models.embedder import embedder_for
from pipeline.recall.ranking import RecallSignals
from pipeline.records.events import NewTurn, Origin
from pipeline.records.outbound import Context
from pipeline.records.parsing import parse_json
from pipeline.session import machine
from pipeline.session.cells import Cells, load
from pipeline.session.state import Session
from pipeline.settings import Settings
from pipeline.stores.redis.keys import Keys
from pipeline.web.replies import json_reply, refusal

ReadArchive = Callable[[str], Awaitable[Cells]]

_STORE_TIMEOUT_S = 5


class Contexts:
    def __init__(
        self,
        settings: Settings,
        redis: Redis,
        partitions: Callable[[], int],
        read_archive: ReadArchive | None,
    ) -> None:
        self._keys, self._redis = Keys(settings.namespace), redis
        self._partitions, self._read_archive = partitions, read_archive
        self._config = engine_config(settings)
        self._scorer = RecallScorer(settings, embedder_for(settings))
        # One at a time, so that these routes cannot crowd out the worker's own job.
        self._turn = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        return [
            web.get("/v1/sessions/{session_id:[^/]+}/context", self._current),
            web.post("/v1/sessions/{session_id:[^/]+}/preview", self._preview),
        ]

    async def find(self, session_id: str) -> Session:
        """A copy of the session as it was last saved. Raises the HTTP error if there is none."""
        try:
            async with asyncio.timeout(_STORE_TIMEOUT_S):
                cells = await self._cells(session_id)
        except (RedisError, OSError):
            raise refusal(web.HTTPServiceUnavailable, "A store is out of reach.") from None
        async with self._turn:
            session = await asyncio.to_thread(load, session_id, self._config, cells)
        if "head" not in cells or session.is_erased:
            raise refusal(web.HTTPNotFound, "There is no such session.")
        return session

    async def context_of(self, session: Session) -> Context:
        def advised() -> Context:
            query = self._scorer.query(session)
            return build(session, self._scorer.score(query) if query else RecallSignals()).context

        async with self._turn:
            return await asyncio.to_thread(advised)

    async def _current(self, request: web.Request) -> web.Response:
        return json_reply(await self.context_of(await self.find(request.match_info["session_id"])))

    async def _preview(self, request: web.Request) -> web.Response:
        session_id = request.match_info["session_id"]
        try:
            turn = _as_turn(session_id, await request.read())
            session, now = await self.find(session_id), time.time()
            machine.apply(session, turn, Origin(-1, 0, now), now, machine.NO_HISTORY)
        except InvalidRecord as error:
            raise refusal(web.HTTPBadRequest, str(error)) from None
        return json_reply({**await self.context_of(session), "preview": True})

    async def _cells(self, session_id: str) -> Cells:
        if not self._partitions():
            raise refusal(web.HTTPServiceUnavailable, "The worker is still starting.")
        partition = home_partition(session_id, self._partitions())
        stored = await self._redis.hgetall(self._keys.session(partition, session_id))
        cells = {name.decode(): cell for name, cell in cast(dict[bytes, bytes], stored).items()}
        if "head" in cells:
            return cells
        if self._read_archive:
            return await self._read_archive(session_id)
        if cells or await self._redis.zscore(self._keys.known(partition), session_id):
            reason = "The session has left Redis: ask a worker of the archive role."
            raise refusal(web.HTTPMisdirectedRequest, reason)
        return {}


def _as_turn(session_id: str, body: bytes) -> NewTurn:
    fields = parse_json(body)
    if not isinstance(fields, dict):
        raise InvalidRecord('expected a turn, such as {"content": "Where is my order?"}')
    named = {"role": "user", **fields, "type": "preview", "session_id": session_id}
    turn = decode(msgspec.json.encode(named))
    if not isinstance(turn, NewTurn):
        raise InvalidRecord("a system prompt cannot be previewed", "role")
    return turn
