"""Turns log entries into the rows of ClickHouse's tables."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import asdict

from pipeline.records.events import Usage
from pipeline.records.internal import ContextRow, Refused, Saved, SummaryRow
from pipeline.session.cells import GONE, decode_turn
from pipeline.session.turn import Turn

Row = dict[str, Any]
Logged = Saved | ContextRow | SummaryRow | Refused

_NO_USAGE = Usage(0, 0, 0, 0)
_LATEST_TIME = 9e9


def rows_of(entry: Logged) -> Iterator[tuple[str, Row]]:
    """Each with the name of its table."""
    match entry:
        case ContextRow():
            yield "context_rows", asdict(entry)
        case SummaryRow():
            yield "summary_rows", asdict(entry)
        case Refused():
            yield "dead_letter_rows", asdict(entry.letter)
        case Saved():
            yield from _saved_rows(entry)


def _saved_rows(saved: Saved) -> Iterator[tuple[str, Row]]:
    common = {"session_id": saved.session_id, "user_id": saved.user_id, "version": saved.version}
    for name, raw in saved.cells.items():
        cell = bytes(raw)
        yield "cell_rows", {**common, "name": name, "value": cell.decode()}
        kind, _, position = name.partition(":")
        if kind != "turn":
            continue
        if cell != GONE:
            yield "turn_rows", {**common, "position": int(position), **_turn(decode_turn(cell))}
        elif int(position) >= saved.base:
            yield "turn_rows", {**common, "position": int(position), "deleted": True}


def _turn(turn: Turn) -> Row:
    usage = turn.usage or _NO_USAGE
    return {
        "turn_id": turn.id,
        "role": turn.role,
        "name": turn.name,
        "text": turn.text,
        "raw_text": turn.raw_text,
        "ts": _time(turn.sent if turn.ts is None else turn.ts),
        "produced_at": _time(turn.sent),
        "reply_to": turn.reply_to or "",
        "tokens": turn.tokens,
        "topic": turn.topic,
        "spoken": bool(turn.segments),
        "interrupted": turn.interrupted,
        "revised": turn.original is not None,
        "listening_noise": turn.quiet,
        "segment_ids": [segment.ids[0] for segment in turn.segments],
        "dropped": [segment.dropped for segment in turn.segments if segment.dropped],
        "pinned": [pin.value for pin in turn.pins],
        "input_tokens": usage.input,
        "output_tokens": usage.output,
        "cache_read_tokens": usage.cache_read,
        "cache_write_tokens": usage.cache_write,
        "metadata": turn.metadata or {},
    }


def _time(seconds: float) -> str:
    # ClickHouse reads fewer than ten digits as something other than seconds.
    return f"{min(max(seconds, 0), _LATEST_TIME):014.3f}"
