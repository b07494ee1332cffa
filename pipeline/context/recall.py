"""Writes the block of recalled turns: dated, in time order, and within the room that is left."""

from functools import lru_cache
from typing import NamedTuple

from pipeline.context.ranking import Hints, rank
from pipeline.session.clipping import clip
from pipeline.session.corrections import corrects
from pipeline.session.pricing import FRAME_TOKENS, Count, price_text
from pipeline.session.quoting import escape, quote
from pipeline.session.state import Session
from pipeline.session.turn import Turn

_SOURCE = "earlier turns"
_LEAST_USEFUL_TOKENS = 12
_CORRECTION_REACH = 200


class Recall(NamedTuple):
    block: str = ""
    turn_ids: tuple[str, ...] = ()
    tokens: int = 0


def question_of(session: Session) -> Turn | None:
    """The turn that recall is for. None when the session has nothing to recall."""
    if session.strategy != "hybrid" or session.head.start == session.head.base:
        return None
    ring = session.between(session.head.start)
    return next((turn for turn in reversed(ring) if turn.role == "user" and turn.visible), None)


def recall(session: Session, question: Turn, hints: Hints, room: int) -> Recall:
    count, turns = session.rules.count, session.turns
    frame = _label_price(quote(_SOURCE, ""), count) + FRAME_TOKENS
    left = room - frame
    if left < _LEAST_USEFUL_TOKENS:
        return Recall()
    ranked = rank(session, question, hints)
    if (attention := hints.attention) is not None:
        ranked = [number for number in ranked if turns[number].id in attention]
        ranked.sort(key=lambda number: -attention[turns[number].id])
    lines: dict[int, str] = {}
    days: set[str] = {""}
    longest = max(left // 2, min(left, 100))
    for number in ranked:
        if number in lines or not turns[number].worth_keeping:
            continue
        group = [n for n in (number, *_corrections(session, number)) if n not in lines]
        written = [_line(turns[n], longest, count) for n in group]
        new_days = {turns[n].day for n in group} - days
        cost = sum(price for _, price in written)
        cost += sum(_label_price(day, count) for day in new_days)
        if cost <= left:
            left -= cost
            days |= new_days
            lines.update(zip(group, (line for line, _ in written), strict=True))
        if left < _LEAST_USEFUL_TOKENS:
            break
    return _written(turns, lines, room - left) if lines else Recall()


def _written(turns: list[Turn], lines: dict[int, str], tokens: int) -> Recall:
    order = sorted(lines)
    text: list[str] = []
    days = {""}
    for number in order:
        if (day := turns[number].day) not in days:
            days.add(day)
            text.append(day)
        text.append(lines[number])
    return Recall(quote(_SOURCE, "\n".join(text)), tuple(turns[n].id for n in order), tokens)


def _line(turn: Turn, longest: int, count: Count) -> tuple[str, int]:
    label = f"{escape(turn.name) or turn.role}:"
    price = _label_price(label, count)
    text = escape(turn.text)
    if text is turn.content and turn.tokens <= longest - price:
        return f"{label} {text}", price + turn.tokens - FRAME_TOKENS
    text = clip(text, longest - price, count)
    return f"{label} {text}", price + price_text(text, count)


def _corrections(session: Session, number: int) -> list[int]:
    """Later turns that change what this one said. Those still in the window need no recall."""
    end = min(number + _CORRECTION_REACH, session.head.start - session.head.base)
    text = session.turns[number].text
    return [
        later
        for later in range(number + 1, end)
        if session.turns[later].corrective and corrects(session.turns[later].text, text)
    ][-2:]


@lru_cache(maxsize=4096)
def _label_price(label: str, count: Count) -> int:
    return count(label) + 1
