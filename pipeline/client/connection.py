"""Reaches a running pipeline's topics, or says in one sentence why not."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiokafka import AIOKafkaClient, AIOKafkaConsumer, errors

from pipeline.errors import InvalidRecord, SetupError
from pipeline.kafka.connection import connection_options
from pipeline.kafka.producer import Outgoing, Sender
from pipeline.kafka.topics import Topics
from pipeline.records import limits
from pipeline.records.events import EraseUser, Event
from pipeline.settings import Settings

_CONNECT_MS = 8000
_WAIT_FOR_TOPICS_S = 5
_KAFKA_FRAMING_BYTES = 128


def key_of(event: Event | EraseUser) -> str:
    return event.user_id if isinstance(event, EraseUser) else event.session_id


class TurnWriter:
    """Writes to `chat.turns` in order, and waits for as long as Kafka is down."""

    def __init__(self, settings: Settings) -> None:
        self._topic = Topics(settings.namespace).turns
        self._sender = Sender(settings)

    def prepare(self, key: str, value: bytes) -> Outgoing:
        record = Outgoing(self._topic, key.encode(), value)
        # Kafka would refuse it together with the rest of its batch.
        if len(value) > (most := limits.RECORD_BYTES - _KAFKA_FRAMING_BYTES - len(record.key)):
            raise InvalidRecord(f"larger than the {most:,} bytes that fit in a Kafka record")
        return record

    async def write(self, records: list[Outgoing]) -> None:
        try:
            await self._sender.send(records)
        except errors.KafkaError as error:
            raise SetupError(
                f"Kafka refused to write to {self._topic} ({type(error).__name__})."
            ) from error

    async def close(self) -> None:
        await self._sender.close()


@asynccontextmanager
async def writing(settings: Settings) -> AsyncIterator[TurnWriter]:
    await require_topics(settings, Topics(settings.namespace).turns)
    writer = TurnWriter(settings)
    try:
        yield writer
    finally:
        await writer.close()


@asynccontextmanager
async def following(
    settings: Settings, *topics: str, from_beginning: bool = False
) -> AsyncIterator[AIOKafkaConsumer]:
    """A reader of every partition, in no group. It misses nothing written after it is given."""
    await require_topics(settings, *topics)
    consumer = AIOKafkaConsumer(
        *topics,
        **connection_options(settings),
        auto_offset_reset="earliest" if from_beginning else "latest",
    )
    try:
        await consumer.start()
        for partition in consumer.assignment():
            await consumer.position(partition)
        yield consumer
    finally:
        await consumer.stop()


async def require_topics(settings: Settings, *topics: str) -> None:
    """Lists all topics, as asking for one by name makes some brokers create it, wrongly set up."""
    client = AIOKafkaClient(**connection_options(settings), request_timeout_ms=_CONNECT_MS)
    try:
        await _bootstrap(client)
        for _ in range(_WAIT_FOR_TOPICS_S * 4):
            listed = (await client.fetch_all_metadata()).topics()
            if not (missing := [topic for topic in topics if topic not in listed]):
                return
            await asyncio.sleep(0.25)
    except (errors.KafkaError, OSError, ValueError):
        secured = settings.kafka_tls or settings.kafka_sasl != "none"
        advice = (
            "check --kafka-brokers, and the TLS and SASL settings"
            if secured
            else "start `turnstream dev`, or name another with --kafka-brokers"
        )
        address = ", ".join(settings.bootstrap_servers)
        raise SetupError(f"Cannot reach Kafka at {address}: {advice}.") from None
    finally:
        await client.close()
    raise SetupError(
        f"Kafka has no topic {missing[0]}: start `turnstream dev` or a worker, "
        "or check --namespace."
    )


async def _bootstrap(client: AIOKafkaClient) -> None:
    """aiokafka logs the failure that it also raises."""

    def is_news(record: logging.LogRecord) -> bool:
        return record.funcName != "bootstrap"

    logger = logging.getLogger("aiokafka")
    logger.addFilter(is_news)
    try:
        await client.bootstrap()
    finally:
        logger.removeFilter(is_news)
