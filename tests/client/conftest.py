import asyncio
import json
import uuid
from contextlib import suppress

import pytest
from aiokafka import AIOKafkaConsumer

from pipeline.client import Client
from pipeline.kafka.reader import following
from pipeline.kafka.topics import Topics


@pytest.fixture
def session():
    return f"client-{uuid.uuid4().hex[:8]}"


@pytest.fixture
async def client(pipeline):
    async with Client(pipeline) as opened:
        yield opened


@pytest.fixture
async def contexts(pipeline):
    """The newest context of each session, from now on."""
    newest = {}

    async def follow(consumer):
        async for record in consumer:
            if record.value:
                newest[record.key.decode()] = json.loads(record.value)

    async with following(pipeline, Topics(pipeline.namespace).context) as consumer:
        task = asyncio.create_task(follow(consumer))
        yield newest
        task.cancel()
        with suppress(asyncio.CancelledError):
            await task


@pytest.fixture
async def no_backlog(pipeline):
    """Spare the responders the turns that other tests left unanswered."""
    async with following(pipeline, Topics(pipeline.namespace).context) as reader:
        ends = {partition: await reader.position(partition) for partition in reader.assignment()}
    group = f"{pipeline.namespace}.responders"
    options = {"bootstrap_servers": pipeline.bootstrap_servers, "enable_auto_commit": False}
    async with AIOKafkaConsumer(group_id=group, **options) as consumer:
        consumer.assign(list(ends))
        await consumer.commit(ends)
