"""A returning session's records wait in Redis, acked, until ClickHouse has sent its past.

Past a deadline it gets contexts made of the waiting records alone, marked as lacking `history`.
"""

import contextlib
from collections.abc import Iterable, Sequence
from itertools import islice

from pipeline.context.build import build
from pipeline.engine.scorer_pool import ScoredQuestion
from pipeline.errors import InvalidRecord
from pipeline.records.internal import (
    Forwarded,
    IndexRebuilt,
    Restored,
    RestoreRequest,
    encode,
    pack,
    read_inbox,
)
from pipeline.session import machine
from pipeline.session.cells import Cells
from pipeline.session.state import Changes
from pipeline.stores.redis.checkpoints import Write
from pipeline.workers.sessions.effects import BatchContext, Effects, log_saved
from pipeline.workers.sessions.held import RESTORING, WAITING, CachedSession
from pipeline.workers.sessions.intake import InboundRecord, Input, Wake, as_cause

_FIRST_RETRY_S, _LONGEST_RETRY_S = 10, 300


def park(
    held: CachedSession, inputs: Sequence[Input], given: BatchContext, effects: Effects
) -> None:
    session, restoring, now = held.session, held.restoring, given.now
    assert restoring
    parked = _as_cells(held, inputs)
    held.waiting |= parked
    restoring.version = max(restoring.version + 1, int(now * 1e6))
    if not restoring.token:
        restoring.token, restoring.since = restoring.version, now
    _show_waiting(held, inputs, given)
    user_id = session.head.user_id
    if now >= restoring.ask_at:
        effects.entries.append(RestoreRequest(session.id, user_id or "", restoring.token))
        restoring.ask_at = now + min(max(now - restoring.since, _FIRST_RETRY_S), _LONGEST_RETRY_S)
    effects.entries += log_saved(session.id, user_id, restoring.version, 0, parked)
    deadline = restoring.since + given.restore_deadline_s
    if held.owes_context and now >= deadline:
        session.head.version = restoring.version
        effects.publish(held, build(session, missed=["history"]), now)
    timers = [restoring.ask_at, machine.next_timer(session) + session.head.skew + 0.001]
    wake_at = min(*timers, deadline) if held.owes_context else min(timers)
    cells = {**parked, RESTORING: encode(restoring)}
    effects.write = Write(session.id, None, cells, wake_at, held.in_redis)
    held.in_redis = True


def unpark(cells: Iterable[bytes]) -> list[Input]:
    mail = (each for cell in cells for each in read_inbox(cell))
    return [Input(as_cause(each)) for each in mail if not isinstance(each, IndexRebuilt | Restored)]


def _as_cells(held: CachedSession, inputs: Sequence[Input]) -> Cells:
    cells = {}
    for each in inputs:
        cause, place = each.cause, each.place
        if isinstance(cause, InboundRecord):
            cells[WAITING + place] = pack(Forwarded(held.session.id, cause.origin, cause.record))
        elif place and not isinstance(cause, Wake | ScoredQuestion):
            cells[WAITING + place] = pack(cause)
    return cells


def _show_waiting(held: CachedSession, inputs: Sequence[Input], given: BatchContext) -> None:
    session = held.session
    for each in (*unpark(islice(held.waiting.values(), held.shown, None)), *inputs):
        cause = each.cause
        if isinstance(cause, Wake):
            machine.pass_time(session, cause.clock - session.head.skew)
        elif isinstance(cause, InboundRecord):
            # It may be valid in the whole session, which will judge it.
            with contextlib.suppress(InvalidRecord):
                user = given.users.get(cause.event.user_id or "", machine.NO_HISTORY)
                machine.apply(session, cause.event, cause.origin, given.now, user)
    held.shown = len(held.waiting)
    held.owes_context = (held.owes_context or session.changes.needs_context) and bool(session.turns)
    held.turn_ids += session.changes.turn_ids
    session.changes = Changes()
