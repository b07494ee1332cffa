"""The inspector's questions to ClickHouse. Each answer has a bounded size."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import asdict

from pipeline.records.keys import split_key
from pipeline.stores.clickhouse.queries import Queries
from pipeline.web.inspector.fates import Seen, fates_of, struck_out

JsonRow = dict[str, Any]

SESSIONS_LISTED = 50
CHART_POINTS = 400
SHOWN_CHARACTERS = 2000
# On each side of the context.
TURNS_MAPPED = 50_000

_SESSION = "session_id = {session:String} AND tenant_id = {tenant:String}"
_MAPPED = "position BETWEEN {first:UInt32} AND {last:UInt64}"


def sessions(queries: Queries, search: str, tenant: str) -> list[JsonRow]:
    """The most recently active, of every tenant unless one is named.

    The one scan of all contexts reads their keys and little else.
    """
    names = "concat(session_id, ' ', user_id, ' ', tenant_id)"
    matches = f"positionCaseInsensitiveUTF8({names}, {{search:String}})" if search else "true"
    of_tenant = "tenant_id = {tenant:String}" if tenant else "true"
    newest = f"""
        SELECT session_id, max(version) AS newest, tenant_id FROM context_rows
        WHERE {matches} AND {of_tenant}
        GROUP BY session_id, tenant_id ORDER BY newest DESC LIMIT {SESSIONS_LISTED}"""
    columns = "tenant_id, session_id, user_id, version, history_turns"
    query = f"""
        SELECT DISTINCT {columns} FROM context_rows
        WHERE (session_id, version, tenant_id) IN ({newest}) ORDER BY version DESC"""
    return _named(columns, queries.rows(query, {"search": search, "tenant": tenant}))


def chart(queries: Queries, session_id: str) -> list[JsonRow]:
    """An even sample of each turn's first request, with the first and the last."""
    columns = "version, history_turns, history_tokens, tokens, budget"
    query = f"""
        SELECT {columns} FROM (
            SELECT {columns}, row_number() OVER (ORDER BY version) AS n, count() OVER () AS total
            FROM (
                SELECT {columns} FROM contexts WHERE {_SESSION} AND reply_to != ''
                ORDER BY version LIMIT 1 BY reply_to, rewinds))
        WHERE n = total OR (n - 1) % (intDiv(total, {CHART_POINTS}) + 1) = 0 ORDER BY version"""
    return _named(columns, queries.rows(query, _naming(session_id)))


def published(queries: Queries, session_id: str, version: int) -> JsonRow | None:
    """A context and the versions to step to, if the archive has it. Version 0 is the latest."""
    given = {**_naming(session_id), "version": version or _last_request(queries, session_id)}
    columns = (
        "version, strategy, budget, tokens, history_tokens, history_turns, turn_ids, recalled, "
        "degraded"
    )
    query = f"""
        SELECT reply_to, [memory_tokens, summary_tokens, pin_tokens, recent_tokens, recall_tokens],
            summary_tokens, pin_tokens, {columns}
        FROM context_rows WHERE {_SESSION} AND version = {{version:UInt64}} LIMIT 1"""
    if not (rows := queries.rows(query, given)):
        return None
    reply_to, parts, has_summary, has_pins, *rest = rows[0]
    seen = Seen(parts=parts, pinned=[], **_named(columns, [rest])[0])
    if has_summary:
        query = f"""
            SELECT text, through FROM summaries WHERE {_SESSION} AND version <= {{version:UInt64}}
            ORDER BY version DESC, through DESC LIMIT 1"""
        seen.summary, seen.summarised = next(iter(queries.rows(query, given)), ("", 0))
    if has_pins:
        query = f"""
            SELECT pinned FROM pins WHERE {_SESSION} AND version <= {{version:UInt64}}
            ORDER BY version DESC LIMIT 1"""
        (seen.pinned,) = next(iter(queries.rows(query, given)), ([],))
    if reply_to:
        query = f"""
            SELECT {_clipped("text")} FROM turns WHERE {_SESSION} AND turn_id = {{turn:String}}"""
        (seen.question,) = next(iter(queries.rows(query, {**given, "turn": reply_to})), ("…",))
    query = f"""
        SELECT maxIf(version, version < {{version:UInt64}} AND reply_to != ''),
            minIf(version, version > {{version:UInt64}} AND reply_to != ''), max(version)
        FROM context_rows WHERE {_SESSION}"""
    ((earlier, later, newest),) = queries.rows(query, given)
    later = later or (newest if newest > seen.version else 0)
    return {**explained(queries, session_id, seen), "earlier": earlier, "later": later}


def explained(queries: Queries, session_id: str, seen: Seen) -> JsonRow:
    first = max(seen.history_turns - TURNS_MAPPED, 0)
    query = f"""
        SELECT position, turn_id, tokens, pinned FROM turns WHERE {_SESSION} AND {_MAPPED}
        ORDER BY position"""
    given = {**_naming(session_id), "first": first, "last": seen.history_turns + TURNS_MAPPED}
    shown = {k: v for k, v in asdict(seen).items() if k not in ("turn_ids", "recalled")}
    return {**shown, "first": first, "fates": fates_of(seen, queries.rows(query, given), first)}


def mentions(queries: Queries, session_id: str, search: str, first: int) -> dict[str, list[int]]:
    """The positions of the turns that have this text or id, and of those that only had it raw."""
    query = f"""
        SELECT position, (turn_id = {{search:String}}
            OR positionCaseInsensitiveUTF8(text, {{search:String}})) AS said
        FROM turns WHERE {_SESSION} AND {_MAPPED}
            AND (said OR positionCaseInsensitiveUTF8(raw_text, {{search:String}}))
        ORDER BY position"""
    span = {"first": first, "last": first + 2 * TURNS_MAPPED}
    found: dict[str, list[int]] = {"said": [], "removed": []}
    for position, said in queries.rows(query, {**_naming(session_id), "search": search, **span}):
        found["said" if said else "removed"].append(position)
    return found


def turns(queries: Queries, session_id: str, positions: list[int]) -> list[JsonRow]:
    """Each has the `version` of the context that asked for its present reply, or 0."""
    given = {**_naming(session_id), "positions": positions}
    chosen = f"FROM turns WHERE {_SESSION} AND position IN {{positions:Array(UInt32)}}"
    columns = "position, turn_id, role, name, spoken, revised, listening_noise, dropped, pinned"
    query = f"""
        SELECT {columns}, {_clipped("text")}, {_clipped("raw_text")} {chosen}
        ORDER BY position"""
    found = _named(f"{columns}, text, raw", queries.rows(query, given))
    query = f"""
        SELECT reply_to, argMin(version, (-rewinds, version)) FROM context_rows
        WHERE {_SESSION} AND reply_to IN (SELECT turn_id {chosen}) GROUP BY reply_to"""
    versions = {row[0]: row[1] for row in queries.rows(query, given)}
    for turn in found:
        raw, text = turn["raw"], turn["text"]
        differs = (turn["spoken"] or turn["revised"]) and raw != text
        turn["raw"] = struck_out(raw, text) if differs else None
        turn["version"] = versions.get(turn["turn_id"], 0)
    return found


def _last_request(queries: Queries, session_id: str) -> int:
    """A request from the last few turns says more than the context that followed its answer."""
    query = f"""
        SELECT argMax(version, (history_turns + if(reply_to != '', 5, 0), version)) FROM (
            SELECT version, history_turns, reply_to FROM context_rows WHERE {_SESSION}
            ORDER BY version DESC LIMIT 10)"""
    return int(queries.rows(query, _naming(session_id))[0][0])


def _naming(session_id: str) -> dict[str, str]:
    tenant, session = split_key(session_id)
    return {"tenant": tenant, "session": session}


def _clipped(column: str) -> str:
    most = SHOWN_CHARACTERS
    return f"if(lengthUTF8({column}) > {most}, leftUTF8({column}, {most}) || '…', {column})"


def _named(columns: str, rows: Sequence[Sequence[Any]]) -> list[JsonRow]:
    return [dict(zip(columns.split(", "), row, strict=True)) for row in rows]
