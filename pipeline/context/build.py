"""Builds a session's context."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from pipeline.context.anthropic_format import anthropic_request
from pipeline.context.fitting import fit, total, within_bytes
from pipeline.context.messages import to_messages
from pipeline.context.openai_format import openai_request
from pipeline.context.ranking import NO_HINTS, Hints
from pipeline.context.recall import Recall, question_of, recall
from pipeline.context.window import window_of
from pipeline.records.limits import CONTEXT_BYTES
from pipeline.records.outbound import Context, Pinned, Shortfall
from pipeline.session.calibration import Calibration
from pipeline.session.notes import notes_of, write_notes
from pipeline.session.placement import due
from pipeline.session.state import Notes, Session, with_pins_of
from pipeline.session.turn import Turn

_REQUESTS = {"anthropic": anthropic_request, "openai": openai_request}
_IMAGE_BYTES = 900_000
_encode = msgspec.json.Encoder().encode


class Built(Struct):
    context: Context
    encoded: bytes
    turns: list[Turn]
    notes: Notes
    recall_tokens: int


def build(session: Session, hints: Hints = NO_HINTS, missed: Sequence[Shortfall] = ()) -> Built:
    """The context at `session.head.version`. `missed` is what the caller could not get in time."""
    room, image_bytes = session.room, _IMAGE_BYTES
    while True:
        built = _build(session, hints, missed, room, image_bytes)
        if len(built.encoded) <= CONTEXT_BYTES:
            return built
        if not (image_bytes or room):
            raise ValueError("the system prompt leaves no room in a Kafka record")
        has_images = any(True for turn in built.turns for _ in turn.images())
        room, image_bytes = (room, image_bytes // 2) if has_images else (room // 2, 0)


def publish(session: Session, hints: Hints = NO_HINTS, missed: Sequence[Shortfall] = ()) -> Built:
    """`build`, for a context that a responder will report its usage of."""
    built = build(session, hints, missed)
    if built.context.reply_to and not session.rules.tokenizer:
        calibration = session.head.calibration = session.head.calibration or Calibration()
        estimate = built.notes.tokens + total(built.turns) + built.recall_tokens
        calibration.note_request(built.context.reply_to, estimate)
    return built


def _build(
    session: Session, hints: Hints, missed: Sequence[Shortfall], room: int, image_bytes: int
) -> Built:
    head, count, notes = session.head, session.rules.count, notes_of(session)
    window = within_bytes(window_of(session), image_bytes, count)
    pins = with_pins_of(window, list(notes.pins)) if session.strategy == "hybrid" else []
    if total(window) > room - notes.tokens and any(turn.pins for turn in window):
        # Clipping may cut values out of the ring, so they are pinned before they leave it.
        notes = write_notes(session, with_pins_of(window, session.pins_of_left_turns()))
    if notes.tokens > room * 2 // 3:
        notes = Notes()
    turns = fit(window, room - notes.tokens, count)
    used = notes.tokens + total(turns)
    awaited = due(session)
    question = question_of(session) if awaited else None
    recalled = recall(session, question, hints, room - used) if question else Recall()
    messages = to_messages(notes.blocks, turns)
    context = Context(
        session_id=session.id,
        user_id=head.user_id,
        version=head.version,
        last_turn_id=head.last_turn_id,
        reply_to=awaited.id if awaited else None,
        request=_REQUESTS[session.format](session.system, messages, recalled.block),
        tokens=round((used + recalled.tokens) * session.scale),
        budget=session.budget,
        topic=session.turns[-1].topic if session.turns else 0,
        summary=notes.summary,
        pinned=[Pinned(pin.value, pin.turn_id, pin.label) for pin in pins],
        recalled=list(recalled.turn_ids),
        degraded=[*_shortfalls(session, awaited), *missed],
    )
    return Built(context, _encode(context), turns, notes, recalled.tokens)


def _shortfalls(session: Session, awaited: Turn | None) -> list[Shortfall]:
    head = session.head
    found: list[Shortfall] = []
    if session.compacts and session.summary.through < head.start:
        found.append("summary")
    elif (pending := head.pending.get("summary")) and pending.arrivals < head.arrivals:
        found.append("summary_pending")
    if awaited and any(not segment.final for segment in awaited.segments):
        found.append("interim")
    return found
