"""The enrich role: summarises, embeds and extracts memory, many jobs at a time."""

import asyncio
import logging
import time
from collections.abc import Sequence

from pipeline.errors import SetupError
from pipeline.kafka.consumer import Delivery, Outgoing
from pipeline.kafka.topics import Topics, home_key
from pipeline.models.embedder import embedder_for
from pipeline.models.enricher import Enricher
from pipeline.records.internal import pack, read_jobs
from pipeline.records.jobs import Job, Result, SummaryResult, VectorJob
from pipeline.settings import Settings
from pipeline.web import metrics
from pipeline.workers.packets import items_of
from pipeline.workers.role import BaseRole

logger = logging.getLogger(__name__)

_VECTOR_JOBS_AT_ONCE = 16
_KINDS = {"SummaryJob": "summary", "VectorJob": "vectors", "MemoryJob": "memory"}


class EnrichRole(BaseRole):
    name = "enrich"
    nice_share = 1

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings, [Topics(settings.namespace).jobs])
        self._embedder = embedder_for(settings)
        self._enricher = Enricher(settings, self._embedder)
        self._working: set[asyncio.Task[None]] = set()
        self._held = 0

    @property
    def lag(self) -> int:
        return super().lag + self._held

    async def open(self) -> None:
        if self._embedder:
            await asyncio.to_thread(self._embedder.load)

    async def close(self) -> None:
        await self._enricher.close()

    async def revoked(self) -> None:
        """The jobs in hand are not acked, so the next owner does them."""
        for task in self._working:
            task.cancel()
        await asyncio.gather(*self._working, return_exceptions=True)
        self._held = 0
        await super().revoked()

    async def handle(self, batch: list[Delivery]) -> None:
        await super().handle(batch)
        vectors: list[tuple[Delivery, list[Job]]] = []
        for delivery in batch:
            jobs = items_of(delivery.value, read_jobs, delivery)
            if all(isinstance(job, VectorJob) for job in jobs):
                vectors.append((delivery, jobs))
            else:
                self._start([(delivery, jobs)])
        for first in range(0, len(vectors), _VECTOR_JOBS_AT_ONCE):
            self._start(vectors[first : first + _VECTOR_JOBS_AT_ONCE])

    def _start(self, taken: list[tuple[Delivery, list[Job]]]) -> None:
        self._held += len(taken)
        task = self.spawn(self._finish(taken))
        self._working.add(task)
        task.add_done_callback(self._working.discard)

    async def _finish(self, taken: list[tuple[Delivery, list[Job]]]) -> None:
        results: Sequence[Result] = []
        if jobs := [job for _, some in taken for job in some]:
            async with self._enricher.slots_for(jobs[0]):
                results = await self._do(jobs)
        inbox = self.topics.inbox
        await self.stream.send([Outgoing(inbox, home_key(r.session_id), pack(r)) for r in results])
        self.stream.ack([delivery for delivery, _ in taken])
        self._held -= len(taken)

    async def _do(self, jobs: list[Job]) -> Sequence[Result]:
        """A job that fails gives no result, and its session asks again later."""
        kind, started = _KINDS[type(jobs[0]).__name__], time.monotonic()
        vector_jobs = [job for job in jobs if isinstance(job, VectorJob)]
        try:
            results: list[Result] = [
                *(await self._enricher.vectorise(vector_jobs) if vector_jobs else ()),
                *[await self._enricher.do(job) for job in jobs if not isinstance(job, VectorJob)],
            ]
        except SetupError:
            raise
        except Exception as error:
            logger.error("A %s job failed with %s.", kind, type(error).__name__)
            metrics.JOBS.labels(kind, "failed").inc(len(jobs))
            return []
        author = self._enricher.summariser.author
        for result in results:
            fell_back = isinstance(result, SummaryResult) and result.author != author
            metrics.JOBS.labels(kind, "fallback" if fell_back else "done").inc()
            metrics.JOB_SECONDS.labels(kind).observe(time.monotonic() - started)
        return results
