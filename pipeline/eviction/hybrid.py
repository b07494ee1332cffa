"""`hybrid`: a summary, with memory, pins and recall beside it. An old topic leaves early."""

from pipeline.eviction.policy import History, Shares, round_starts
from pipeline.eviction.summary import SummaryPolicy


class HybridPolicy(SummaryPolicy):
    shares = Shares(memory=0.15, summary=0.12, pins=0.32)
    recalls = True
    ring_share = 0.3

    def evict(self, history: History, *, overflows: bool, topic_changed: bool) -> int:
        oldest = super().evict(history, overflows=overflows, topic_changed=topic_changed)
        return max(oldest, _old_topics(history)) if topic_changed else oldest


def _old_topics(history: History) -> int:
    """Their last round stays, and a short ring is left alone, so a wrong guess costs little."""
    ring, topic = history.ring, history.turns[-1].topic
    rounds = round_starts(ring)
    if len(rounds) <= history.keep_rounds:
        return 0
    return max((start for start in rounds if ring[start].topic < topic), default=0)
