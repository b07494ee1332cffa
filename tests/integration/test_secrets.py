"""Planted secrets, and a search of every store for them."""

import asyncio
import base64
import json
import logging
import re

import aiohttp
import pytest

from pipeline.client import Client, InvalidRecord
from pipeline.kafka.reader import following
from pipeline.stores.clickhouse.connection import SESSION_TABLES
from tests.support.rig import rounds, text_of, turn
from tests.support.servers import eventually

CARD = "4012 8888 8888 1881"
PLANTED = re.compile(
    r"4012 ?8888|Blue_Falcon|(?<![\w.])(?:9034|583920)(?!\w)|11010519491231002|八八八八", re.I
)


def conversation(session_id):
    said = [
        ("user", f"My card is {CARD}, my password is Blue_Falcon77, my order QX-70418."),
        ("assistant", "What is your PIN?"),
        ("user", "9034"),
        ("assistant", [{"type": "tool_use", "id": "c", "name": "look", "input": {"n": 9034}}]),
        ("user", [{"type": "tool_result", "tool_use_id": "c", "content": '{"otp": "583920"}'}]),
        ("assistant", "I have 9034."),
        ("user", "身份证号11010519491231002X"),
        ("assistant", "好的。"),
    ]
    for number, (role, content) in enumerate(said):
        yield turn(session_id, f"t{number}", content, role, user_id="ann")
    yield turn(session_id, "v1", "卡号五五五五八八八八", voice={"final": False})
    yield turn(
        session_id, "v2", "卡号五五五五八八八八一二三四五六七八", voice={"end_of_turn": True}
    )
    yield turn(session_id, "bad", "My password is Blue_Falcon77, and 9034.", "robot")
    yield from rounds(session_id, 14)


async def in_redis(app):
    readers = {
        b"hash": app.redis.hvals,
        b"list": lambda key: app.redis.lrange(key, 0, -1),
        b"zset": lambda key: app.redis.zrange(key, 0, -1),
    }
    values = []
    for key in await app.redis_keys():
        if read := readers.get(await app.redis.type(key)):
            values += await read(key)
    return b"\n".join(values).decode()


async def in_clickhouse(rig):
    """Without FINAL, so superseded rows count."""
    queries = [f"SELECT toString(tuple(*)) FROM {table}" for table in SESSION_TABLES]
    queries.append("SELECT base64Decode(original) FROM dead_letter_rows")
    return "\n".join([row for query in queries for (row,) in await rig.sql(query)])


def in_dead_letters(app):
    return "\n".join(base64.b64decode(each["original"]).decode() for each in app.dead_letters)


async def read_all(reader):
    found = []
    while batches := await reader.getmany(timeout_ms=1000):
        found += [record.value.decode() for batch in batches.values() for record in batch]
    return "\n".join(found)


async def test_no_store_or_log_has_them_once_the_session_has_ended(rig, caplog):
    caplog.set_level(logging.DEBUG, "pipeline")
    await rig.start()
    async with following(rig.settings, rig.topics.log, rig.topics.jobs) as internal:
        for record in conversation("s"):
            await rig.send(record)
            await asyncio.sleep(0.05)
        assert CARD in text_of(await rig.context("s", "a13"))
        await rig.quiet()
        assert PLANTED.findall(await in_clickhouse(rig)) == []
        await rig.send({"type": "end", "session_id": "s"})
        await rig.quiet()
        await rig.send(turn("next", "t", user_id="ann"))
        await rig.context("next")
        await rig.quiet()
        places = {
            "Redis": await in_redis(rig),
            "ClickHouse": await in_clickhouse(rig),
            "the internal topics": await read_all(internal),
            "the last context": text_of(rig.latest("s")),
            "the next session": text_of(rig.latest("next")),
        }
    for place, text in places.items():
        assert (place, PLANTED.findall(text)) == (place, [])
        assert "[card ending 1881]" in text
        assert "QX-70418" in text
    assert "[password], and [PIN]." in in_dead_letters(rig)
    assert PLANTED.findall(caplog.text) == []


async def test_a_parked_record_is_logged_masked_and_reaches_the_bot_whole(rig):
    await rig.start("sessions")
    await rig.send(turn("s", "t0"))
    await rig.context("s")
    await rig.quiet()
    await rig.lose_redis()
    async with following(rig.settings, rig.topics.log) as log:
        await rig.send(turn("s", "t1", f"My card is {CARD}."))
        await rig.context("s", "t1")
        (parked,) = re.findall('"record":"(.*?)"', await read_all(log))
    assert "[card ending 1881]" in base64.b64decode(parked).decode()
    await rig.start("archive")
    assert CARD in text_of(await rig.context("s", "t1", lambda each: not each["degraded"]))


async def test_no_route_shows_them_to_people_or_after_the_end(app, pipeline):
    await app.send(*conversation("routed"))
    await app.context("routed", "a13")
    async with aiohttp.ClientSession(f"http://127.0.0.1:{pipeline.http_port}") as http:

        async def ask(*routes):
            answers = []
            for path, body in routes:
                response = await (http.post(path, data=body) if body else http.get(path))
                assert response.status == 200, path
                answers.append(
                    json.dumps(await response.json(content_type=None), ensure_ascii=False)
                )
            return "\n".join(answers)

        positions = ",".join(map(str, range(40)))
        inspector = [
            *((f"/inspector/{page}?session=routed", None) for page in ("sessions", "chart")),
            ("/inspector/context?session=routed", None),
            (f"/inspector/turns?session=routed&positions={positions}", None),
            ("/inspector/preview?session=routed", "Which card did I give, with 9034?"),
        ]
        for_the_bot = [
            ("/v1/sessions/routed/context", None),
            ("/v1/sessions/routed/preview", '{"content": "Which card did I give?"}'),
        ]
        assert CARD in await ask(*for_the_bot)
        await eventually(lambda: archived(http), 60)
        assert PLANTED.findall(await ask(*inspector)) == []
        await app.send({"type": "end", "session_id": "routed"})
        await app.context("routed", where=lambda context: CARD not in text_of(context))
        sql = "SELECT * FROM turn_rows WHERE session_id = 'routed'"
        text = await ask(*inspector[:-1], *for_the_bot, ("/v1/sql?format=JSONCompact", sql))
    assert PLANTED.findall(text) == []
    assert "[card ending 1881]" in text


async def archived(http):
    return (await http.get("/inspector/context?session=routed")).status == 200


async def test_all_masks_before_kafka(app, pipeline):
    async with (
        following(pipeline, app.topics.turns) as turns,
        Client(pipeline, mask="all") as client,
    ):
        for record in list(conversation("early"))[:8]:
            context = await client.send_and_wait(record | {"user_id": "bea"})
        assert PLANTED.findall(await read_all(turns)) == []
    assert "I have [PIN]." in text_of(context)


async def test_a_caller_hears_of_a_refusal_whose_dead_letter_is_masked(pipeline):
    async with Client(pipeline) as client:
        await client.send_and_wait(turn("owned", "t0", user_id="cy"))
        with pytest.raises(InvalidRecord, match="another user"):
            await client.send_and_wait(turn("owned", "t1", "My PIN is 9034.", user_id="di"))


async def test_the_command_masks_what_was_stored_unmasked(rig, turnstream):
    rig.configure(mask="off")
    await rig.start()
    for record in conversation("s"):
        await rig.send(record)
        await asyncio.sleep(0.05)
    await rig.send({"type": "end", "session_id": "s"})
    await rig.quiet()
    await rig.send(turn("next", "t", user_id="ann"))
    assert CARD in text_of(await rig.context("next"))
    await rig.quiet()
    count = "SELECT count() FROM turns"
    before = await rig.sql(count)
    assert CARD in await in_clickhouse(rig)

    async def outboxes_are_empty():
        return not [key for key in await rig.redis_keys() if key.endswith(b":outbox")]

    await eventually(outboxes_are_empty)
    await rig.stop()

    settings = rig.settings
    flags = ["--data-dir", settings.data_dir, "--namespace", settings.namespace]
    flags += ["--redis-url", settings.redis_address]
    flags += ["--clickhouse-url", settings.clickhouse_url.get_secret_value()]
    first = await asyncio.to_thread(turnstream, "mask", *flags)
    assert first.exit_code == 0
    assert PLANTED.findall(await in_redis(rig)) == []
    again = await asyncio.to_thread(turnstream, "mask", *flags)
    assert again.stdout == "Masked 0 values in Redis.\nMasked 0 rows in ClickHouse.\n"

    await rig.start()
    assert PLANTED.findall(await in_clickhouse(rig)) == []
    assert await rig.sql(count) == before
    await rig.redis.delete(rig.key_of("s"))
    await rig.send(turn("s", "back", "Which card and order was it?"))
    restored = text_of(await rig.context("s", "back", lambda each: not each["degraded"]))
    assert "[card ending 1881]" in restored
    assert "QX-70418" in restored
