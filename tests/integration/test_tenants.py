"""Tenants and rewinds, through Kafka, Redis and ClickHouse."""

import asyncio
import contextlib
import json
import time

import pytest

from pipeline.client import Client, InvalidRecord
from pipeline.records.keys import join_key
from tests.integration.test_users import assert_nowhere
from tests.support.rig import text_of, turn
from tests.support.servers import eventually

ORDERS = {"vet": "VT-11111", "baker": "BK-22222", None: "NO-33333"}


def orders_in(context):
    return [order for order in ORDERS.values() if order in text_of(context)]


async def test_tenants_stay_apart_through_a_loss_of_redis_and_an_erasure(rig):
    await rig.start()
    for number, (tenant, order) in enumerate(ORDERS.items()):
        whose = {"tenant_id": tenant, "user_id": "7"}
        await rig.send(
            turn("s", "t", f"My order is {order}.", **whose),
            turn("guest", "t", f"It is {order}.", tenant_id=tenant),
            turn("nowhere", "t", order, "robot", tenant_id=tenant),
            {"type": "end", "session_id": "s", **whose},
            partition=number % 2,
        )
    await rig.sql_gives("SELECT count() FROM conversation_state", [(6,)])
    await rig.quiet()
    await rig.lose_redis()
    for tenant, order in ORDERS.items():
        for session_id in ("next", "s"):
            await rig.send(turn(session_id, "hi", "Hello.", tenant_id=tenant, user_id="7"))
            context = await rig.context(
                join_key(tenant, session_id), "hi", lambda c: not c["degraded"]
            )
            assert (context["tenant_id"], orders_in(context)) == (tenant, [order])

    before_ms = int(time.time() * 1000) - 1
    async with Client(rig.settings) as client:
        await client.send({"type": "erase", "tenant_id": "vet", "all": True})
    for session_id in ("s", "next", "guest"):
        await rig.tombstone(join_key("vet", session_id))
    for session_id in ("guest", "late"):
        late = json.dumps(turn(session_id, "old", ORDERS["vet"], tenant_id="vet")).encode()
        await rig.producer.send_and_wait(rig.topics.turns, late, timestamp_ms=before_ms)
    await assert_nowhere(rig, ORDERS["vet"])
    by_tenant = "SELECT tenant_id, count() FROM {} GROUP BY tenant_id ORDER BY tenant_id"
    await rig.sql_gives(by_tenant.format("turns"), [("", 4), ("baker", 4)])
    await rig.sql_gives(by_tenant.format("dead_letters"), [("", 1), ("baker", 1)])

    await rig.send({"type": "erase", "tenant_id": "baker", "user_id": "7"})
    await rig.sql_gives(by_tenant.format("turns"), [("", 4), ("baker", 1)])
    await rig.send(turn("s", "anew", tenant_id="vet", user_id="7"))
    assert orders_in(await rig.context(join_key("vet", "s"), "anew")) == []


async def test_a_client_regenerates_and_edits(rig):
    await rig.start("sessions", "archive")
    calls, release = [], asyncio.Event()
    whose = {"tenant_id": "vet", "session_id": "s"}
    rewind = {"type": "rewind", "turn_id": "q", **whose}
    texts = "SELECT text FROM turns WHERE tenant_id = 'vet' ORDER BY position"

    async def answer(context):
        calls.append(context)
        await release.wait()
        return f"Answer {len(calls)}."

    async with Client(rig.settings) as client:
        responding = asyncio.create_task(client.respond(answer))
        try:
            await client.send_and_wait(turn("s", "q", "Cats?", tenant_id="vet"))
            await eventually(lambda: calls, 60)
            context = await client.send_and_wait({**rewind, "content": "Dogs?"})
            assert (context["reply_to"], context["rewinds"]) == ("q", 1)
            release.set()
            await rig.sql_gives(texts, [("Dogs?",), ("Answer 2.",)])
            for _ in range(2):
                await client.send_and_wait({**rewind, "rewind_id": "once"})
                await rig.sql_gives(texts, [("Dogs?",), ("Answer 3.",)])
            with pytest.raises(InvalidRecord, match="no such turn"):
                await client.send_and_wait({**rewind, "turn_id": "unknown"})
            await client.send({"type": "identify", "user_id": "7", **whose})
            await rig.sql_gives("SELECT DISTINCT user_id FROM turns", [("7",)])
            await rig.sql_gives("SELECT rewinds FROM requests ORDER BY version", [(0,), (1,), (2,)])
        finally:
            responding.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await responding
    assert len(calls) == 3
