"""Writes the block of recalled turns: dated, in time order, and within the room that is left."""

from collections.abc import Sequence

from msgspec import Struct

from pipeline.context.ranking import Hints, rank
from pipeline.session.clipping import clip
from pipeline.session.compaction import index_of
from pipeline.session.index import label_price, speaker_label
from pipeline.session.pricing import FRAME_TOKENS
from pipeline.session.quoting import escape, quote
from pipeline.session.state import Session
from pipeline.session.turn import Turn

_SOURCE = "earlier turns"
_EMPTY_BLOCK = quote(_SOURCE, "")
_LEAST_USEFUL_TOKENS = 12
# A turn longer than this, and than half the room, is clipped.
_ALWAYS_WHOLE_TOKENS = 100


class Recall(Struct):
    block: str = ""
    turn_ids: Sequence[str] = ()
    tokens: int = 0


def question_of(session: Session) -> Turn | None:
    """The turn that recall is for. None when the session has nothing to recall."""
    if session.strategy != "hybrid" or session.head.start == session.head.base:
        return None
    ring = session.between(session.head.start)
    return next((turn for turn in reversed(ring) if turn.role == "user" and turn.visible), None)


def recall(session: Session, question: Turn, hints: Hints, room: int) -> Recall:
    count, turns = session.rules.count, session.turns
    left = room - label_price(_EMPTY_BLOCK, count) - FRAME_TOKENS
    if left < _LEAST_USEFUL_TOKENS:
        return Recall()
    index = index_of(session)
    prices, corrections = index.prices, index.corrections
    longest = max(left // 2, min(left, _ALWAYS_WHOLE_TOKENS))
    chosen: set[int] = set()
    days = {""}
    for number in _ranked(session, question, hints, left):
        price = prices[number]
        if not price or left < price <= longest or number in chosen:
            continue
        group, new_days, cost = {number}, set(), 0
        if number in corrections:
            group = group.union(corrections[number]) - chosen
        for each in group:
            cost += prices[each] if prices[each] < longest else longest
            if (day := turns[each].day) not in days and day not in new_days:
                new_days.add(day)
                cost += label_price(day, count)
        if cost <= left:
            left -= cost
            days |= new_days
            chosen |= group
            if left < _LEAST_USEFUL_TOKENS:
                break
    return _written(session, sorted(chosen), longest, room - left) if chosen else Recall()


def _ranked(session: Session, question: Turn, hints: Hints, room: int) -> list[int]:
    if (attention := hints.attention) is None:
        return rank(session, question, hints, room)
    head = session.head
    best_first = sorted(attention, key=attention.__getitem__, reverse=True)
    positions = (session.positions.get(turn_id, head.start) for turn_id in best_first)
    return [position - head.base for position in positions if position < head.start]


def _written(session: Session, numbers: list[int], longest: int, tokens: int) -> Recall:
    prices, count = index_of(session).prices, session.rules.count
    turns = [session.turns[number] for number in numbers]
    lines: list[str] = []
    days = {""}
    for number, turn in zip(numbers, turns, strict=True):
        if turn.day not in days:
            days.add(turn.day)
            lines.append(turn.day)
        label, text = speaker_label(turn), turn.text
        if prices[number] > longest:
            text = clip(escape(text), longest - label_price(label, count), count)
        lines.append(f"{label} {text}")
    return Recall(quote(_SOURCE, "\n".join(lines)), [turn.id for turn in turns], tokens)
