"""Memory across sessions, and erasure."""

import json

from devtools.anthropic_server import hang
from pipeline.kafka.topics import home_partition
from pipeline.stores.clickhouse.connection import SESSION_TABLES
from tests.support.rig import rounds, text_of, turn
from tests.support.servers import eventually

SECRET = "QX-70418"


def end(session_id):
    return {"type": "end", "session_id": session_id}


async def next_session(rig, session_id, user_id="ann"):
    await rig.quiet()
    await rig.send(turn(session_id, "hi", "Hello again.", user_id=user_id))
    return text_of(await rig.context(session_id, "hi", lambda context: not context["degraded"]))


async def assert_nowhere(rig, secret):
    await rig.quiet()
    for table in (*SESSION_TABLES, "erasure_rows"):
        rows = f"SELECT count() FROM {table} WHERE position(toString(tuple(*)), '{secret}')"
        await rig.sql_gives(rows, [(0,)])
    letters = f"SELECT count() FROM dead_letters WHERE position(original, '{secret}')"
    await rig.sql_gives(letters, [(0,)])

    async def left_redis():
        hashes = [key for key in await rig.redis_keys() if await rig.redis.type(key) == b"hash"]
        return secret not in str([await rig.redis.hgetall(key) for key in hashes])

    await eventually(left_redis)
    assert secret not in json.dumps([history[-1] for history in rig.contexts.values()])
    for partition in rig.role("sessions")._owned.values():
        assert secret not in repr(partition.cache._sessions)


async def test_an_idle_session_is_remembered_for_its_own_user_only(rig):
    rig.configure(idle_s=1)
    await rig.start()
    await rig.send(turn("monday", "t", f"My order {SECRET} is late.", user_id="ann"))
    await rig.sql_gives("SELECT uniq(name) FROM cell_rows WHERE name = 'contribution'", [(1,)])
    assert SECRET in await next_session(rig, "tuesday")
    assert SECRET not in await next_session(rig, "stranger", "bob")


async def test_two_sessions_that_end_together_on_two_workers_both_count(rig):
    one = await rig.start("sessions", "sessions")
    await eventually(lambda: one.ready and len(one._owned) == 1)
    web, phone = ({home_partition(f"s{n}", 2): f"s{n}" for n in range(20)}[p] for p in (0, 1))
    await rig.send(
        turn(web, "t", f"My order is {SECRET}.", user_id="ann"),
        turn(phone, "t", "My email is ann@example.com.", user_id="ann"),
    )
    await rig.send(end(web), end(phone))
    later = await next_session(rig, "later")
    assert SECRET in later
    assert "ann@example.com" in later


async def test_memory_comes_back_from_clickhouse(rig):
    await rig.start("sessions", "archive")
    await rig.send(turn("monday", "t", f"My order is {SECRET}.", user_id="ann"), end("monday"))
    await rig.quiet()
    await rig.lose_redis()
    assert SECRET in await next_session(rig, "tuesday")


async def test_a_second_user_in_a_session_is_dead_lettered(rig):
    await rig.start("sessions", "archive")
    await rig.send(turn("bobs", "t", "My phone is 415-555-0132.", user_id="bob"), end("bobs"))
    await rig.send(
        turn("s", "one", f"My order is {SECRET}.", user_id="ann"),
        turn("s", "two", "It is Bob here.", user_id="bob"),
        turn("s", "three"),
        end("s"),
    )
    context = await rig.context("s", "three")
    assert context["user_id"] == "ann"
    assert "Bob" not in text_of(context)
    assert "555-0132" not in text_of(context)
    await rig.sql_gives("SELECT field FROM dead_letters", [("user_id",)])
    assert SECRET not in await next_session(rig, "bobs-next", "bob")


async def test_erasing_a_session_takes_its_facts_and_spares_the_rest(rig):
    await rig.start("sessions", "archive")
    await rig.send(
        turn("gone", "t", f"My order is {SECRET}.", user_id="ann"),
        turn("gone", "bad", SECRET, role="robot"),
        end("gone"),
    )
    assert SECRET in await next_session(rig, "kept")

    await rig.send({"type": "erase", "session_id": "gone"})
    await rig.tombstone("gone")
    await rig.context("kept", where=lambda context: SECRET not in text_of(context))
    await assert_nowhere(rig, SECRET)
    await rig.archived("kept", ["hi"])

    await rig.send(turn("gone", "anew"))
    assert text_of(await rig.context("gone", "anew")).count("Turn ") == 1
    await rig.archived("gone", ["anew"])


async def test_a_user_erased_during_a_summary_stays_erased(rig, claude):
    claude.default = lambda request: hang(f"Ann asked about {SECRET}.")
    rig.configure(summary_deadline_s=600, redis_ttl_s=1)
    await rig.start()
    await rig.send(turn("old", "t", f"Order {SECRET}.", user_id="ann"), end("old"))
    await rig.send(turn("live", "t", f"Order {SECRET}.", user_id="ann"), *rounds("live", 14))
    await rig.send(turn("nowhere", "t", SECRET, "robot", user_id="ann"), turn("bobs", "t"))
    await eventually(lambda: len(claude.requests) >= 2)

    await rig.send({"type": "erase", "user_id": "ann"})
    await rig.tombstone("old")
    await rig.tombstone("live")
    claude.release()
    await assert_nowhere(rig, SECRET)

    await rig.stop()
    await rig.lose_redis()
    await rig.start()
    assert SECRET not in await next_session(rig, "afresh")
    await assert_nowhere(rig, SECRET)
    assert rig.latest("live") is None
    await rig.archived("bobs", ["t"])


async def test_a_log_that_is_delivered_again_revives_nothing(rig, monkeypatch):
    archive = await rig.start("archive", "sessions")
    monkeypatch.setattr(archive.stream, "ack", lambda deliveries: None)
    await rig.send(turn("s", "t", f"Order {SECRET}."), turn("s", "bad", SECRET, "robot"))
    await rig.archived("s", ["t"])
    await rig.send({"type": "erase", "session_id": "s"})
    await rig.archived("s", [])
    await rig.stop(archive)
    await rig.start("archive")
    await assert_nowhere(rig, SECRET)
