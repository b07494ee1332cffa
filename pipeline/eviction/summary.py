"""`summary`: old rounds are summarised, and leave in batches so that the prompt cache hits."""

from pipeline.eviction.policy import History, Shares, round_starts
from pipeline.turns.tokens import total_tokens
from pipeline.turns.turn import Turn

# One long turn must not cost the last exchange.
_FEWEST_ROUNDS = 2


class SummaryPolicy:
    shares = Shares(summary=0.3)
    recalls = False
    # Once turns have left, the ring yields the rest of the budget to the notes and to recall.
    ring_share = 0.7

    def window(self, history: History) -> list[Turn]:
        return history.showable(history.ring)

    def evict(self, history: History, *, overflows: bool, topic_changed: bool) -> int:
        ring, share = history.ring, self.ring_share * history.token_budget
        rounds = round_starts(ring)
        must = overflows or len(rounds) > history.max_rounds
        # A conversation that has lost nothing yet may fill the whole budget.
        if not rounds or not (must or (history.has_evicted and total_tokens(ring) > share)):
            return 0
        # Down to half the share, or the next compaction would follow at once.
        kept = rounds[-history.keep_rounds :]
        while len(kept) > _FEWEST_ROUNDS and total_tokens(ring[kept[0] :]) > share / 2:
            del kept[0]
        return kept[0] if must or total_tokens(ring[: kept[0]]) >= share / 3 else 0
