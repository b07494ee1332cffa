import asyncio
import contextlib
import json

from tests.support.servers import eventually

# With characters that Redis's patterns give a meaning to.
VET, BAKER = "vet[1]*", "vet1"


def said(tenant, session_id, content, **fields):
    whose = {"tenant_id": tenant, "session_id": session_id}
    return {**whose, "role": "user", "content": content, **fields}


async def visit(engine, tenant, order):
    await engine.send(said(tenant, "s", f"My order number is {order}.", user_id=7))
    await engine.send({"type": "end", "tenant_id": tenant, "session_id": "s"})
    await engine.drain()


async def test_tenants_share_nothing_and_are_erased_alone(engine):
    orders = {VET: "VT-11111", BAKER: "BK-22222", None: "NO-33333"}
    for tenant, order in orders.items():
        await visit(engine, tenant, order)
    for tenant, order in orders.items():
        context = await engine.send_and_wait(said(tenant, "next", "Which order?", user_id=7))
        memory = await engine.memory(7, tenant_id=tenant)
        assert (context["tenant_id"], context["session_id"], context["user_id"]) == (
            tenant,
            "next",
            "7",
        )
        assert [each["id"] for each in memory["sessions"]] == ["s"]
        for shown in (context, memory, await engine.context("s", tenant)):
            assert [each for each in orders.values() if each in json.dumps(shown)] == [order]

    await engine.send(said(VET, "guest", "Hello."))
    await engine.send({"type": "erase", "tenant_id": VET, "all": True})
    assert [await engine.context(each, VET) for each in ("s", "next", "guest")] == [None] * 3
    assert await engine.memory(7, VET) == {"facts": [], "sessions": []}
    assert (await engine.memory(7, BAKER))["facts"]

    await engine.send({"type": "erase", "tenant_id": BAKER, "user_id": 7})
    assert await engine.context("s", BAKER) is None
    assert (await engine.memory(7))["facts"]


async def test_an_identified_guest_is_erased_with_their_user(engine):
    await visit(engine, VET, "VT-11111")
    await engine.send(said(VET, "guest", "Hello."))
    await engine.send({"type": "identify", "tenant_id": VET, "session_id": "guest", "user_id": 7})
    assert "VT-11111" in json.dumps(await engine.context("guest", VET))
    await engine.send({"type": "erase", "tenant_id": VET, "user_id": 7})
    assert await engine.context("guest", VET) is None


async def test_the_responder_answers_again_and_its_overtaken_answer_is_dropped(engine):
    calls, release = [], asyncio.Event()

    async def answer(context):
        calls.append(context)
        await release.wait()
        return f"Answer {len(calls)}."

    async def reads(*texts):
        messages = (await engine.context("s", VET))["request"]["messages"]
        return [block["text"] for each in messages for block in each["content"]] == list(texts)

    responding = asyncio.create_task(engine.respond(answer))
    rewind = {"type": "rewind", "tenant_id": VET, "session_id": "s", "turn_id": "q"}
    try:
        await engine.send(said(VET, "s", "Cats?", turn_id="q"))
        await eventually(lambda: calls)
        assert (await engine.send_and_wait({**rewind, "content": "Dogs?"}))["reply_to"] == "q"
        release.set()
        await eventually(lambda: reads("Dogs?", "Answer 2."))
        await engine.send(rewind)
        await eventually(lambda: reads("Dogs?", "Answer 3."))
    finally:
        responding.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await responding
