"""Moves turns out of the window when the policy says so, and the summary or the budget allows."""

from pipeline.eviction.policy import History, round_starts
from pipeline.session.background import take_result
from pipeline.session.instructions import keep_instructions
from pipeline.session.notes import notes_of
from pipeline.session.placement import awaited
from pipeline.session.reasoning import must_stay, open_loop
from pipeline.session.recalling import index_of
from pipeline.session.state import Session, with_pins_of
from pipeline.turns.tokens import total_tokens

_MOST_TURNS_IN_RING = 1000
_MOST_BYTES_HELD = 64 * 2**20


def compact(session: Session) -> None:
    head = session.head
    head.frozen = open_loop(session) is not None
    if (deferred := session.deferred_summary) and not must_stay(session):
        session.deferred_summary = None
        take_result(session, deferred)
    if head.frozen or not session.compacts or not session.turns:
        return
    if session.summary.through >= head.target > head.start:
        _leave(session)
    history = session.history
    ring, tokens = history.ring, total_tokens(history.ring)
    overflows = (
        tokens > session.token_budget - notes_of(session).tokens or len(ring) > _MOST_TURNS_IN_RING
    )
    if overflows or head.target == head.start:
        head.target = max(head.target, _cut(session, history, overflows))
    if head.target > head.start and (overflows or session.summary.through >= head.target):
        _leave(session)


def retire_oldest(session: Session) -> None:
    """Bound the session, a tenth at a time. A turn goes only after it has been saved."""
    head, most = session.head, session.config.recall_turns
    too_many = len(session.turns) > most + most // 10 and not head.frozen
    if (too_many or session.weight > _MOST_BYTES_HELD) and not session.changes.positions:
        end = head.count - most if too_many else head.base + len(session.turns) // 10 + 1
        keep_instructions(session, end)
        session.retire(end)


def _leave(session: Session) -> None:
    head = session.head
    leaving = session.between(head.start, head.target)
    session.left_pins = with_pins_of(leaving, session.pins_of_left_turns())
    head.start, session.notes = head.target, None
    # Now, as a rule, nobody waits for a reply. At the next question somebody will.
    if session.policy.recalls:
        index_of(session)


def _cut(session: Session, history: History, overflows: bool) -> int:
    """Where the ring should start. The round that awaits an answer always stays."""
    head, topic = session.head, session.turns[-1].topic
    topic_changed = topic != head.topic and head.speech_until is None
    if topic_changed:
        head.topic = topic
    leaving = session.policy.evict(history, overflows=overflows, topic_changed=topic_changed)
    if leaving and (waiting := awaited(session)):
        asked = session.positions[waiting.id] - head.start
        leaving = min(
            leaving, max((r for r in round_starts(history.ring) if r <= asked), default=0)
        )
    if len(history.ring) - leaving > _MOST_TURNS_IN_RING:
        return head.count - _MOST_TURNS_IN_RING // 2
    return head.start + leaving
