"""Decides when turns leave the window. They leave in batches, so that the prompt cache hits."""

from pipeline.session.index import Index
from pipeline.session.notes import notes_of
from pipeline.session.placement import awaited
from pipeline.session.state import Session, with_pins_of

# Once turns have left, the ring yields the rest of the budget to the notes and to recall.
_RING_SHARE = {"hybrid": 0.3, "summary": 0.7}
# A wrong guess about the topic, or one long turn, must not cost the last exchange.
_FEWEST_ROUNDS = 2
_MOST_TURNS_IN_RING = 1000
_MOST_BYTES_HELD = 64 * 2**20


def compact(session: Session) -> None:
    if not session.compacts or not session.turns:
        return
    head = session.head
    if session.summary.through >= head.target > head.start:
        _leave(session)
    ring = session.between(head.start)
    tokens = sum([turn.tokens for turn in ring])
    overflows = tokens > session.room - notes_of(session).tokens or len(ring) > _MOST_TURNS_IN_RING
    if overflows or head.target == head.start:
        head.target = max(head.target, _cut(session, tokens, overflows))
    if head.target > head.start and (overflows or session.summary.through >= head.target):
        _leave(session)


def index_of(session: Session) -> Index:
    """Of the turns that have left the window."""
    index, left = session.index or Index(), session.head.start - session.head.base
    if len(index) < left:
        index = session.index = index.extended(session.turns, left, session.rules.count)
    return index


def retire_oldest(session: Session) -> None:
    """Bound the session, a tenth at a time. A turn goes only after it has been saved."""
    head, most = session.head, session.rules.recall_turns
    too_many = len(session.turns) > most + most // 10
    if (too_many or session.weight > _MOST_BYTES_HELD) and not session.changes.positions:
        session.retire(head.count - most if too_many else head.base + len(session.turns) // 10 + 1)


def _leave(session: Session) -> None:
    head = session.head
    leaving = session.between(head.start, head.target)
    session.left_pins = with_pins_of(leaving, session.pins_of_left_turns())
    head.start, session.notes = head.target, None
    # Now, as a rule, nobody waits for a reply. At the next question somebody will.
    if session.strategy == "hybrid":
        index_of(session)


def _cut(session: Session, tokens: int, overflows: bool) -> int:
    """Where the ring should start."""
    head, rules, ring = session.head, session.rules, session.between(session.head.start)
    rounds = [position for position, turn in enumerate(ring, head.start) if turn.starts_round]
    share = _RING_SHARE[session.strategy] * session.room
    cut = head.start
    # A conversation that has lost nothing yet may fill the whole budget.
    outgrown = head.start > 0 and tokens > share
    if overflows or outgrown or len(rounds) > rules.max_rounds:
        # Down to half the share, or the next compaction would follow at once.
        kept = rounds[-rules.keep_rounds :]
        while len(kept) > _FEWEST_ROUNDS and _tokens_from(session, kept[0]) > share / 2:
            del kept[0]
        frees_enough = kept and tokens - _tokens_from(session, kept[0]) >= share / 3
        if kept and (overflows or frees_enough or len(rounds) > rules.max_rounds):
            cut = kept[0]
    cut = max(cut, _topic_cut(session, rounds))
    if cut > head.start and (waiting := awaited(session)):
        position = session.positions[waiting.id]
        cut = min(cut, max((start for start in rounds if start <= position), default=head.start))
    if head.count - cut > _MOST_TURNS_IN_RING:
        return head.count - _MOST_TURNS_IN_RING // 2
    return cut


def _topic_cut(session: Session, rounds: list[int]) -> int:
    head, topic = session.head, session.turns[-1].topic
    if topic == head.topic or head.speech_until is not None:
        return head.start
    head.topic = topic
    if session.strategy != "hybrid" or len(rounds) <= session.rules.keep_rounds:
        return head.start
    return max((start for start in rounds if session.at(start).topic < topic), default=head.start)


def _tokens_from(session: Session, position: int) -> int:
    return sum(turn.tokens for turn in session.between(position))
