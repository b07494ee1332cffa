"""The loop that answers every due turn.

- An offset is committed only when no context before it still awaits its answer.
- A partition's turns are answered only once its backlog is read, as that may hold the answers.
- A session has one handler at a time, which gets the newest version.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec
from aiokafka import (
    AIOKafkaConsumer,
    ConsumerRebalanceListener,
    ConsumerRecord,
    TopicPartition,
    errors,
)

from pipeline.client.context import turn_ids_of
from pipeline.kafka.connection import connection_options
from pipeline.kafka.topics import Topics
from pipeline.records.outbound import Context
from pipeline.settings import Settings

logger = logging.getLogger("pipeline.client")

# Answers a context, and returns the id of the last turn that it sent, if any.
AnswerContext = Callable[[Context], Awaitable[str | None]]

_COMMIT_EVERY_S = 1
_COMMIT_TIMEOUT_S = 3
_HANDOVER_S = 5
_OWN_ANSWER_S = 2
_FIRST_RETRY_S = 0.5
_LONGEST_RETRY_S = 60
_SETTLED_PER_PARTITION = 20_000


class _Head(msgspec.Struct):
    version: int
    reply_to: str | None


@dataclass(eq=False, slots=True)
class _Session:
    version: int = -1
    reply_to: str | None = None
    answered: str | None = None
    # The newest context, held only while it awaits an answer.
    due: ConsumerRecord | None = None
    # The turn ids that contexts have listed since the handler was called.
    seen: set[str] = field(default_factory=set)
    updated: asyncio.Event | None = None
    task: asyncio.Task[None] | None = None


@dataclass(slots=True)
class _Partition:
    backlog_end: int
    caught_up: bool = False
    next_offset: int = 0
    committed: int = -1
    active: dict[bytes, _Session] = field(default_factory=dict)
    settled: OrderedDict[bytes, _Session] = field(default_factory=OrderedDict)

    def safe_offset(self) -> int:
        due = (session.due.offset for session in self.active.values() if session.due)
        return min(due, default=self.next_offset)

    def settle(self, key: bytes) -> None:
        self.settled[key] = self.active.pop(key)
        if len(self.settled) > _SETTLED_PER_PARTITION:
            self.settled.popitem(last=False)


class Responder(ConsumerRebalanceListener):  # type: ignore[misc]
    def __init__(
        self, settings: Settings, answer: AnswerContext, group: str, concurrency: int
    ) -> None:
        self._answer = answer
        self._topic = Topics(settings.namespace).context
        self._give_up_s = settings.idle_s
        self._slots = asyncio.Semaphore(concurrency)
        self._partitions: dict[TopicPartition, _Partition] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._answering: set[_Session] = set()
        self._handing_over = False
        self._consumer = AIOKafkaConsumer(
            **connection_options(settings),
            group_id=f"{settings.namespace}.{group}",
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            heartbeat_interval_ms=1000,
        )

    async def run(self) -> None:
        self._consumer.subscribe([self._topic], listener=self)
        committing = asyncio.create_task(self._keep_committing())
        try:
            await self._consumer.start()
            while True:
                for name, records in (await self._consumer.getmany(timeout_ms=500)).items():
                    self._take(name, records)
                await self._start_those_caught_up()
        finally:
            committing.cancel()
            await self._let_go()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._consumer.stop(), _COMMIT_TIMEOUT_S)

    async def on_partitions_revoked(self, revoked: Iterable[TopicPartition]) -> None:
        """Let running handlers finish, so that the next owner need not repeat them."""
        self._handing_over = True
        deadline = time.monotonic() + _HANDOVER_S
        while self._answering and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)
        await self._let_go()

    async def on_partitions_assigned(self, assigned: Iterable[TopicPartition]) -> None:
        self._handing_over = False

    def _take(self, name: TopicPartition, records: list[ConsumerRecord]) -> None:
        if name not in self._partitions:
            self._partitions[name] = _Partition(self._consumer.highwater(name) or 0)
        partition = self._partitions[name]
        for record in records:
            partition.next_offset = record.offset + 1
            if record.value is None:
                self._forget(partition, record.key)
                continue
            try:
                self._update(partition, record, msgspec.json.decode(record.value, type=_Head))
            except (msgspec.MsgspecError, UnicodeDecodeError):
                logger.warning("Skipped offset %d of %s: not a context", record.offset, name.topic)
        if partition.caught_up:
            self._start(partition, {record.key for record in records})

    def _update(self, partition: _Partition, record: ConsumerRecord, head: _Head) -> None:
        key = record.key
        session = partition.active.get(key) or partition.settled.pop(key, None) or _Session()
        partition.active[key] = session
        if head.version > session.version:
            session.version, session.reply_to = head.version, head.reply_to
            session.due = None if head.reply_to in (None, session.answered) else record
        if session.updated:
            session.seen.update(turn_ids_of(record))
            session.updated.set()
        if not (session.due or session.task):
            partition.settle(key)

    def _forget(self, partition: _Partition, key: bytes) -> None:
        partition.settled.pop(key, None)
        if (session := partition.active.pop(key, None)) and session.task:
            session.task.cancel()

    async def _start_those_caught_up(self) -> None:
        for name, partition in list(self._partitions.items()):
            if not (partition.caught_up or self._handing_over):
                # The position, unlike the last record's offset, passes what compaction removed.
                partition.caught_up = await self._consumer.position(name) >= partition.backlog_end
                if partition.caught_up:
                    self._start(partition, list(partition.active))

    def _start(self, partition: _Partition, keys: Iterable[bytes]) -> None:
        for key in keys:
            if (session := partition.active.get(key)) and not session.task:
                session.task = asyncio.create_task(self._serve(partition, key, session))
                self._tasks.add(session.task)
                session.task.add_done_callback(self._tasks.discard)

    async def _serve(self, partition: _Partition, key: bytes, session: _Session) -> None:
        session.updated = asyncio.Event()
        failing, since, delay = None, 0.0, 0.0
        while session.due and not self._handing_over:
            async with self._slots:
                if not session.due or self._handing_over:
                    break
                reply_to = session.reply_to
                done, sent = await self._attempt(session, session.due)
            if not done:
                if failing != reply_to:
                    failing, since, delay = reply_to, time.monotonic(), _FIRST_RETRY_S
                if time.monotonic() - since < self._give_up_s:
                    await _until(session.updated, lambda r=reply_to: session.reply_to != r, delay)
                    delay = min(2 * delay, _LONGEST_RETRY_S)
                    continue
                logger.error("Gave up answering turn %r of session %r", reply_to, key.decode())
            session.answered = reply_to
            if session.reply_to == reply_to:
                session.due = None
            if sent:
                # Or the answer to a turn that came meanwhile would be written without this one.
                await _until(session.updated, lambda s=sent: s in session.seen, _OWN_ANSWER_S)
            session.seen.clear()
        session.task = session.updated = None
        if not session.due and partition.active.get(key) is session:
            partition.settle(key)

    async def _attempt(self, session: _Session, record: ConsumerRecord) -> tuple[bool, str | None]:
        self._answering.add(session)
        try:
            return True, await self._answer(msgspec.json.decode(record.value))
        except (Exception, asyncio.CancelledError):
            if session.task and session.task.cancelling():
                raise asyncio.CancelledError from None
            logger.exception("The handler failed for session %r, and will run again", record.key)
            return False, None
        finally:
            self._answering.discard(session)

    async def _keep_committing(self) -> None:
        while True:
            await asyncio.sleep(_COMMIT_EVERY_S)
            await self._commit(self._partitions)

    async def _commit(self, partitions: dict[TopicPartition, _Partition]) -> None:
        moved = {
            name: offset
            for name, partition in partitions.items()
            if (offset := partition.safe_offset()) > partition.committed
        }
        # A commit that fails costs only a second reading of the same contexts.
        with suppress(errors.KafkaError, TimeoutError):
            if moved:
                await asyncio.wait_for(self._consumer.commit(moved), _COMMIT_TIMEOUT_S)
            for name, offset in moved.items():
                partitions[name].committed = offset

    async def _let_go(self) -> None:
        partitions, self._partitions = self._partitions, {}
        for task in self._tasks:
            task.cancel()
        if self._tasks:
            await asyncio.wait(self._tasks, timeout=_HANDOVER_S)
        await self._commit(partitions)


async def _until(updated: asyncio.Event, condition: Callable[..., bool], at_most_s: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(at_most_s):
            while not condition():
                updated.clear()
                await updated.wait()
