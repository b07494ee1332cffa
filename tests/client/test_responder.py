"""The responder loop on real Kafka. The tests write the contexts, to choose their order."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress

import pytest
from aiokafka import AIOKafkaProducer, errors
from anthropic import AsyncAnthropic

from devtools import anthropic_server
from pipeline.client import Client, SetupError
from pipeline.kafka.reader import following
from pipeline.kafka.topics import Topics, ensure_topics
from pipeline.records.outbound import TURNS_HEADER
from tests.support.servers import eventually


class Stage:
    """Stands where the sessions role would: it publishes contexts and collects the answers."""

    def __init__(self, settings, producer, reader):
        self.calls, self._answers = [], []
        self._settings, self._producer, self._reader = settings, producer, reader

    async def write(self, session, value, turn_ids=()):
        topic = Topics(self._settings.namespace).context
        headers = [(TURNS_HEADER, json.dumps(turn_ids).encode())]
        await self._producer.send_and_wait(topic, value, session.encode(), 0, headers=headers)

    async def publish(self, session, version, reply_to, turn_ids=()):
        context = {"session_id": session, "version": version, "reply_to": reply_to}
        await self.write(session, json.dumps(context).encode(), turn_ids)

    async def answers(self, count):
        async def enough():
            for records in (await self._reader.getmany(timeout_ms=50)).values():
                self._answers += [json.loads(record.value) for record in records]
            return len(self._answers) >= count

        await eventually(enough)
        return self._answers

    async def all_is_read(self):
        """One partition holds every context, so a last one shows that the others were read."""
        session = f"marker-{len(self.calls)}"
        await self.publish(session, 1, "last")
        await eventually(lambda: (session, 1) in self.calls)

    def calls_of(self, session):
        return [version for called, version in self.calls if called == session]

    @asynccontextmanager
    async def responding(self, handler=None, **options):
        async def recorded(context):
            self.calls.append((context["session_id"], context["version"]))
            if context["reply_to"] == "last":
                return None
            return await handler(context) if handler else "An answer."

        async with Client(self._settings) as client:
            task = asyncio.create_task(client.respond(recorded, **options))
            try:
                yield task
            finally:
                task.cancel()
                with suppress(asyncio.CancelledError, SetupError):
                    await task


@pytest.fixture
async def stage(settings):
    await ensure_topics(settings)
    async with (
        AIOKafkaProducer(bootstrap_servers=settings.bootstrap_servers) as producer,
        following(settings, Topics(settings.namespace).turns) as reader,
    ):
        yield Stage(settings, producer, reader)


async def test_a_turn_is_answered_once_however_many_versions_carry_it(stage):
    async with stage.responding():
        await stage.publish("s", 1, "t1")
        (answer,) = await stage.answers(1)
        await stage.publish("s", 1, "t1")
        await stage.publish("s", 2, "t1", [answer["turn_id"]])
        await stage.all_is_read()
    assert stage.calls_of("s") == [1]
    assert (answer["session_id"], answer["role"], answer["reply_to"]) == ("s", "assistant", "t1")


async def test_stale_versions_answered_turns_and_foreign_records_are_skipped(stage):
    await stage.publish("late", 5, "t3")
    await stage.publish("late", 4, "t1")
    await stage.write("foreign", b"not a context")
    await stage.publish("answered", 1, "t1")
    await stage.publish("answered", 2, None)
    await stage.publish("erased", 1, "t1")
    await stage.write("erased", None)
    async with stage.responding():
        await stage.all_is_read()
        await stage.publish("answered", 1, "t1")
        await stage.all_is_read()
    assert [call for call in stage.calls if "marker" not in call[0]] == [("late", 5)]


async def test_turns_that_come_during_an_answer_get_one_more_that_has_seen_it(stage):
    release = asyncio.Event()

    async def slow(context):
        await release.wait()
        return "An answer."

    async with stage.responding(slow):
        await stage.publish("s", 1, "t1")
        await eventually(lambda: stage.calls)
        await stage.publish("s", 2, "t2")
        await stage.publish("s", 3, "t3")
        await stage.all_is_read()
        assert stage.calls_of("s") == [1]
        release.set()
        (first,) = await stage.answers(1)
        await stage.publish("s", 4, "t3", [first["turn_id"]])
        assert [answer["reply_to"] for answer in await stage.answers(2)] == ["t1", "t3"]
    assert stage.calls_of("s") == [1, 4]


async def test_sessions_are_served_together_up_to_the_concurrency(stage):
    running, peak, full = 0, 0, asyncio.Event()

    async def waits_for_company(context):
        nonlocal running, peak
        running += 1
        peak = max(peak, running)
        if running == 4:
            full.set()
        await full.wait()
        await asyncio.sleep(0.01)
        running -= 1
        return "An answer."

    for number in range(12):
        await stage.publish(f"s{number}", 1, "t1")
    async with stage.responding(waits_for_company, concurrency=4):
        await stage.answers(12)
    assert (peak, len(stage.calls)) == (4, 12)


async def test_a_handler_that_fails_runs_again_and_holds_nobody_up(stage):
    async def flaky(context):
        if context["session_id"] == "flaky" and len(stage.calls_of("flaky")) == 1:
            raise ConnectionError
        return "An answer."

    await stage.publish("flaky", 1, "t1")
    await stage.publish("sound", 1, "t1")
    async with stage.responding(flaky, concurrency=1):
        assert [answer["session_id"] for answer in await stage.answers(2)] == ["sound", "flaky"]


async def test_a_newer_turn_takes_the_place_of_one_that_keeps_failing(stage):
    async def fails_on_the_first(context):
        if context["reply_to"] == "t1":
            raise ConnectionError
        return "An answer."

    async with stage.responding(fails_on_the_first):
        await stage.publish("s", 1, "t1")
        await eventually(lambda: stage.calls)
        await stage.publish("s", 2, "t1")
        await eventually(lambda: 2 in stage.calls_of("s"))
        await stage.publish("s", 3, "t2")
        assert [answer["reply_to"] for answer in await stage.answers(1)] == ["t2"]
    assert stage.calls_of("s").count(3) == 1


async def test_a_permanent_failure_gets_one_call_and_the_next_turn_is_answered(stage, api, caplog):
    unreadable = {"type": object(), "role": {"role": "robot"}, "size": "x" * 2**20}
    sessions = [*unreadable, "400"]
    api.default = lambda _: anthropic_server.error(400)

    async def handler(context):
        if context["reply_to"] == "t2":
            return "An answer."
        if context["session_id"] in unreadable:
            return unreadable[context["session_id"]]
        async with AsyncAnthropic() as claude:
            question = {"role": "user", "content": "Hello"}
            return await claude.messages.create(model="m", max_tokens=9, messages=[question])

    async with stage.responding(handler):
        for session in sessions:
            await stage.publish(session, 1, "t1")
        await eventually(lambda: caplog.text.count("Gave up") == len(sessions))
        for session in sessions:
            await stage.publish(session, 2, "t1")
        await stage.all_is_read()
        for session in sessions:
            await stage.publish(session, 3, "t2")
        await stage.answers(len(sessions))
    assert [stage.calls_of(session) for session in sessions] == [[1, 3]] * len(sessions)
    assert len(api.requests) == 1


@pytest.fixture
def send_errors(monkeypatch):
    """The client's next writes to Kafka fail with these."""
    failures, send_batch = [], AIOKafkaProducer.send_batch

    async def failing(*arguments, **options):
        if failures:
            raise failures.pop(0)
        return await send_batch(*arguments, **options)

    monkeypatch.setattr(AIOKafkaProducer, "send_batch", failing)
    return failures


async def test_a_kafka_hiccup_repeats_the_send_and_not_the_call(stage, send_errors):
    send_errors += [errors.KafkaConnectionError(), errors.OutOfOrderSequenceNumber()]
    async with stage.responding():
        await stage.publish("s", 1, "t1")
        await stage.answers(1)
    assert (stage.calls, send_errors) == ([("s", 1)], [])


async def test_an_answer_that_kafka_refuses_gets_one_call(stage, send_errors, caplog):
    send_errors.append(errors.MessageSizeTooLargeError())
    async with stage.responding():
        await stage.publish("s", 1, "t1")
        await eventually(lambda: "Gave up" in caplog.text)
        await stage.publish("s", 2, "t2")
        await stage.answers(1)
    assert stage.calls == [("s", 1), ("s", 2)]


async def test_a_responder_that_may_not_write_ends_and_leaves_the_turn_due(stage, send_errors):
    send_errors.append(errors.TopicAuthorizationFailedError())
    await stage.publish("s", 1, "t1")
    async with stage.responding() as responding:
        with pytest.raises(SetupError, match="denied access"):
            await responding
    async with stage.responding():
        assert [answer["reply_to"] for answer in await stage.answers(1)] == ["t1"]


async def test_erasing_a_session_cancels_its_handler(stage):
    cancelled = asyncio.Event()

    async def endless(context):
        try:
            await asyncio.Future()
        finally:
            cancelled.set()

    async with stage.responding(endless):
        await stage.publish("s", 1, "t1")
        await eventually(lambda: stage.calls)
        await stage.write("s", None)
        await eventually(cancelled.is_set)


async def test_the_next_responder_gets_what_was_left_unanswered_and_nothing_earlier(stage):
    async def stuck_on_one(context):
        return await asyncio.Future() if context["session_id"] == "stuck" else "An answer."

    for session in ("before", "stuck", "after"):
        await stage.publish(session, 1, "t1")
    async with stage.responding(stuck_on_one):
        await stage.answers(2)
    await stage.publish("after", 2, None)
    stage.calls.clear()
    async with stage.responding():
        assert (await stage.answers(3))[-1]["session_id"] == "stuck"
    assert stage.calls == [("stuck", 1)]


async def test_a_responder_that_joins_repeats_no_call_in_flight(stage):
    release = asyncio.Event()

    async def slow(context):
        await release.wait()
        return "An answer."

    await stage.publish("s", 1, "t1")
    async with stage.responding(slow):
        await eventually(lambda: stage.calls)
        async with stage.responding(slow):
            await asyncio.sleep(1.5)  # The first hears of the second within a heartbeat.
            release.set()
            await stage.answers(1)
            await stage.all_is_read()
    assert stage.calls_of("s") == [1]
