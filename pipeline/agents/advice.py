"""Gets the models' advice on a question off the event loop, or gives up at the deadline."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from pipeline.context.ranking import Hints
from pipeline.models.adviser import Adviser, Query
from pipeline.records.outbound import Shortfall
from pipeline.session.turn import Turn

logger = logging.getLogger(__name__)

_MOST_IN_FLIGHT = 8


class Advice(NamedTuple):
    question: Turn
    hints: Hints
    missed: list[Shortfall]


def no_advice(query: Query) -> Advice:
    return Advice(query.question, Hints(), query.shortfalls)


class AdviceDesk:
    def __init__(self, adviser: Adviser, deadline_ms: int) -> None:
        self.adviser = adviser
        self.loaded = False
        self._deadline_s = deadline_ms / 1000
        self._thread = ThreadPoolExecutor(1, "adviser")
        self._in_flight: set[asyncio.Task[None]] = set()

    async def load(self) -> None:
        await asyncio.get_running_loop().run_in_executor(self._thread, self.adviser.load)
        self.loaded = True

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)

    @property
    def free_places(self) -> int:
        """More questions than this would only wait out their deadline."""
        return _MOST_IN_FLIGHT - len(self._in_flight) if self.loaded else 0

    def ask(self, query: Query, deliver: Callable[[Advice], None]) -> None:
        task = asyncio.create_task(self._answer(query, deliver))
        self._in_flight.add(task)
        task.add_done_callback(self._in_flight.discard)

    async def _answer(self, query: Query, deliver: Callable[[Advice], None]) -> None:
        advice = no_advice(query)
        try:
            async with asyncio.timeout(self._deadline_s):
                loop = asyncio.get_running_loop()
                hints = await loop.run_in_executor(self._thread, self.adviser.advise, query)
                advice = Advice(query.question, hints, [])
        except TimeoutError:
            pass
        except Exception as error:
            logger.warning("A ranking model failed with %s.", type(error).__name__)
        deliver(advice)
