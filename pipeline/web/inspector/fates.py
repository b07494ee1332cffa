"""What became of each turn in one context."""

import difflib
import re
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import Struct

# One letter a turn, so that a long session's fates are a few kilobytes. assets/fates.js names them.
WINDOW, RECALLED, PINNED, SUMMARISED, ABSENT, LATER, NO_TURN = "wrpsal-"

_WORDS = re.compile(r"[a-zA-Z0-9']+|.", re.DOTALL)


class Seen(Struct, kw_only=True):
    """What one context held, be it a published one or a preview."""

    version: int
    strategy: str
    budget: int
    tokens: int
    history_tokens: int
    history_turns: int
    # The tokens of memory, summary, pinned values, window and recall.
    parts: Sequence[int]
    turn_ids: Sequence[str]
    recalled: Sequence[str]
    # As the model reads them: `label: value`.
    pinned: Sequence[str]
    degraded: Sequence[str]
    summary: str = ""
    summarised: int = 0
    question: str = ""


def fates_of(seen: Seen, turns: Iterable[Sequence[Any]], first: int) -> str:
    """A letter for each position from `first`. `turns` are (position, id, tokens, pins), sorted."""
    window, recalled = set(seen.turn_ids), set(seen.recalled)
    values = {line.partition(": ")[2] for line in seen.pinned}
    letters: list[str] = []
    for position, turn_id, tokens, pins in turns:
        letters += NO_TURN * (position - first - len(letters))
        if turn_id in window:
            letters.append(WINDOW)
        elif turn_id in recalled:
            letters.append(RECALLED)
        elif position >= seen.history_turns:
            letters.append(LATER)
        elif not values.isdisjoint(pins):
            letters.append(PINNED)
        else:
            letters.append(SUMMARISED if tokens and position < seen.summarised else ABSENT)
    return "".join(letters)


def struck_out(raw: str, cleaned: str) -> list[tuple[str, bool]]:
    """`raw` in pieces, each with whether `cleaned` lacks it."""
    words = _WORDS.findall(raw)
    matcher = difflib.SequenceMatcher(
        None, [word.lower() for word in words], [word.lower() for word in _WORDS.findall(cleaned)]
    )
    return [
        ("".join(words[start:end]), change != "equal")
        for change, start, end, _, _ in matcher.get_opcodes()
        if start < end
    ]
