"""Notices when the user moves to another topic, or back to an earlier one."""

from collections import Counter
from collections.abc import Sequence
from typing import Protocol


class Said(Protocol):
    """A turn, as far as topics go. `topic` counts the changes up to and including it."""

    @property
    def role(self) -> str: ...
    @property
    def text(self) -> str: ...
    @property
    def terms(self) -> Sequence[str]: ...
    @property
    def topic(self) -> int: ...


def changes_topic(turn: Said, recent: Sequence[Said]) -> bool:
    if len(recent) < 4 or len(turn.terms) < 3 or recent[-4].topic != recent[-1].topic:
        return False
    return all(set(turn.terms).isdisjoint(said.terms) for said in recent[-6:])


def resumed_topic(turn: Said, earlier: Sequence[Said]) -> int | None:
    wanted = set(turn.terms)
    shared = {
        (said.topic, term)
        for said in earlier
        if said.topic != earlier[-1].topic
        for term in wanted.intersection(said.terms)
    }
    best = Counter(topic for topic, _ in shared).most_common(1)
    return best[0][0] if best and best[0][1] >= 2 else None
