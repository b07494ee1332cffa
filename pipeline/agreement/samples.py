"""Picks logged turns, and reads back each one's full history and its compacted context."""

from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from pipeline.records.events import Overrides
from pipeline.records.keys import join_key, split_key
from pipeline.text.clipping import clip
from pipeline.text.tokens import TokenCounter
from pipeline.turns.tokens import FRAME_TOKENS

Rows = Callable[[str], list[list[Any]]]

# A longer history may not fit the model's window.
LONGEST_HISTORY_TOKENS = 150_000


class Filter(NamedTuple):
    days: int
    session_id: str | None
    refers_back: bool
    tenant_id: str | None = None


class Request(NamedTuple):
    """Its `session_id` and `user_id` are keys."""

    session_id: str
    user_id: str
    version: int
    turn_id: str
    strategy: str
    budget: int
    tokens: int
    history_tokens: int


class LoggedTurn(NamedTuple):
    role: str
    name: str
    text: str
    tokens: int


class Sample(NamedTuple):
    """`system` is None if the session set none."""

    system: str | None
    history: list[LoggedTurn]
    summary: str
    pinned: list[str]
    recalled: list[LoggedTurn]
    recent: list[LoggedTurn]


def pick(rows: Rows, wanted: Filter, model: str, most: int) -> list[Request]:
    """At random, among the compacted requests that `model` has not judged.

    A history that has since been revised or rewound, or has lost its start to retention, is not the
    one that the context was made from.
    """
    session = "true" if wanted.tenant_id is None else f"tenant_id = {_literal(wanted.tenant_id)}"
    if wanted.session_id is not None:
        session = _is(join_key(wanted.tenant_id, wanted.session_id))
    kind = "refers_back" if wanted.refers_back else "role = 'user'"
    query = f"""
        SELECT tenant_id, {", ".join(Request._fields)}
        FROM requests JOIN (
            SELECT session_id, tenant_id, groupArrayIf((position, version), revised) AS revisions
            FROM turn_rows FINAL WHERE {session}
            GROUP BY session_id, tenant_id HAVING min(position) = 0
        ) AS whole USING (session_id, tenant_id)
        WHERE {session} AND compacted AND {kind}
            AND published_at > now() - toIntervalDay({wanted.days})
            AND history_tokens <= {LONGEST_HISTORY_TOKENS}
            AND NOT arrayExists(edit -> edit.1 < history_turns AND edit.2 > version, revisions)
            AND (session_id, tenant_id, turn_id, rewinds + 1) NOT IN (
                SELECT session_id, tenant_id, reply_to, arrayJoin(range(1, rewinds + 1))
                FROM context_rows WHERE rewinds > 0)
            AND (session_id, tenant_id, version) NOT IN (
                SELECT session_id, tenant_id, version FROM agreement
                WHERE model = {_literal(model)})
        ORDER BY rand() LIMIT {most}"""
    return [
        Request(join_key(tenant, name), user and join_key(tenant, user), *rest)
        for tenant, name, user, *rest in rows(query)
    ]


def load(rows: Rows, request: Request, count: TokenCounter) -> Sample | None:
    """None if the session has been erased since it was picked."""
    session = _is(request.session_id)
    tenant, name = map(_literal, split_key(request.session_id))
    said = ", ".join(LoggedTurn._fields)
    parts: dict[str, list[LoggedTurn]] = {"summary": [], "pinned": [], "recalled": [], "recent": []}
    query = f"""
        SELECT part, {said} FROM context_parts(session_id = {name}, version = {request.version})
        WHERE tenant_id = {tenant}"""
    for part, *row in rows(query):
        parts[part].append(LoggedTurn(*row))
    history = rows(f"""
        SELECT {said} FROM turns
        WHERE {session} AND notEmpty(text) AND NOT listening_noise AND position <= (
            SELECT max(position) FROM turns
            WHERE {session} AND turn_id = {_literal(request.turn_id)})
        ORDER BY position""")
    context = rows(f"""
        SELECT recall_tokens, recent_tokens,
            (SELECT any(value) FROM cell_rows FINAL WHERE {session} AND name = 'settings')
        FROM contexts WHERE {session} AND version = {request.version}""")
    if not (context and history and parts["recent"]):
        return None
    ((recall_tokens, recent_tokens, overrides),) = context
    return Sample(
        system=msgspec.json.decode(overrides or "{}", type=Overrides).system,
        history=[LoggedTurn(*row) for row in history],
        summary="".join(each.text for each in parts["summary"]),
        pinned=[each.text for each in parts["pinned"]],
        recalled=_clipped(parts["recalled"], recall_tokens, count),
        recent=_clipped(parts["recent"], recent_tokens, count),
    )


def _clipped(turns: list[LoggedTurn], token_budget: int, count: TokenCounter) -> list[LoggedTurn]:
    """The log has whole turns. Where the context had less room, the longest are cut to match."""
    sizes = sorted(max(turn.tokens - FRAME_TOKENS, 0) for turn in turns)
    for whole, size in enumerate(sizes):
        if size > (level := token_budget // (len(sizes) - whole)):
            return [turn._replace(text=clip(turn.text, level, count)) for turn in turns]
        token_budget -= size
    return turns


def _is(session_id: str) -> str:
    tenant, name = map(_literal, split_key(session_id))
    return f"session_id = {name} AND tenant_id = {tenant}"


def _literal(text: str) -> str:
    return f"unhex('{text.encode(errors='replace').hex()}')"
