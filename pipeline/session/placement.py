"""Where a turn belongs in its session, and which turn awaits an answer."""

from pipeline.session.state import Session
from pipeline.session.turn import Turn

# How many turns back a late record can be placed.
REACH = 1000
_LONGEST_UNANSWERED_RUN = 64


def position_for(session: Session, turn: Turn) -> int:
    answered = position_of_answer(session, turn)
    return position_by_record_time(session, turn) if answered is None else answered


def position_of_answer(session: Session, turn: Turn) -> int | None:
    """After the turn that it answers, and after all that has answered that turn so far."""
    first = session.positions.get(turn.reply_to) if turn.reply_to else None
    if first is None or first < session.head.count - REACH:
        return None
    asked = session.at(first)
    for position, later in enumerate(session.between(first + 1), first + 1):
        # A result goes before what the user said while it was awaited, and its answer covers that.
        covered = asked.results and later.arrival < asked.arrival
        if later.role == "user" and not later.results and not covered:
            return position
    return session.head.count


def position_by_record_time(session: Session, turn: Turn) -> int:
    """Kafka orders one partition. Between partitions only `reply_to` and the timestamps can."""
    position = session.head.count
    while position > max(session.head.base, session.head.count - REACH):
        before = session.at(position - 1)
        overtaken = before.partition != turn.partition and before.sent > turn.sent
        if not overtaken and before.reply_to != turn.id:
            break
        position -= 1
    return position


def awaited(session: Session) -> Turn | None:
    """The newest turn with no answer after it."""
    newest = None
    for turn in reversed(session.turns[-_LONGEST_UNANSWERED_RUN:]):
        if turn.role == "assistant":
            break
        if turn.visible and (newest is None or (turn.results and turn.arrival > newest.arrival)):
            newest = turn
    return newest


def due(session: Session) -> Turn | None:
    """The turn to answer now. None while a tool call is open or speech goes on."""
    if session.head.open_calls or session.head.speech_until is not None:
        return None
    return awaited(session)
