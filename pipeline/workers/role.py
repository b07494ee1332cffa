"""What the three roles have in common."""

import asyncio
from collections.abc import Coroutine
from typing import Any, ClassVar

from pipeline.kafka.consumer import Delivery, Stream
from pipeline.kafka.topics import Topics, ensure_topics
from pipeline.settings import Settings
from pipeline.web import metrics


class BaseRole:
    name: ClassVar[str]
    # Whether a reply waits for this role's every record.
    urgent: ClassVar[bool] = False
    # Its share of `background_nice`.
    nice_share: ClassVar[float] = 0

    def __init__(self, settings: Settings, sources: list[str]) -> None:
        self.settings, self.topics = settings, Topics(settings.namespace)
        self.stream = Stream(settings, self.name, sources, eager=self.urgent)
        self.partitions = 0
        self._assigned: set[int] = set()
        self._tasks: set[asyncio.Task[None]] = set()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._records = metrics.RECORDS.labels(self.name)
        metrics.READY.labels(self.name).set_function(lambda: self.ready)
        metrics.LAG.labels(self.name).set_function(lambda: self.lag)

    @property
    def ready(self) -> bool:
        return self.stream.healthy

    @property
    def lag(self) -> int:
        return sum(self.stream.lag(partition) for partition in self._assigned)

    async def run(self, stop: asyncio.Event) -> None:
        """Return once `stop` is set. Raise if the stream or any task of the role fails."""
        serving = asyncio.create_task(self._serve(stop))
        try:
            ends = [serving, self._failure]
            first, _ = await asyncio.wait(ends, return_when=asyncio.FIRST_COMPLETED)
            await first.pop()
        finally:
            for task in (serving, *self._tasks):
                task.cancel()
            await asyncio.wait([serving, *self._tasks])
            await self.close()

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._finished)
        return task

    async def open(self) -> None:
        """Get ready, before the role joins its group."""

    async def close(self) -> None:
        """Let go of what `open` got, however far it came."""

    async def assigned(self, partitions: set[int]) -> None:
        self._assigned = partitions

    async def revoked(self) -> None:
        self._assigned = set()

    async def handle(self, batch: list[Delivery]) -> None:
        self._records.inc(len(batch))

    async def _prepare(self) -> None:
        self.partitions = await ensure_topics(self.settings)
        await self.open()

    async def _serve(self, stop: asyncio.Event) -> None:
        opening, stopping = self.spawn(self._prepare()), asyncio.create_task(stop.wait())
        try:
            await asyncio.wait([opening, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            stopping.cancel()
        if opening.done():
            await opening
            await self.stream.run(self, stop)

    def _finished(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()) and not self._failure.done():
            self._failure.set_exception(error)
