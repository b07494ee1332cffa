import asyncio

import pytest
from anthropic.types import Message

from devtools.provider_rules import check_anthropic, check_openai
from pipeline.application.records import answer_records
from pipeline.client import Client, InvalidRecord, SetupError, SpeechAdapter
from pipeline.kafka.topics import ensure_topics
from tests.support.servers import eventually, free_port


def turn(session, content, role="user", **more):
    return {"session_id": session, "role": role, "content": content, **more}


def texts(context):
    return [b["text"] for message in context["request"]["messages"] for b in message["content"]]


async def test_the_awaited_context_holds_the_turn_and_all_before_it(client, session):
    await client.send(turn(session, "你好"))
    await client.send(turn(session, "Hello", "assistant"))
    context = await client.send_and_wait(turn(session, "Where is it?", turn_id="t3"))
    assert (texts(context), context["reply_to"]) == (["你好", "Hello", "Where is it?"], "t3")
    check_anthropic(context["request"])


async def test_tasks_share_a_client_and_each_gets_its_own_context(client, session):
    turns = [turn(f"{session}-{n % 10}", f"question {n}") for n in range(50)]
    for sent, context in zip(
        turns, await asyncio.gather(*map(client.send_and_wait, turns)), strict=True
    ):
        assert context["session_id"] == sent["session_id"]
        assert sent["content"] in texts(context)


async def test_sending_a_turn_again_changes_nothing_and_still_gets_a_context(client, session):
    first = await client.send_and_wait(turn(session, "once", turn_id="t1"))
    second = await client.send_and_wait(turn(session, "once", turn_id="t1"))
    assert first["request"] == second["request"]


async def test_a_session_takes_its_own_settings_and_system_prompt(client, session):
    await client.send({"type": "configure", "session_id": session, "format": "openai"})
    await client.send_and_wait(turn(session, "Be brief.", "system"))
    context = await client.send_and_wait(turn(session, "hi"))
    check_openai(context["request"])
    assert context["request"]["messages"][0] == {"role": "system", "content": "Be brief."}


async def test_a_recognisers_events_fall_due_after_the_pause(client, session, contexts):
    for record in SpeechAdapter("whisper", session).turns(
        {"start": 0, "end": 2, "text": "呃，我想退货"}
    ):
        await client.send(record)
    await eventually(lambda: contexts.get(session, {}).get("reply_to"))
    assert texts(contexts[session]) == ["我想退货"]


async def test_the_pipelines_refusal_reaches_the_caller(client, session):
    await client.send_and_wait(turn(session, "mine", user_id=f"{session}-owner"))
    with pytest.raises(InvalidRecord, match="belongs to another user"):
        await client.send_and_wait(turn(session, "theirs", user_id=f"{session}-other"))


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"role": "user", "content": "hi"}, "session_id: is required"),
        (turn("s", "hi", "robot"), "role: expected"),
        (turn("s", object()), "type object"),
        (turn("s", "x" * 2**20), "larger than"),
        ({"type": "end", "session_id": "s"}, "only a turn"),
    ],
    ids=["no session", "role", "not JSON", "size", "not a turn"],
)
async def test_a_malformed_record_is_refused_before_it_is_sent(client, record, cause):
    with pytest.raises(InvalidRecord, match=cause):
        await client.send_and_wait(record)


async def test_waiting_ends_when_no_worker_runs(settings):
    await ensure_topics(settings)
    async with Client(settings) as client:
        with pytest.raises(TimeoutError):
            await client.send_and_wait(turn("s", "hi"), timeout_s=0.5)


async def test_no_broker_gets_one_sentence():
    port = free_port()
    with pytest.raises(SetupError, match=f"Cannot reach Kafka at 127.0.0.1:{port}: start"):
        async with Client(kafka_port=port):
            pass


async def test_misuse_is_named():
    with pytest.raises(SetupError, match="no setting called brokers"):
        Client(brokers="kafka:9092")
    with pytest.raises(RuntimeError, match="async with"):
        await Client().send(turn("s", "hi"))


def test_an_answer_keeps_its_usage_and_its_id_depends_on_the_question_alone():
    response = Message.model_construct(
        role="assistant", content=[], usage={"input_tokens": 7, "output_tokens": 2}
    )
    (first,), (retry,) = answer_records(response, "s", "t1"), answer_records("Other", "s", "t1")
    assert first["usage"]["input_tokens"] == 7
    assert first["turn_id"] == retry["turn_id"] != answer_records("Other", "s", "t2")[0]["turn_id"]
    assert first["reply_to"] == "t1"
