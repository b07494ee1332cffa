import asyncio
import contextlib

import pytest

from pipeline.engine import Engine
from tests.support.rig import text_of, turn
from tests.support.servers import eventually


@contextlib.asynccontextmanager
async def responding(engine, handler, **options):
    task = asyncio.create_task(engine.respond(handler, **options))
    yield
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def said(engine, session_id, words):
    async def is_there():
        return words in text_of(context := await engine.context(session_id)) and context

    return await eventually(is_there)


async def test_it_answers_what_was_due_before_it_started_and_what_a_pause_makes_due(engine):
    calls = []

    async def answer(context):
        calls.append(context["reply_to"])
        return f"Answer to {context['reply_to']}."

    await engine.send(turn("typed", "early"))
    async with responding(engine, answer):
        await engine.send(turn("call", "spoken", "cancel my booking", voice={}))
        await said(engine, "typed", "Answer to early.")
        assert (await said(engine, "call", "Answer to spoken."))["reply_to"] is None
    assert sorted(calls) == ["early", "spoken"]


async def test_turns_that_come_during_a_call_get_one_answer_that_has_seen_the_first(engine):
    seen, release = [], asyncio.Event()

    async def answer(context):
        seen.append(context)
        await release.wait()
        return f"Answer to {context['reply_to']}."

    async with responding(engine, answer):
        await engine.send(turn("s", "t1"))
        await eventually(lambda: seen)
        await engine.send(turn("s", "t2"))
        await engine.send(turn("s", "t3"))
        release.set()
        await said(engine, "s", "Answer to t3.")
    assert [context["reply_to"] for context in seen] == ["t1", "t3"]
    assert "Answer to t1." in text_of(seen[1])


@pytest.mark.parametrize("answer", [None, object(), {"user_id": "bo", "content": "hi"}])
async def test_a_turn_with_no_usable_answer_is_not_asked_about_again(engine, answer):
    calls = []

    async def handler(context):
        calls.append(context["reply_to"])
        return answer if context["reply_to"] == "t1" else "Done."

    async with responding(engine, handler):
        await engine.send(turn("s", "t1", user_id="ann"))
        await eventually(lambda: calls)
        await engine.send({"type": "configure", "session_id": "s", "budget": 900})
        await engine.send(turn("s", "t2"))
        await said(engine, "s", "Done.")
    assert calls == ["t1", "t2"]


async def test_erasing_cancels_the_handler_and_frees_its_place(engine):
    calls = []

    async def answer(context):
        calls.append(context["session_id"])
        return await asyncio.Event().wait() if context["session_id"] == "stuck" else "Done."

    async with responding(engine, answer, concurrency=1):
        await engine.send(turn("stuck", "t"))
        await eventually(lambda: calls)
        await engine.send(turn("next", "t"))
        assert calls == ["stuck"]
        await engine.send({"type": "erase", "session_id": "stuck"})
        await said(engine, "next", "Done.")


async def test_it_ends_with_its_engine():
    async with Engine(embedding_runtime="none") as engine:
        task = asyncio.create_task(engine.respond(asyncio.sleep))
        await asyncio.sleep(0)
        with pytest.raises(RuntimeError, match="already has a responder"):
            await engine.respond(asyncio.sleep)
    with pytest.raises(RuntimeError, match="closed"):
        await task


async def test_a_handler_can_erase_its_own_user(engine):
    async def forget_me(context):
        await engine.send({"type": "erase", "user_id": "ann"})

    for name in "bc":
        await engine.send(turn(name, "t", role="assistant", user_id="ann"))
    async with responding(engine, forget_me):
        await engine.send(turn("a", "t", user_id="ann"))

        async def all_gone():
            return not any([await engine.context(name) for name in "abc"])

        await eventually(all_gone)


async def test_a_failing_handler_frees_its_place_and_gives_way_to_a_newer_turn(engine):
    async def answer(context):
        if context["reply_to"] == "bad":
            failed.set()
            raise ConnectionError
        return "Done."

    failed = asyncio.Event()
    async with responding(engine, answer, concurrency=1):
        await engine.send(turn("s", "bad"))
        await failed.wait()
        await engine.send(turn("other", "t"))
        await said(engine, "other", "Done.")
        await engine.send(turn("s", "good"))
        await said(engine, "s", "Done.")


async def test_it_answers_turns_that_an_engine_with_no_responder_took(in_redis):
    settings = {**in_redis, "embedding_runtime": "none"}
    async with (
        Engine(**settings) as front,
        Engine(**settings) as back,
        responding(back, lambda context: asyncio.sleep(0, "Done.")),
    ):
        for name in ("first", "second"):
            await front.send(turn(name, "t"))
            await said(front, name, "Done.")
