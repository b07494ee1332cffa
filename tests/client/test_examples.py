"""The examples as programs, on the real pipeline, with the real SDKs against loopback servers."""

import asyncio
import json
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from devtools.anthropic_server import AnthropicServer, hang, text, tool_use
from devtools.provider_rules import check_openai
from pipeline.application.records import answer_records
from pipeline.cli.sql import run_query
from pipeline.local.worker_group import environment_for
from tests.support.servers import eventually

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.usefixtures("no_backlog")


@contextmanager
def running(name, pipeline, env, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    with subprocess.Popen(command, env=environment_for(pipeline) | env) as process:
        try:
            yield process
        finally:
            process.send_signal(signal.SIGINT)
            try:
                process.wait(20)
            finally:
                process.kill()


async def ask(client, contexts, session, question):
    """The session's messages, once the question has its final answer."""
    sent = await client.send_and_wait({"session_id": session, "role": "user", "content": question})

    def answered():
        context = contexts.get(session, sent)
        messages = context["request"]["messages"]
        is_later = context["version"] > sent["version"]
        return is_later and messages[-1]["role"] == "assistant" and messages

    return await eventually(answered, within=90)


def words(message):
    return message["content"][-1]["text"]


def echo(request):
    return text(f"You said: {words(request['messages'][-1])}", output_tokens=77)


@pytest.mark.parametrize("name", ["claude_responder.py", "plain_kafka_responder.py"])
async def test_claude_answers_each_turn_once(name, pipeline, client, contexts, session):
    with AnthropicServer(default=echo) as claude, running(name, pipeline, claude.env):
        await ask(client, contexts, session, session)
        messages = await ask(client, contexts, session, "再见")
    assert list(map(words, messages)) == [session, f"You said: {session}", "再见", "You said: 再见"]
    assert sum(session in str(request) for request in claude.requests) == 2
    assert not claude.rejections
    query = f"SELECT sum(output_tokens) FROM turns WHERE session_id = '{session}'"
    await eventually(lambda: run_query(pipeline, query)[1] == [[154]], every=0.2)


async def test_a_tool_call_goes_through_the_pipeline(pipeline, client, contexts, session):
    def use_the_tool(request):
        last = request["messages"][-1]["content"][0]
        if last["type"] == "tool_result":
            return f"I found: {last['content']}"
        return tool_use("order_status", {"order": "QX-70418"})

    with (
        AnthropicServer(default=use_the_tool) as claude,
        running("tool_responder.py", pipeline, claude.env),
    ):
        messages = await ask(client, contexts, session, "Where is QX-70418?")
    kinds = [message["content"][0]["type"] for message in messages]
    assert kinds == ["text", "tool_use", "tool_result", "text"]
    assert "Friday morning" in words(messages[-1])
    assert not claude.rejections


async def test_a_chat_completions_api_answers(pipeline, client, contexts, session):
    async def complete(request):
        body = await request.json()
        check_openai({"messages": body["messages"]})
        message = {"role": "assistant", "content": f"{body['model']} here."}
        choice = {"index": 0, "finish_reason": "stop", "message": message}
        usage = {"prompt_tokens": 9, "completion_tokens": 3, "total_tokens": 12}
        return web.json_response({"object": "chat.completion", "choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    await client.send({"type": "configure", "session_id": session, "format": "openai"})
    async with TestServer(app) as server:
        env = {"OPENAI_API_KEY": "loopback", "OPENAI_BASE_URL": str(server.make_url("/v1"))}
        with running("openai_responder.py", pipeline, env, "any-model"):
            messages = await ask(client, contexts, session, "Who is there?")
    assert [message["content"] for message in messages] == ["Who is there?", "any-model here."]


async def test_a_killed_responder_loses_no_reply_and_its_retry_doubles_none(
    pipeline, client, contexts, session
):
    with AnthropicServer(default=lambda request: hang()) as claude:
        with running("claude_responder.py", pipeline, claude.env) as doomed:
            asking = asyncio.create_task(ask(client, contexts, session, session))
            await eventually(lambda: session in json.dumps(claude.requests), within=60)
            question = contexts[session]["reply_to"]
            await asyncio.sleep(1.5)  # Long enough for it to commit whatever it would.
            doomed.kill()
        claude.default = echo
        with running("claude_responder.py", pipeline, claude.env):
            await asking
    (retry,) = answer_records("The same question, answered again.", session, question)
    messages = (await client.send_and_wait(retry))["request"]["messages"]
    assert [len(message["content"]) for message in messages] == [1, 1]
    assert words(messages[1]) == f"You said: {session}"
