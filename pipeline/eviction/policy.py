"""What an eviction policy is shown, and what it decides."""

from collections.abc import Container
from typing import NamedTuple, Protocol

from pipeline.turns.turn import Turn


class Shares(NamedTuple):
    """The most of the budget that each note may take. With none, it is neither made nor shown."""

    memory: float = 0
    summary: float = 0
    pins: float = 0


class History(NamedTuple):
    """`ring` is the end of `turns`: those that have not left the window."""

    turns: list[Turn]
    ring: list[Turn]
    has_evicted: bool
    # The turns whose tool calls still await a result.
    open_calls: Container[str]
    token_budget: int
    max_rounds: int
    keep_rounds: int

    def showable(self, turns: list[Turn]) -> list[Turn]:
        """Results wait for the others of their call, so that the prefix only ever grows."""
        shown = [turn for turn in turns if turn.tokens]
        if waiting := self.open_calls:
            return [turn for turn in shown if not any(r.caller in waiting for r in turn.results)]
        return shown


class EvictionPolicy(Protocol):
    shares: Shares
    # Whether turns that have left are indexed, embedded and recalled.
    recalls: bool

    def window(self, history: History) -> list[Turn]:
        """The turns that a request shows, before any is clipped."""

    def evict(self, history: History, *, overflows: bool, topic_changed: bool) -> int:
        """How many of the ring's oldest turns should leave. They go once they are summarised."""


def round_starts(turns: list[Turn]) -> list[int]:
    return [index for index, turn in enumerate(turns) if turn.starts_round]
