"""The aiokafka loop that the peers share: a batch in, its records out and confirmed."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from itertools import groupby

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

from benchmarks.speed.peers import HISTORY_HEADER, READY_FILE
from pipeline.kafka.topics import Topics
from pipeline.records.outbound import TURNS_HEADER
from pipeline.settings import Settings

# Takes a session's new turns, and whether they are history. Gives the record to publish.
Handler = Callable[[list[dict], bool], Awaitable[bytes]]

# A context is needed only when a reply is due, so other turns get just this.
RECEIPT = b"{}"
# The default batch holds only two or three contexts.
BATCH_BYTES = 256 * 1024


async def consume(settings: Settings, handle: Handler) -> None:
    topics, brokers = Topics(settings.namespace), settings.bootstrap_servers
    consumer = AIOKafkaConsumer(
        topics.turns,
        bootstrap_servers=brokers,
        group_id=settings.namespace,
        auto_offset_reset="earliest",
        fetch_max_wait_ms=50,
        session_timeout_ms=120_000,
    )
    producer = AIOKafkaProducer(bootstrap_servers=brokers, max_batch_size=BATCH_BYTES)
    async with consumer, producer:
        (settings.data_dir / READY_FILE).touch()
        while True:
            sent = []
            for records in (await consumer.getmany(timeout_ms=1000, max_records=500)).values():
                for (key, is_history, _), group in groupby(records, _unit_of_work):
                    turns = [json.loads(record.value) for record in group]
                    value, headers = await handle(turns, is_history), naming(turns[-1])
                    sent.append(await producer.send(topics.context, value, key, headers=headers))
            await asyncio.gather(*sent)


def naming(turn: dict) -> list[tuple[str, bytes]]:
    return [(TURNS_HEADER, json.dumps([turn["turn_id"]]).encode())]


def as_context(messages: list[dict]) -> bytes:
    return json.dumps({"request": {"messages": messages}}, ensure_ascii=False).encode()


def _unit_of_work(record) -> tuple[bytes, bool, int]:
    """A run of one session's history is one unit, and every live turn is its own."""
    is_history = any(name == HISTORY_HEADER for name, _ in record.headers)
    return record.key, is_history, 0 if is_history else record.offset
