"""Where a turn belongs in its session, and which turn awaits an answer."""

from itertools import islice

from pipeline.session.state import Session
from pipeline.turns.turn import Turn

# How many turns back a late record can be placed.
_REACH = 1000
# How many turns back an answer that came before its question is looked for.
_OVERTAKING_REACH = 32
_LONGEST_UNANSWERED_RUN = 64


def position_for(session: Session, turn: Turn) -> int:
    answered = position_of_answer(session, turn)
    return _position_by_record_time(session, turn) if answered is None else answered


def position_of_answer(session: Session, turn: Turn) -> int | None:
    """After the turn that it answers, and after all that has answered that turn so far."""
    first = session.positions.get(turn.reply_to) if turn.reply_to else None
    if first is None or first < session.head.count - _REACH:
        return None
    asked = session.at(first)
    for position, later in enumerate(session.between(first + 1), first + 1):
        # A result goes before what the user said while it was awaited, and its answer covers that.
        covered = asked.results and later.arrival < asked.arrival
        asks_anew = later.role == "user" and not later.results and not covered
        if asks_anew or _awaits_call(later, turn) or _is_of_a_later_round(session, later, turn):
            return position
    return session.head.count


def awaited(session: Session) -> Turn | None:
    """The newest turn with no answer after it."""
    turns = islice(reversed(session.turns), _REACH)
    for newest in turns:
        if newest.role == "assistant":
            return newest if newest.paused and newest.visible else None
        if newest.visible and newest.role != "system":
            break
    else:
        return None
    # A result sits right after its call, so the last turn need not be the last to have come.
    for turn in islice(turns, _LONGEST_UNANSWERED_RUN):
        if turn.role == "assistant":
            break
        if turn.results and turn.visible and turn.arrival > newest.arrival:
            newest = turn
    return newest


def due(session: Session) -> Turn | None:
    """The turn to answer now. None while a tool call is open or speech goes on."""
    if session.head.open_calls or session.head.speech_until is not None:
        return None
    return awaited(session)


def _position_by_record_time(session: Session, turn: Turn) -> int:
    """Kafka orders one partition. Between partitions only `reply_to` and the timestamps can."""
    head = session.head
    position, recent = head.count, session.turns[-_OVERTAKING_REACH:]
    if turn.role != "assistant" and turn.id in (answered := [each.reply_to for each in recent]):
        position -= len(recent) - answered.index(turn.id)
    while position > max(head.base, head.count - _REACH):
        before = session.at(position - 1)
        if _awaits_call(turn, before):
            break
        if not (_awaits_call(before, turn) or _overtook(session, before, turn)):
            break
        position -= 1
    return position


def _overtook(session: Session, held: Turn, turn: Turn) -> bool:
    # An answer stays with its question, however long it took to write.
    if held.reply_to in session.positions:
        held = session.at(session.positions[held.reply_to])
    return held.partition != turn.partition and held.sent > turn.sent


def _is_of_a_later_round(session: Session, held: Turn, turn: Turn) -> bool:
    """Whether `held` overtook `turn`, and what it answers is still on its way."""
    is_anchored = held.reply_to in session.positions or any(each.call for each in held.results)
    return not is_anchored and _overtook(session, held, turn)


def _awaits_call(turn: Turn, caller: Turn) -> bool:
    """Whether `turn` holds a result, not yet paired, of one of the caller's calls."""
    if not (turn.results and caller.calls):
        return False
    ids = {call.id for call in caller.calls}
    return any(result.call is None and result.call_id in ids for result in turn.results)
