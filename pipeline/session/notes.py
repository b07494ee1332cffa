"""The user's memory, the summary and the pinned values, each within its share of the budget.

Nothing in them changes between compactions, which is what keeps the cached prefix stable.
"""

from functools import cache

from pipeline.session.clipping import clip
from pipeline.session.memory import merged
from pipeline.session.pins import Pin, choose_pins, pin_line
from pipeline.session.pricing import FRAME_TOKENS, Count, price_text
from pipeline.session.quoting import escape, quote
from pipeline.session.state import Notes, Session

_MEMORY_SHARE = 0.15
_PIN_SHARE = 0.32
_SUMMARY_SHARE = {"hybrid": 0.12, "summary": 0.3}
_SUMMARY_WORDS = 200
_TOKENS_PER_WORD = 1.5
# With less room than this a part is left out.
_LEAST_USEFUL_TOKENS = 8

_MEMORY, _SUMMARY, _PINS = "user's past sessions", "summary so far", "earlier values"


def notes_of(session: Session) -> Notes:
    if session.notes is None:
        session.notes = write_notes(session, session.pins_of_left_turns())
    return session.notes


def write_notes(session: Session, pins: list[Pin]) -> Notes:
    if not session.compacts:
        return Notes()
    count, hybrid = session.rules.count, session.strategy == "hybrid"
    memory = _memory_text(session) if hybrid and session.memory else ""
    summary = fit_summary(session, session.summary.text)
    shown: list[Pin] = []
    if hybrid and pins:
        room = _room(session, _PIN_SHARE, _PINS)
        shown = choose_pins(pins, room, lambda line: price_text(escape(line), count))
    texts = {_MEMORY: memory, _SUMMARY: summary, _PINS: "\n".join(map(pin_line, shown))}
    blocks = [quote(source, text) if text else "" for source, text in texts.items()]
    first, second, third = (price_text(b, count) + FRAME_TOKENS if b else 0 for b in blocks)
    return Notes(tuple(filter(None, blocks)), (first, second, third), summary, tuple(shown))


def summary_size(session: Session) -> int:
    """How many words or Chinese characters to ask for."""
    return max(20, min(_SUMMARY_WORDS, int(_summary_room(session) / _TOKENS_PER_WORD)))


def fit_summary(session: Session, text: str) -> str:
    """Whole lines go, the oldest first, before any is cut."""
    room, count = _summary_room(session), session.rules.count
    if not text or room < _LEAST_USEFUL_TOKENS:
        return ""
    text = escape(text)
    while price_text(text, count) > room:
        if "\n" not in text:
            return clip(text, room, count)
        text = text.partition("\n")[2]
    return text


def _summary_room(session: Session) -> int:
    return _room(session, _SUMMARY_SHARE.get(session.strategy, 0.3), _SUMMARY)


def _room(session: Session, share: float, source: str) -> int:
    return int(session.room * share) - _markup_price(source, session.rules.count)


@cache
def _markup_price(source: str, count: Count) -> int:
    return count(quote(source, "")) + FRAME_TOKENS


def _memory_text(session: Session) -> str:
    memory, count = merged(session.memory.values()), session.rules.count
    room = _room(session, _MEMORY_SHARE, _MEMORY)
    # The summary is sure of a third of the room, and gets what the entries leave.
    reserved = min(room // 3, count(memory.summary))
    kinds = {"Open task": memory.tasks, "Preference": memory.preferences, "Fact": memory.facts}
    lines: list[str] = []
    for label, entries in kinds.items():
        newest_first = []
        for line in (escape(f"{label}: {entry}") for entry in reversed(entries)):
            if (cost := count(line) + 1) <= room - reserved:
                room -= cost
                newest_first.append(line)
        lines += reversed(newest_first)
    if memory.summary and room >= _LEAST_USEFUL_TOKENS:
        lines.append(clip(escape(f"Last session: {memory.summary}"), room, count))
    return "\n".join(lines)
