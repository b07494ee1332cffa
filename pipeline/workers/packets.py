"""Opens the packets of the internal topics, and reports what cannot be read."""

import logging
from collections.abc import Callable
from typing import TypeVar

from pipeline.records.internal import Unpacked
from pipeline.web import metrics

logger = logging.getLogger(__name__)
T = TypeVar("T")

_SKIPPED_ITEMS, _SKIPPED_PACKETS = (metrics.SKIPPED.labels(kind) for kind in ("item", "packet"))


def items_of(
    packet: bytes | None, read: Callable[[bytes | None], Unpacked[T] | None], source: object
) -> list[T]:
    """`read` is `read_inbox`, `read_jobs` or `read_log`. `source` names the packet in the log."""
    unpacked = read(packet)
    if unpacked is None:
        logger.warning("Skipped %s: it is not a packet of Turnstream's.", source)
        _SKIPPED_PACKETS.inc()
        return []
    if skipped := unpacked.skipped:
        logger.warning(
            "Skipped %d of the items in %s, of type %s: a later release may have written them.",
            len(skipped),
            source,
            ", ".join(sorted(set(skipped))),
        )
        _SKIPPED_ITEMS.inc(len(skipped))
    return unpacked.items
