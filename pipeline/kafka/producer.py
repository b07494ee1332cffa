"""Sends records in order, and confirms them a batch at a time."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import msgspec
from aiokafka import AIOKafkaProducer, errors

from pipeline.errors import UnavailableError
from pipeline.kafka.connection import connection_options, kafka_retrier
from pipeline.kafka.topics import MAX_RECORD_BYTES, key_partition
from pipeline.settings import Settings

_BATCH_BYTES = 512 * 2**10
_STUCK_AFTER_S = 5
_CLOSE_TIMEOUT_S = 1
_STATE_LOST = (
    errors.OutOfOrderSequenceNumber,
    errors.UnknownProducerId,
    errors.InvalidProducerEpoch,
)


class Outgoing(msgspec.Struct, frozen=True):
    """With no `partition`, the key picks it as Java's producer would."""

    topic: str
    key: bytes
    value: bytes | None
    partition: int | None = None
    headers: Sequence[tuple[str, bytes]] = ()

    def __repr__(self) -> str:
        """Leaves out the key and the value, which must stay out of logs."""
        return f"<Outgoing {self.topic}/{self.partition}>"


_Queues = dict[tuple[str, int], list[Outgoing]]


class Sender:
    """One round is in flight at a time, and all that is sent meanwhile shares the next one."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._retrier = kafka_retrier()
        self._producer: AIOKafkaProducer | None = None
        self._connecting = asyncio.Lock()
        self._records: list[Outgoing] = []
        self._waiters: list[asyncio.Future[None]] = []
        self._flusher: asyncio.Task[None] | None = None
        self._round_started: float | None = None
        self._closed = False

    @property
    def stuck(self) -> bool:
        started = self._round_started
        return started is not None and time.monotonic() - started > _STUCK_AFTER_S

    async def connect(self) -> None:
        await self._retrier(self._connected)

    async def send(self, records: Sequence[Outgoing]) -> None:
        if self._closed:
            raise RuntimeError("the sender is closed")
        for record in records:
            if len(record.value or b"") > MAX_RECORD_BYTES:
                raise ValueError(f"A record for {record.topic} is over {MAX_RECORD_BYTES} bytes.")
        if not records:
            return
        waiter = asyncio.get_running_loop().create_future()
        self._records += records
        self._waiters.append(waiter)
        if self._flusher is None or self._flusher.done():
            self._flusher = asyncio.create_task(self._flush())
        await waiter

    async def close(self) -> None:
        """Sends that are still unconfirmed are cancelled."""
        self._closed = True
        if self._flusher:
            self._flusher.cancel()
            await asyncio.wait([self._flusher])
        for waiter in self._waiters:
            waiter.cancel()
        await self._disconnect()

    async def _flush(self) -> None:
        while self._records:
            records, self._records = self._records, []
            count = len(self._waiters)
            self._round_started = time.monotonic()
            failure = None
            try:
                queues = await self._retrier(partial(self._route, records))
                while queues:
                    queues = await self._retrier(partial(self._deliver_heads, queues))
            except Exception as error:
                failure = error
            self._round_started = None
            for waiter in self._waiters[:count]:
                if waiter.cancelled():
                    continue
                if failure is None:
                    waiter.set_result(None)
                else:
                    waiter.set_exception(failure)
            del self._waiters[:count]

    async def _route(self, records: list[Outgoing]) -> _Queues:
        producer = await self._connected()
        counts: dict[str, int] = {}
        queues: _Queues = defaultdict(list)
        for record in records:
            topic, partition = record.topic, record.partition
            if partition is None:
                if topic not in counts:
                    counts[topic] = len(await producer.partitions_for(topic))
                partition = key_partition(record.key, counts[topic])
            queues[topic, partition].append(record)
        return queues

    async def _deliver_heads(self, queues: _Queues) -> _Queues:
        """Deliver one batch from the head of each queue, and return what is left."""
        producer = await self._connected()
        now_ms = int(time.time() * 1000)
        confirmations = []
        rest: _Queues = {}
        try:
            for (topic, partition), queue in queues.items():
                batch = producer.create_batch()
                for index, record in enumerate(queue):
                    key, value, headers = record.key, record.value, list(record.headers)
                    if (
                        batch.append(timestamp=now_ms, key=key, value=value, headers=headers)
                        is None
                    ):
                        rest[topic, partition] = queue[index:]
                        break
                confirmations.append(await producer.send_batch(batch, topic, partition=partition))
            for confirmation in confirmations:
                await confirmation
        except BaseException as error:
            for confirmation in confirmations:
                if not confirmation.cancel() and not confirmation.cancelled():
                    confirmation.exception()
            # A failed batch leaves a hole in the producer's sequence numbers, which is for ever.
            await self._disconnect()
            if isinstance(error, _STATE_LOST):
                raise UnavailableError("the broker has lost this producer's state") from error
            raise
        return rest

    async def _connected(self) -> AIOKafkaProducer:
        async with self._connecting:
            if self._producer is not None:
                return self._producer
            # Uncompressed, which costs least CPU and which every client reads. To save disk, set
            # `compression.type` on a topic and the broker does it.
            producer = AIOKafkaProducer(
                **connection_options(self._settings),
                enable_idempotence=True,
                max_batch_size=_BATCH_BYTES,
                request_timeout_ms=30_000,
            )
            try:
                await producer.start()
            except BaseException:
                await producer.stop()
                raise
            self._producer = producer
            return producer

    async def _disconnect(self) -> None:
        producer, self._producer = self._producer, None
        if producer is None:
            return
        # `stop` flushes first, which never ends while the broker is down.
        with contextlib.suppress(TimeoutError, errors.KafkaError):
            await asyncio.wait_for(producer.stop(), _CLOSE_TIMEOUT_S)
        if task := producer._sender.sender_task:
            task.cancel()
        await producer.client.close()
