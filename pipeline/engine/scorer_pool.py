"""Gets the models' advice on a question off the event loop, or gives up at the deadline."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pipeline.engine.scorer import RecallQuery, RecallScorer
from pipeline.recall.ranking import RecallSignals
from pipeline.records.outbound import DegradedReason
from pipeline.turns.turn import Turn

logger = logging.getLogger(__name__)

_MOST_IN_FLIGHT = 8


class ScoredQuestion(NamedTuple):
    question: Turn
    signals: RecallSignals
    missed: list[DegradedReason]


def unscored(query: RecallQuery) -> ScoredQuestion:
    return ScoredQuestion(query.question, RecallSignals(), query.degraded_reasons)


class ScorerPool:
    def __init__(self, scorer: RecallScorer, deadline_ms: int) -> None:
        self.scorer = scorer
        self.loaded = False
        self._deadline_s = deadline_ms / 1000
        self._thread = ThreadPoolExecutor(1, "adviser")
        self._in_flight: set[asyncio.Task[None]] = set()

    async def load(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self.scorer.load)
        self.loaded = True

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @property
    def free_places(self) -> int:
        """More questions than this would only wait out their deadline."""
        return _MOST_IN_FLIGHT - len(self._in_flight) if self.loaded else 0

    def ask(self, query: RecallQuery, deliver: Callable[[ScoredQuestion], None]) -> None:
        task = asyncio.create_task(self._answer(query, deliver))
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)

    async def _answer(self, query: RecallQuery, deliver: Callable[[ScoredQuestion], None]) -> None:
        advice = unscored(query)
        try:
            async with asyncio.timeout(self._deadline_s):
                loop = asyncio.get_running_loop()
                signals = await loop.run_in_executor(self._thread, self.scorer.score, query)
                advice = ScoredQuestion(query.question, signals, [])
        except TimeoutError:
            pass
        except Exception as error:
            logger.warning("A ranking model failed with %s.", type(error).__name__)
        deliver(advice)
