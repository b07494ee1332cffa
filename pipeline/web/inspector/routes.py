"""Serves the page, its files and its data."""

import mimetypes
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from pipeline.context.build import Built
from pipeline.pins.pin import pin_line
from pipeline.records.keys import join_key
from pipeline.session.state import Session
from pipeline.stores.clickhouse.queries import Queries
from pipeline.turns.tokens import total_tokens
from pipeline.web.contexts import Contexts
from pipeline.web.inspector import history
from pipeline.web.inspector.fates import Seen
from pipeline.web.replies import json_reply, refusal
from pipeline.web.sql import Reader
from pipeline.web.tenants import tenant_in

_ASSETS = Path(__file__).with_name("assets")
_TURNS_AT_ONCE = 100


class Inspector:
    def __init__(self, reader: Reader, contexts: Contexts) -> None:
        self._reader, self._contexts = reader, contexts

    def routes(self) -> list[web.AbstractRouteDef]:
        return [
            _file_route("/", _ASSETS / "index.html"),
            *(_file_route(f"/assets/{file.name}", file) for file in _ASSETS.iterdir()),
            web.get("/inspector/sessions", self._sessions),
            web.get("/inspector/chart", self._chart),
            web.get("/inspector/context", self._context),
            web.get("/inspector/mentions", self._mentions),
            web.get("/inspector/turns", self._turns),
            web.post("/inspector/preview", self._preview),
        ]

    async def _sessions(self, request: web.Request) -> web.Response:
        search, tenant = request.query.get("search", ""), tenant_in(request)
        return await self._answer(lambda queries: history.sessions(queries, search, tenant))

    async def _chart(self, request: web.Request) -> web.Response:
        session_id = _session_id(request)
        return await self._answer(lambda queries: history.chart(queries, session_id))

    async def _context(self, request: web.Request) -> web.Response:
        session_id, version = _session_id(request), _number(request.query.get("version", "0"), 64)
        found = await self._reader.ask(lambda q: history.published(q, session_id, version))
        if found is None:
            missing = "context of this version" if version else "such session"
            raise refusal(web.HTTPNotFound, f"The archive has no {missing}.")
        return json_reply(found)

    async def _mentions(self, request: web.Request) -> web.Response:
        search, first = request.query.get("search", ""), _number(request.query.get("first", "0"))
        session_id = _session_id(request)
        return await self._answer(lambda q: history.mentions(q, session_id, search, first))

    async def _turns(self, request: web.Request) -> web.Response:
        positions = [_number(each) for each in request.query.get("positions", "").split(",")]
        if len(positions) > _TURNS_AT_ONCE:
            raise refusal(web.HTTPBadRequest, f"Ask for at most {_TURNS_AT_ONCE} turns at once.")
        session_id = _session_id(request)
        return await self._answer(lambda q: history.turns(q, session_id, positions))

    async def _preview(self, request: web.Request) -> web.Response:
        """The body is the question, as plain text."""
        session_id, question = _session_id(request), (await request.read()).decode(errors="replace")
        built, session = await self._contexts.preview(
            session_id, {"content": question}, masked=True
        )
        seen = _seen_in(session, built, session.secrets.mask(question))
        found = await self._reader.ask(lambda queries: history.explained(queries, session_id, seen))
        return json_reply({**found, "request": built.context["request"]})

    async def _answer(self, question: Callable[[Queries], object]) -> web.Response:
        return json_reply(await self._reader.ask(question))


def _file_route(path: str, file: Path) -> web.RouteDef:
    """From memory: aiohttp's own file responses give their errors no body."""
    body, (content_type, _) = file.read_bytes(), mimetypes.guess_type(file)

    async def answer(request: web.Request) -> web.Response:
        return web.Response(body=body, content_type=content_type)

    return web.get(path, answer)


def _seen_in(session: Session, built: Built, question: str) -> Seen:
    context = built.context
    return Seen(
        version=context["version"],
        strategy=session.strategy,
        budget=context["budget"],
        tokens=context["tokens"],
        history_tokens=round(session.head.history_tokens * session.scale),
        history_turns=session.head.count,
        parts=[*built.notes.costs, total_tokens(built.turns), built.recall_tokens],
        turn_ids=[turn.id for turn in built.turns],
        recalled=context["recalled"],
        pinned=[pin_line(pin) for pin in built.notes.pins],
        degraded=context["degraded"],
        summary=context["summary"],
        summarised=session.summary.through if context["summary"] else 0,
        question=question,
    )


def _session_id(request: web.Request) -> str:
    return join_key(tenant_in(request), request.query.get("session", ""))


def _number(text: str, bits: int = 32) -> int:
    if not (text.isascii() and text.isdigit() and len(text) <= 20 and int(text) < 2**bits):
        raise refusal(web.HTTPBadRequest, "A version or a position is a whole number.")
    return int(text)
