import pytest
from aiokafka import AIOKafkaProducer

from pipeline.kafka.connection import connection_options
from pipeline.kafka.topics import Topics, ensure_topics


@pytest.fixture
async def topics(settings):
    await ensure_topics(settings)
    return Topics(settings.namespace)


@pytest.fixture
async def produce(settings, topics):
    """Put values on `turns`, or another topic, with a plain client."""
    options = connection_options(settings)
    async with AIOKafkaProducer(**options, enable_idempotence=True) as producer:

        async def produce(values, partition=0, topic=topics.turns):
            sends = [await producer.send(topic, value, b"", partition) for value in values]
            for send in sends:
                await send

        yield produce
