"""Keeps still the history that a model's reasoning came from, while its tool loop is open.

Providers want that reasoning back, and Anthropic refuses it if anything before it has changed.
"""

from pipeline.session.asked import SentRequest, checksum_after, opening_checksum
from pipeline.session.state import Session, Summary
from pipeline.turns.turn import Turn

# A longer loop no longer holds compaction up.
_LONGEST_LOOP = 800
# A user may say this many things before the answer to the first comes.
_REQUESTS_KEPT = 4


def goes_on(answer: Turn) -> bool:
    return bool(answer.calls) or answer.paused or (answer.has_reasoning and not answer.said)


def open_loop(session: Session) -> int | None:
    """The position of the first turn with reasoning, or a pause, in a loop that is still open."""
    head = session.head
    if not head.reasons:
        return None
    first, follower = None, None
    answered = set(head.open_calls)
    for position in reversed(range(max(head.start, head.count - _LONGEST_LOOP), head.count)):
        turn = session.at(position)
        answered.update(result.caller for result in turn.results if not result.detached)
        if turn.role == "assistant":
            is_step = turn.id in answered or (position == head.count - 1 and goes_on(turn))
            if not (
                is_step or follower == position + 1 or (turn.paused and _is_last(session, turn))
            ):
                return first
            follower = position
            if turn.has_reasoning or turn.paused or turn.bound_to is not None:
                first = position
    return first if head.count - head.start <= _LONGEST_LOOP else None


def must_stay(session: Session) -> bool:
    """A model that reasons may be answering any context of the turn that is due."""
    head = session.head
    is_asked = bool(session.sent) and session.sent[-1][0].arrivals == head.arrivals
    return not head.closed and (head.frozen or (head.reasons and is_asked))


def note_request(session: Session, request: SentRequest) -> None:
    """A responder answers the first context that asks, and not one that a summary sets off."""
    asked, sent = request.asked, session.sent
    if sent and (sent[-1][0].asked.turn_id, sent[-1][0].applied) == (
        asked.turn_id,
        request.applied,
    ):
        return
    others = [each for each in sent if each[0].asked.turn_id != asked.turn_id]
    session.sent = (*others[1 - _REQUESTS_KEPT :], (request, session.summary))
    if not session.head.frozen:
        session.head.asked = asked if asked.recalled or asked.leaves_room else None


def take_answer(session: Session, answer: Turn) -> None:
    """Before it joins the session: bind its reasoning to the request that it answers."""
    head, found = session.head, _take_request(session, answer)
    if answer.has_reasoning or answer.paused:
        head.reasons = True
        if found:
            request = found[0]
            opening = opening_checksum(request.prompt, request.notes)
            answer.bound_to = checksum_after(opening, request.turns)
            if goes_on(answer) and not head.frozen:
                _go_back_to(session, *found)
    elif not (head.frozen and goes_on(answer)):
        head.asked = None


def _is_last(session: Session, answer: Turn) -> bool:
    later = session.between(session.positions[answer.id] + 1)
    return all(turn.role == "system" for turn in later)


def _take_request(session: Session, answer: Turn) -> tuple[SentRequest, Summary] | None:
    for index, (request, summary) in enumerate(session.sent):
        is_current = answer.reply_to is None and request.applied == session.head.applied
        if is_current or request.asked.turn_id == answer.reply_to:
            session.sent = session.sent[index + 1 :]
            return request, summary
    if answer.reply_to is None:
        session.sent = ()
    return None


def _go_back_to(session: Session, request: SentRequest, summary: Summary) -> None:
    """A summary may have come while the model was thinking. It is asked for again afterwards."""
    head = session.head
    head.asked = request.asked
    has_moved = summary is not session.summary or request.start != head.start
    if has_moved and request.revision == head.revision and summary.through >= head.base:
        session.summary, head.start = summary, max(request.start, head.base)
        session.index = session.notes = session.left_pins = None
        session.changes.cells.add("summary")
