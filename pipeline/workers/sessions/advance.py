"""Takes sessions through their share of a batch, and says what must be saved and sent. No I/O."""

import bisect
import logging
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import assert_never

from pipeline.context.build import publish
from pipeline.engine.scorer_pool import ScoredQuestion, unscored
from pipeline.errors import InvalidRecord, SetupError
from pipeline.models.enricher import as_bytes
from pipeline.recall.ranking import NO_SIGNALS
from pipeline.records.internal import Erased, EraseForUser, Forget, Republish, SummaryRow
from pipeline.records.jobs import MemoryResult, SummaryResult, VectorResult
from pipeline.records.outbound import DegradedReason
from pipeline.session import machine
from pipeline.session.background import keep_vectors, request_jobs
from pipeline.session.cells import changed_cells
from pipeline.session.state import Changes
from pipeline.stores.redis.checkpoints import Write
from pipeline.workers.sessions import parking
from pipeline.workers.sessions.effects import BatchContext, Effects, log_saved
from pipeline.workers.sessions.held import CachedSession
from pipeline.workers.sessions.intake import (
    InboundRecord,
    Input,
    SessionInput,
    Wake,
    dead_letter,
    our_fault,
)

logger = logging.getLogger(__name__)

_PAUSE_AFTER_FAULT_S = 60


def advance(held: CachedSession, inputs: Sequence[Input], given: BatchContext) -> Effects:
    """If this raises, `held` is spoilt and must be loaded again."""
    effects = Effects()
    for step in _STEPS:
        step(held, inputs, given, effects)
    return effects


def advance_together(
    sessions: Iterable[CachedSession], inputs: Mapping[str, Sequence[Input]], given: BatchContext
) -> dict[str, Effects]:
    """`advance` for many, less those that raise.

    All take one step before any takes the next, which keeps its code in the CPU's caches.
    """
    shares = {held.session.id: (held, inputs[held.session.id], Effects()) for held in sessions}
    for step in _STEPS:
        for session_id, (held, its_inputs, effects) in list(shares.items()):
            try:
                step(held, its_inputs, given, effects)
            except SetupError:
                raise
            except Exception:
                del shares[session_id]
    return {session_id: effects for session_id, (_, _, effects) in shares.items()}


def advance_around_faults(
    session_id: str, fresh: Callable[[], CachedSession], inputs: list[Input], given: BatchContext
) -> tuple[CachedSession | None, Effects]:
    """Find the inputs that trigger a bug, refuse them, and apply the rest to the saved state."""

    def fault_in(some: list[Input]) -> Exception | None:
        try:
            advance(fresh(), some, given)
        except SetupError:
            raise
        except Exception as error:
            return error
        return None

    inputs, refused = inputs.copy(), []
    while inputs and fault_in(inputs):
        ends = range(1, len(inputs) + 1)
        index = bisect.bisect_left(ends, True, key=lambda end: bool(fault_in(inputs[:end])))
        error = fault_in(inputs[: index + 1]) or RuntimeError()
        # The message may quote the conversation, so only the place is logged.
        where = "".join(traceback.format_tb(error.__traceback__))
        logger.error("%s in session %r\n%s", type(error).__name__, session_id, where)
        cause = inputs.pop(index).cause
        if isinstance(cause, InboundRecord):
            letter = given.turns_topic, cause.origin, cause.key, cause.record, our_fault(error)
            refused.append(dead_letter(*letter))
    later = given.now + _PAUSE_AFTER_FAULT_S
    if fault_in(inputs):
        return None, Effects(Write(session_id, None, {}, later, adds=True), refused=refused)
    held = fresh()
    effects = advance(held, inputs, given)
    effects.refused += refused
    if effects.write and (effects.write.wake_at or later) <= given.now:
        # The fault may be in its timer, which must not fire again at once.
        effects.write.wake_at = later
    return held, effects


def _take_inputs(
    held: CachedSession, inputs: Sequence[Input], given: BatchContext, effects: Effects
) -> None:
    if held.restoring:
        parking.park(held, inputs, given, effects)
        return
    for each in inputs:
        _take(held, each.cause, given, effects)
    session = held.session
    head, changes = session.head, session.changes
    effects.jobs = request_jobs(session, given.now)
    held.owes_context |= changes.needs_context or changes.erased
    held.turn_ids += changes.turn_ids
    head.wake_at = machine.next_wake(session)
    if changes.cells or changes.positions or (held.owes_context and held.in_redis):
        head.version = max(head.version + 1, int(given.now * 1e6))
        changes.cells.add("head")
        _log_changes(held, effects)
    else:
        held.owes_context = False


def _take(held: CachedSession, cause: SessionInput, given: BatchContext, effects: Effects) -> None:
    session = held.session
    match cause:
        case InboundRecord(event, origin, record, key):
            user = given.users.get(event.user_id or "", machine.NO_HISTORY)
            try:
                machine.apply(session, event, origin, given.now, user)
            except InvalidRecord as error:
                effects.refused.append(dead_letter(given.turns_topic, origin, key, record, error))
            if held.oldest_record is None and session.changes.needs_context:
                held.oldest_record = origin.timestamp
        case SummaryResult() | VectorResult() | MemoryResult():
            machine.take_result(session, cause)
        case EraseForUser():
            started = session.head.started
            if session.head.user_id == cause.user_id and (started or 0) <= cause.until:
                machine.erase(session, cause.until)
        case Forget():
            machine.forget(session, cause.source)
        case Republish():
            held.owes_context = True
        case Wake(clock):
            if held.in_redis:
                machine.wake(session, clock)
        case ScoredQuestion():
            _take_signals(held, cause)
        case _:
            assert_never(cause)


def _take_signals(held: CachedSession, advice: ScoredQuestion) -> None:
    session, signals, asked = held.session, advice.signals, advice.question
    held.advice, held.awaits_signals, held.owes_context = advice, False, True
    position = session.positions.get(asked.id)
    if signals.vector is None or position is None or session.at(position).text != asked.text:
        return
    # The question's vector is its turn's too, which spares enrich half its work.
    if signals.vector_model == session.head.vector_model:
        keep_vectors(session, signals.vector_model, {asked.arrival: as_bytes(signals.vector)})


def _log_changes(held: CachedSession, effects: Effects) -> None:
    session = held.session
    head, changes = session.head, session.changes
    if changes.erased:
        user_id = changes.erased_user or ""
        effects.entries.append(Erased(session.id, user_id, head.version, head.erased_until))
        effects.tombstone, held.advice, held.logged_pins = True, None, ()
    for each in changes.summaries:
        usage = each.seconds, each.input_tokens, each.output_tokens
        whose = session.id, head.user_id or "", head.version
        effects.entries.append(SummaryRow(*whose, each.through, each.text, each.author, *usage))
    effects.dropped_speech = changes.dropped_speech


def _publish(
    held: CachedSession, inputs: Sequence[Input], given: BatchContext, effects: Effects
) -> None:
    session = held.session
    if held.restoring or not held.owes_context:
        return
    if session.is_erased:
        effects.tombstone, held.owes_context, held.turn_ids = True, False, []
        return
    signals = NO_SIGNALS
    missed: list[DegradedReason] = []
    if query := given.scorer.query(session):
        advice = held.advice
        if advice is None or advice.question.text != query.question.text:
            # It waits once: turns that keep coming must not keep their context from going out.
            has_waited = any(isinstance(each.cause, ScoredQuestion) for each in inputs)
            if held.awaits_signals or (not has_waited and given.may_wait()):
                effects.query = None if held.awaits_signals else query
                held.awaits_signals = True
                return
            advice = unscored(query)
        _, signals, missed = advice
    effects.publish(held, publish(session, signals, missed), given.now)


def _save(
    held: CachedSession, inputs: Sequence[Input], given: BatchContext, effects: Effects
) -> None:
    if held.restoring:
        return
    session = held.session
    head, changes = session.head, session.changes
    cells = held.extra_cells | changed_cells(session) if changes.cells else {}
    effects.entries += log_saved(session.id, head.user_id, head.version, head.base, cells)
    adds = held.in_redis and not changes.erased
    effects.write = Write(session.id, head.user_id, cells, head.wake_at, adds, changes.erased_user)
    held.in_redis, held.extra_cells, session.changes = adds or bool(cells), {}, Changes()


_STEPS = _take_inputs, _publish, _save
