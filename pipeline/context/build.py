"""Builds a session's context."""

from collections.abc import Sequence

import msgspec
from msgspec import Struct

from pipeline.context.fitting import fit, within_bytes
from pipeline.context.messages import to_messages
from pipeline.providers import anthropic, openai
from pipeline.recall.block import Recall, recall
from pipeline.recall.ranking import NO_SIGNALS, RecallSignals
from pipeline.records.keys import bare_id, split_key
from pipeline.records.limits import CONTEXT_BYTES
from pipeline.records.outbound import Context, DegradedReason, Pinned
from pipeline.session.calibration import Calibration
from pipeline.session.notes import notes_of, write_notes
from pipeline.session.placement import due
from pipeline.session.recalling import index_of, question_of
from pipeline.session.state import Notes, Session, with_pins_of
from pipeline.turns.tokens import total_tokens
from pipeline.turns.turn import Turn

_REQUESTS = {"anthropic": anthropic.render_request, "openai": openai.render_request}
_IMAGE_BYTES = 900_000
_encode = msgspec.json.Encoder().encode


class Built(Struct):
    context: Context
    encoded: bytes
    turns: list[Turn]
    notes: Notes
    recall_tokens: int


def build(
    session: Session, signals: RecallSignals = NO_SIGNALS, missed: Sequence[DegradedReason] = ()
) -> Built:
    """The context at `session.head.version`. `missed` is what the caller could not get in time."""
    token_budget, image_bytes = session.token_budget, _IMAGE_BYTES
    while True:
        built = _build(session, signals, missed, token_budget, image_bytes)
        if len(built.encoded) <= CONTEXT_BYTES:
            return built
        if not (image_bytes or token_budget):
            raise ValueError("the system prompt leaves no room in a Kafka record")
        has_images = any(True for turn in built.turns for _ in turn.images())
        token_budget, image_bytes = (
            (token_budget, image_bytes // 2) if has_images else (token_budget // 2, 0)
        )


def publish(
    session: Session, signals: RecallSignals = NO_SIGNALS, missed: Sequence[DegradedReason] = ()
) -> Built:
    """`build`, for a context that a responder will report its usage of."""
    built = build(session, signals, missed)
    if (reply_to := built.context["reply_to"]) and not session.config.tokenizer:
        calibration = session.head.calibration = session.head.calibration or Calibration()
        estimate = built.notes.tokens + total_tokens(built.turns) + built.recall_tokens
        calibration.note_request(reply_to, estimate)
    return built


def _build(
    session: Session,
    signals: RecallSignals,
    missed: Sequence[DegradedReason],
    token_budget: int,
    image_bytes: int,
) -> Built:
    head, count, notes = session.head, session.config.count, notes_of(session)
    window = within_bytes(session.policy.window(session.history), image_bytes, count)
    pins = with_pins_of(window, list(notes.pins)) if session.policy.shares.pins else []
    if total_tokens(window) > token_budget - notes.tokens and any(turn.pins for turn in window):
        # Clipping may cut values out of the ring, so they are pinned before they leave it.
        notes = write_notes(session, with_pins_of(window, session.pins_of_left_turns()))
    if notes.tokens > token_budget * 2 // 3:
        notes = Notes()
    turns = fit(window, token_budget - notes.tokens, count)
    used = notes.tokens + total_tokens(turns)
    awaited = due(session)
    recalled = Recall()
    if question := question_of(session):
        left = token_budget - used
        recalled = recall(session.turns, index_of(session), question, signals, left, count)
    messages = to_messages(notes.blocks, turns)
    tenant, session_id = split_key(session.id)
    context = Context(
        schema=1,
        tenant_id=tenant or None,
        session_id=session_id,
        user_id=head.user_id and bare_id(head.user_id),
        version=head.version,
        last_turn_id=head.last_turn_id,
        reply_to=awaited.id if awaited else None,
        request=_REQUESTS[session.format](session.system, messages, recalled.block),
        tokens=round((used + recalled.tokens) * session.scale),
        budget=session.budget,
        topic=session.turns[-1].topic if session.turns else 0,
        summary=notes.summary,
        pinned=[Pinned(value=pin.value, turn_id=pin.turn_id, label=pin.label) for pin in pins],
        recalled=list(recalled.turn_ids),
        degraded=[*_degraded_reasons(session, awaited), *missed],
    )
    if awaited and awaited.id in head.rewinds:
        context["rewinds"] = head.rewinds[awaited.id]
    return Built(context, _encode(context), turns, notes, recalled.tokens)


def _degraded_reasons(session: Session, awaited: Turn | None) -> list[DegradedReason]:
    head = session.head
    found: list[DegradedReason] = []
    if session.compacts and session.summary.through < head.start:
        found.append("summary")
    elif (pending := head.pending.get("summary")) and pending.arrivals < head.arrivals:
        found.append("summary_pending")
    if awaited and any(not segment.final for segment in awaited.segments):
        found.append("interim")
    return found
