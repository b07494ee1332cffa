"""`turnstream agreement`, with the real SDK against the loopback server."""

import asyncio
import json
import uuid

import pytest
from click.testing import CliRunner

from devtools.anthropic_server import AnthropicServer, error, text
from pipeline.cli import main
from pipeline.cli.sql import run_query
from pipeline.local.worker_group import environment_for
from tests.support.clickhouse_server import ChdbOverHttp
from tests.support.rig import Observer, Rig, rounds, turn
from tests.support.servers import eventually

SECRET = "the side gate is unlocked"


def answer_from_what_is_given(request):
    document = json.loads(request["messages"][0]["content"])
    if "candidate" not in document:
        knows = SECRET in json.dumps(document)
        return text("The side gate." if knows else "Which gate?", input_tokens=100, output_tokens=5)
    verdict = "same" if document["candidate"] == document["reference"] else "incomplete"
    judgement = json.dumps({"reason": "I compared them.", "verdict": verdict})
    return text(judgement, input_tokens=50, output_tokens=10)


@pytest.fixture
def claude(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with AnthropicServer(default=answer_from_what_is_given) as server:
        yield server
    assert server.rejections == []


async def agreement(settings, variables, *flags, stdin=None):
    env = {k: v for k, v in environment_for(settings).items() if k.startswith("TURNSTREAM_")}
    return await asyncio.to_thread(
        CliRunner().invoke,
        main,
        ["agreement", *flags],
        input=stdin,
        env=env | variables,
        catch_exceptions=False,
    )


async def shows(settings, query, expected):
    async def matches():
        return (await asyncio.to_thread(run_query, settings, query))[1] == expected

    await eventually(matches, 60, every=0.2)


async def converse(app, session, questions):
    """The `budget` strategy keeps only the newest turns, so the first is forgotten."""
    await app.send(
        {"session_id": session, "type": "configure", "strategy": "budget", "budget": 100},
        {"session_id": session, "role": "system", "content": "You dispatch parcels."},
        turn(session, "first", f"Note that {SECRET}.", user_id=f"user-{session}"),
        *rounds(session, 6),
    )
    for number in range(questions):
        await app.send(turn(session, f"q{number}", "As I said earlier, which way in?"))
        await app.context(session, f"q{number}")
        await app.send(turn(session, f"r{number}", "The logged answer.", "assistant"))
    due = f"SELECT count() FROM requests WHERE session_id = '{session}' AND refers_back"
    await shows(app.settings, due, [[questions]])
    return "--session", session, "--refers-back"


@pytest.fixture
async def app(pipeline):
    async with Observer(pipeline).connected() as observer:
        yield observer


@pytest.fixture
def session():
    return f"agreement-{uuid.uuid4().hex[:8]}"


async def test_it_asks_then_judges_stores_and_is_erased(app, claude, session):
    flags = await converse(app, session, 2)
    for refusal in ("n\n", ""):
        declined = await agreement(app.settings, claude.env, *flags, stdin=refusal)
        assert "Judging 2 turns takes 6 calls to claude-haiku-5-5" in declined.stderr
        assert (declined.exit_code, claude.requests) == (1, [])

    result = await agreement(app.settings, claude.env, *flags, stdin="y\n")
    assert (result.exit_code, len(claude.requests)) == (0, 6)
    assert f"incomplete   {session} q0  I compared them.\n" in result.stdout
    assert "0 same (0%), 2 incomplete (100%), 0 contradicts (0%)" in result.stderr
    assert "500 input and 40 output tokens" in result.stderr
    for request in claude.requests:
        assert request["system"].startswith("You dispatch") == ("output_config" not in request)
        assert json.loads(request["messages"][0]["content"])["turns"][-1]["role"] == "user"
    stored = (
        "SELECT turn_id, strategy, verdict, history_answer, context_answer, input_tokens "
        f"FROM agreement WHERE session_id = '{session}' ORDER BY turn_id"
    )
    judged = ["budget", "incomplete", "The side gate.", "Which gate?", 250]
    await shows(app.settings, stored, [["q0", *judged], ["q1", *judged]])

    again = await agreement(app.settings, claude.env, *flags, "--yes")
    assert (again.exit_code, len(claude.requests)) == (0, 6)
    assert "is left to judge" in again.stdout

    await app.send({"type": "erase", "user_id": f"user-{session}"})
    await shows(app.settings, stored, [])


async def test_a_failed_turn_is_named_and_can_be_judged_later(app, claude, session):
    flags = *await converse(app, session, 1), "--yes"
    claude.play(text("One."), text("Two."), text('{"reason": "", "verdict": "maybe"}'))
    result = await agreement(app.settings, claude.env, *flags)
    assert result.exit_code == 1
    assert f"{session} q0: not judged: the verdict did not fit its schema" in result.stderr
    assert "Judged 1 of 1 turn" in (await agreement(app.settings, claude.env, *flags)).stderr


async def test_it_stops_calling_an_api_that_keeps_refusing(app, claude, session):
    flags = await converse(app, session, 10)
    claude.default = lambda request: error(404)
    result = await agreement(app.settings, claude.env, *flags, "--yes")
    assert result.exit_code == 1
    assert "not judged: HTTP 404" in result.stderr
    assert "No turn was judged" in result.stderr
    assert len(claude.requests) <= 6


async def test_it_spends_nothing_that_it_could_not_store(settings, claude):
    no_key = await agreement(settings, {}, "--yes")
    assert (no_key.exit_code, "set ANTHROPIC_API_KEY" in no_key.stderr) == (2, True)
    no_pipeline = await agreement(settings, claude.env, "--yes")
    assert (no_pipeline.exit_code, claude.requests) == (2, [])
    assert "start `turnstream dev`" in no_pipeline.stderr


async def test_it_works_on_clickhouse_over_http(settings, claude, tmp_path):
    rig = Rig(settings)
    with ChdbOverHttp(tmp_path / "server") as server:
        rig.configure(clickhouse_url=server.url, recall_deadline_ms=0)
        async with rig.connected():
            try:
                await rig.start("sessions", "archive")
                flags = await converse(rig, "s", 1)
                assert (await agreement(rig.settings, claude.env, *flags, "-y")).exit_code == 0
                await shows(rig.settings, "SELECT verdict FROM agreement", [["incomplete"]])
            finally:
                await rig.stop()
