"""Learns from reported usage how far the token estimate is from the provider's count.

Usage also covers tools and prompts that we never see, so its ratio to our estimate says nothing.
Those stay the same from turn to turn, though, and so they drop out of the slope.
"""

from msgspec import Struct

# The estimate counts for as much as samples that lie 100 tokens from their mean.
_PRIOR_WEIGHT = 100.0**2
_MARGIN = 1.03
# A new scale can change the notes, and with them the cached prefix.
_WORTH_CHANGING = 0.035
_LOWEST, _HIGHEST = 0.7, 3.0


class Calibration(Struct, omit_defaults=True):
    scale: float = 1.0
    # The turn that a context last asked about, and that context's estimate.
    asked: str | None = None
    estimate: int = 0
    samples: int = 0
    mean_estimate: float = 0.0
    mean_reported: float = 0.0
    variation: float = 0.0
    covariation: float = 0.0

    def note_request(self, reply_to: str, estimate: int) -> None:
        # A responder answers the first context that asks.
        if reply_to != self.asked:
            self.asked, self.estimate = reply_to, estimate

    def note_usage(self, reply_to: str | None, reported: int) -> None:
        if not (self.estimate and reported) or reply_to not in (None, self.asked):
            return
        self.samples += 1
        distance = self.estimate - self.mean_estimate
        self.mean_estimate += distance / self.samples
        self.mean_reported += (reported - self.mean_reported) / self.samples
        self.variation += distance * (self.estimate - self.mean_estimate)
        self.covariation += distance * (reported - self.mean_reported)
        self.estimate = 0
        slope = (self.covariation + _PRIOR_WEIGHT) / (self.variation + _PRIOR_WEIGHT)
        scale = min(max(slope * _MARGIN, _LOWEST), _HIGHEST)
        if abs(scale / self.scale - 1) > _WORTH_CHANGING:
            self.scale = scale
