"""What a role can rely on, checked on the real broker."""

import asyncio
import logging
import random
import time

import psutil
import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, errors
from aiokafka.admin import NewPartitions

from pipeline.errors import SetupError, StoreError
from pipeline.kafka import offsets as offsets_module
from pipeline.kafka.connection import connection_options
from pipeline.kafka.consumer import Outgoing
from pipeline.kafka.faust_driver import MAX_BATCH_BYTES, MAX_BATCH_RECORDS
from pipeline.kafka.topics import MAX_RECORD_BYTES, home_partition
from tests.kafka.support import Worker, admin_client, commits, numbers, read_all, running
from tests.support.servers import eventually


async def test_any_bytes_arrive_as_sent_and_a_stop_commits_them(settings, topics, produce):
    values = [b"\xff not JSON", b"", None, "你好".encode()]
    await produce(values)
    async with running(settings) as worker:
        await eventually(lambda: len(worker.seen) == 4)
        assert worker.stream.healthy
    assert worker.values == values
    assert worker.seen[0].timestamp == pytest.approx(time.time(), abs=120)
    assert worker.calls == ["assigned", "revoked"]
    assert not worker.stream.healthy
    assert await commits(settings) == {0: 4}
    async with admin_client(settings) as admin:
        (response,) = await admin.describe_consumer_groups([f"{settings.namespace}-role"])
    assert response.to_object()["groups"][0]["members"] == []


async def test_it_leaves_no_task_port_or_file(settings, topics, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def ports():
        return {c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"}

    tasks_before, ports_before = asyncio.all_tasks(), ports()
    async with running(settings) as worker:
        await worker.stream.send([Outgoing(topics.log, b"k", b"sent while it starts")])
        await eventually(lambda: worker.stream.healthy)
        assert ports() <= ports_before
    await eventually(lambda: asyncio.all_tasks() <= tasks_before, within=5)
    assert list(tmp_path.iterdir()) == []


async def test_a_crash_raises_and_its_batch_comes_again(settings, produce, caplog):
    async def crash_on_secret(worker, batch):
        if batch[-1].value == b"secret":
            raise LookupError(batch[-1].value)
        worker.stream.ack(batch)
        await produce([b"secret"])

    caplog.set_level(
        logging.WARNING, "aiokafka"
    )  # A worker drops these: see tests/cli/test_logs.py.
    caplog.set_level(logging.DEBUG)
    await produce([b"fine"])
    with pytest.raises(LookupError):
        await Worker(settings, crash_on_secret).run()
    assert "secret" not in caplog.text
    async with running(settings) as worker:
        assert await eventually(lambda: worker.values) == [b"secret"]


async def test_a_refused_send_raises_and_commits_nothing(settings, topics, produce):
    async def send_too_much(worker, batch):
        too_big_for_turns = random.Random(0).randbytes(2 * 2**20)
        await worker.stream.send([Outgoing(topics.turns, b"k", too_big_for_turns)])
        worker.stream.ack(batch)

    await produce([b"1"])
    with pytest.raises(StoreError, match="MessageSizeTooLarge"):
        await Worker(settings, send_too_much).run()
    assert await commits(settings) == {}


async def test_a_commit_never_passes_an_unacked_record(settings, topics, produce):
    await produce(numbers(6))
    async with running(settings, Worker.hold) as worker:
        await eventually(lambda: len(worker.seen) == 6)
        seen, stream = worker.seen, worker.stream
        assert await stream.committed(topics.turns, 0) is None
        stream.ack([seen[5], seen[3], seen[1], seen[4], seen[0]])
        assert await eventually(lambda: stream.committed(topics.turns, 0)) == 2
    assert await commits(settings) == {0: 2}


async def test_transactions_are_read_committed_and_their_gaps_stall_nothing(settings, topics):
    producer = AIOKafkaProducer(**connection_options(settings), transactional_id=topics.turns)
    async with producer, running(settings) as worker:
        for value in numbers(20):
            await producer.begin_transaction()
            await producer.send_and_wait(topics.turns, value, partition=0)
            end = producer.abort_transaction if int(value) % 2 else producer.commit_transaction
            await end()
        await eventually(lambda: len(worker.seen) == 10)

        async def tail_is_readable():
            return await worker.stream.end_offset(topics.turns, 0) == 40

        await eventually(tail_is_readable)
        await eventually(lambda: worker.stream.lag(0) == 0)
    assert worker.values == numbers(20)[::2]
    assert await commits(settings) == {0: worker.seen[-1].offset + 1}


async def test_lag_counts_what_the_role_has_not_seen(settings, topics, produce):
    go_on = asyncio.Event()

    async def wait(worker, batch):
        await go_on.wait()

    await produce([b"first"])
    async with running(settings, wait) as worker:
        assert worker.stream.lag(1) > 0
        await eventually(lambda: worker.seen and worker.stream.lag(1) == 0)
        await produce([b"turn"], 1)
        await produce([b"result"], 1, topics.inbox)
        await eventually(lambda: worker.stream.lag(1) == 2)
        go_on.set()
        await eventually(lambda: worker.stream.lag(1) == 0)
        assert len(worker.seen) == 3


async def test_batches_are_bounded_and_a_flood_starves_no_partition(settings, produce):
    await produce(numbers(5000), 0)
    await produce([b"quiet"], 1)
    async with running(settings) as worker:
        await eventually(lambda: len(worker.seen) == 5001)
    assert worker.values.index(b"quiet") < 2 * MAX_BATCH_RECORDS
    assert max(map(len, worker.batches)) == MAX_BATCH_RECORDS
    assert [d.value for d in worker.seen if d.partition == 0] == numbers(5000)


async def test_unacked_work_holds_further_records_back(settings, produce, monkeypatch):
    monkeypatch.setattr(offsets_module, "_MAX_UNACKED", 1)
    await produce([b"1"])
    async with running(settings, Worker.hold) as worker:
        await eventually(lambda: worker.seen)
        await produce([b"2"])
        await eventually(lambda: worker.stream.lag(0) == 1)
        await asyncio.sleep(0.2)
        assert worker.values == [b"1"]
        worker.stream.ack(worker.seen)
        await eventually(lambda: worker.values == [b"1", b"2"])


async def test_the_largest_records_make_the_round_trip(settings, topics):
    largest = random.Random(0).randbytes(MAX_RECORD_BYTES)
    values = [b"before", largest, *[bytes(300_000)] * 10, b"after"]
    async with running(settings) as worker:
        with pytest.raises(ValueError, match="over"):
            await worker.stream.send([Outgoing(topics.inbox, b"k", largest + b"!")])
        await worker.stream.send(
            [Outgoing(topics.inbox, b"k", value, half) for value in values for half in (0, 1)]
        )
        await eventually(lambda: len(worker.seen) == 2 * len(values))
    for half in (0, 1):
        assert [d.value for d in worker.seen if d.partition == half] == values
    for batch in worker.batches:
        sizes = sorted(delivery.size for delivery in batch)
        assert sum(sizes[:-1]) < MAX_BATCH_BYTES


async def test_concurrent_sends_keep_their_order_keys_and_headers(settings, topics):
    async with running(settings) as worker:
        sends = []
        for value in numbers(300):
            record = Outgoing(topics.context, "会话".encode(), value, headers=[("origin", value)])
            sends.append(asyncio.create_task(worker.stream.send([record])))
            await asyncio.sleep(0)
        sends.pop(150).cancel()
        await asyncio.gather(*sends)
        await worker.stream.send([Outgoing(topics.context, "会话".encode(), None)])
    records = await read_all(settings, topics.context)
    assert [record.value for record in records] == [*numbers(300), None]
    assert {record.partition for record in records} == {home_partition("会话", 2)}
    assert records[7].headers == (("origin", b"7"),)


async def test_a_rebalance_redelivers_partitions_that_have_no_commit(settings, topics, produce):
    for partition in (0, 1):
        await produce(numbers(3), partition)
        await produce([b"result"], partition, topics.inbox)
    async with running(settings, Worker.hold) as first:
        await eventually(lambda: len(first.seen) == 8)
        stale, first.batches = first.seen, []
        async with running(settings, Worker.hold) as second:
            await eventually(lambda: len(first.seen) == len(second.seen) == 4)
            assert first.calls == ["assigned", "revoked", "assigned"]
            assert first.partitions | second.partitions == {0, 1}
            assert {d.topic for d in second.seen} == {topics.turns, topics.inbox}
            first.stream.ack(stale)
            first.stop.set()
    assert await commits(settings) == {}


async def test_a_stuck_role_holds_up_neither_a_rebalance_nor_a_stop(settings, produce):
    async def never_return(worker, batch):
        await asyncio.Event().wait()

    await produce([b"a"], 0)
    await produce([b"b"], 1)
    async with running(settings, never_return) as stuck:
        await eventually(lambda: stuck.seen)
        async with running(settings) as other:
            await eventually(lambda: other.seen)
            assert stuck.calls == ["assigned"]
            stuck.stop.set()
            await eventually(lambda: sorted(other.values) == [b"a", b"b"])


async def test_a_worker_with_no_partitions_is_healthy(settings, topics):
    async with running(settings) as a, running(settings) as b, running(settings) as c:
        workers = [a, b, c]
        await eventually(
            lambda: (
                all(worker.stream.healthy for worker in workers)
                and sorted(len(worker.partitions) for worker in workers) == [0, 1, 1]
            )
        )


async def test_unequal_partition_counts_stop_the_stream(settings, topics):
    async with admin_client(settings) as admin:
        await admin.create_partitions({topics.turns: NewPartitions(3)})

        async def has_grown():
            (topic,) = await admin.describe_topics([topics.turns])
            return len(topic["partitions"]) == 3

        await eventually(has_grown)
    with pytest.raises(SetupError, match="same number of partitions"):
        await asyncio.wait_for(Worker(settings).run(), 30)


async def test_a_fatal_group_error_stops_the_stream(settings, topics):
    """Kafka refuses a member whose assignor the group does not share."""
    group = f"{settings.namespace}-role"
    async with AIOKafkaConsumer(topics.turns, **connection_options(settings), group_id=group):
        with pytest.raises(errors.InconsistentGroupProtocolError):
            await asyncio.wait_for(Worker(settings).run(), 30)
