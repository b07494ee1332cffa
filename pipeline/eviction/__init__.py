"""Which turns a request shows and which leave the window: one policy for each strategy."""

from pipeline.eviction.budget import BudgetPolicy
from pipeline.eviction.hybrid import HybridPolicy
from pipeline.eviction.policy import EvictionPolicy
from pipeline.eviction.summary import SummaryPolicy
from pipeline.eviction.window import WindowPolicy
from pipeline.records.inbound import Strategy

POLICIES: dict[Strategy, EvictionPolicy] = {
    "hybrid": HybridPolicy(),
    "summary": SummaryPolicy(),
    "budget": BudgetPolicy(),
    "window": WindowPolicy(),
}
