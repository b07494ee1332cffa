"""`send`, `tail`, `erase`, `chat` and `dead-letters`, on the real pipeline."""

import json
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from devtools.anthropic_server import AnthropicServer, error, text
from pipeline.cli.sql import run_query
from pipeline.local.worker_group import environment_for
from tests.support.servers import eventually_sync, free_port


@pytest.fixture
def session():
    return f"cli-{uuid.uuid4().hex[:8]}"


@pytest.fixture
def run(turnstream, pipeline):
    where = ("--namespace", pipeline.namespace, "--kafka-brokers", pipeline.kafka_brokers)

    def run(*arguments, **options):
        return turnstream(*arguments, *where, "--data-dir", pipeline.data_dir, **options)

    return run


@pytest.fixture
def archived(pipeline):
    """Waits until ClickHouse holds just these texts for the session."""

    def archived(session, texts):
        query = f"SELECT text FROM turns WHERE session_id = '{session}' ORDER BY position"
        eventually_sync(lambda: run_query(pipeline, query)[1] == [[t] for t in texts], every=0.2)

    return archived


def turn(session, content, role="user", **more):
    return json.dumps({"session_id": session, "role": role, "content": content, **more}) + "\n"


def letters(run, session, count):
    def listed():
        lines = run("dead-letters", "--session", session).stdout.splitlines()
        return len(lines) == count and list(map(json.loads, lines))

    return eventually_sync(listed, every=0.2)


def test_send_takes_a_chat_log(run, archived, session):
    messages = [{"role": "user", "content": "你好"}, {"role": "assistant", "content": "Hello"}]
    Path(f"{session}.jsonl").write_text(2 * (json.dumps({"messages": messages}) + "\r\n"))
    result = run("send", f"{session}.jsonl")
    assert (result.exit_code, result.stderr) == (0, "Sent 4 records to shared.turns.\n")
    archived(session, ["你好", "Hello"])
    archived(f"{session}-2", ["你好", "Hello"])


def test_send_takes_a_recognisers_events(run, archived, session):
    event = '{"start": 0, "end": 2, "text": "呃，我想退货"}'
    assert run("send", "-", "--from", "whisper", "--session", session, stdin=event).exit_code == 0
    archived(session, ["我想退货"])


def test_a_bad_record_is_dead_lettered_and_can_be_mended(run, archived, session):
    bad, huge = turn(session, "two", "robot"), turn(session, "x" * 2**20)
    result = run("send", "-", stdin=turn(session, "one") + bad + huge)
    assert result.exit_code == 1
    assert result.stderr.startswith("line 2: role: expected")
    assert result.stderr.endswith("bound for shared.turns.dlq: 1. Not sent: 1.\n")
    (letter,) = letters(run, session, 1)
    assert (letter["field"], letter["original"]) == ("role", bad.strip())

    unchanged = run("dead-letters", letter["position"], "--resend")
    assert unchanged.exit_code == 1
    assert f"{letter['position']}: not sent: role: expected" in unchanged.stderr
    original = run("dead-letters", "--session", session, "--reason", "EXPECTED", "--originals")
    run("send", "-", stdin=original.stdout.replace("robot", "assistant"))
    archived(session, ["one", "two"])


def test_a_resent_turn_counts_once_and_an_erased_one_is_gone(run, archived, session):
    revision = {"type": "revise", "session_id": session, "turn_id": "t1", "content": "mended"}
    run("send", "-", stdin=json.dumps(revision) + "\n" + turn(session, "draft", turn_id="t1"))
    letters(run, session, 1)
    result = run("dead-letters", "--session", session, "--resend")
    assert (result.exit_code, result.stderr) == (0, "Resent 1 of 1 dead letter.\n")
    archived(session, ["mended"])

    run("erase", "--session", session)
    archived(session, [])
    eventually_sync(lambda: run("dead-letters", "--session", session).stdout == "", every=0.2)


def test_a_whole_tenant_is_erased_only_on_purpose(run, archived, session):
    tenant = f"{session}-shop"
    records = turn(session, "a", tenant_id=tenant) + turn(session, None, tenant_id=tenant)
    run("send", "-", stdin=records)
    archived(session, ["a"])
    eventually_sync(lambda: run("dead-letters", "--tenant", tenant).stdout, every=0.2)
    assert run("dead-letters", "--session", session).stdout == ""
    for flags in (["--tenant", tenant], ["--all"], ["--tenant", "", "--session", session]):
        assert run("erase", *flags).exit_code == 2
    run("erase", "--tenant", tenant, "--all")
    archived(session, [])
    eventually_sync(lambda: run("dead-letters", "--tenant", tenant).stdout == "", every=0.2)


def test_resending_gives_a_turn_an_id_and_holds_an_erasure_back(run, session):
    owner, other = {"user_id": f"{session}-owner"}, {"user_id": f"{session}-other"}
    erasure = json.dumps({"type": "erase", "session_id": session, **other})
    run("send", "-", stdin=turn(session, "a", **owner) + turn(session, "b", **other) + erasure)
    first, second = letters(run, session, 2)
    result = run("dead-letters", "--session", session, "--resend")
    assert f"{second['position']}: not sent: it would also erase" in result.stderr
    refused_again = json.loads(letters(run, session, 3)[-1]["original"])
    assert refused_again["turn_id"] == f"resent-{first['position']}"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["dead-letters", "--resend"], "Say what to resend"),
        (["dead-letters", "12"], "12 is not a position"),
        (["dead-letters", "99-1"], "No dead letter matches 99-1"),
        (["dead-letters", "--session", "it's \\"], "No dead letters."),
        (["erase"], "either --session or --user"),
        (["erase", "--session", "s", "--user", "u"], "either --session or --user"),
        (["erase", "--user", " "], "--user is empty"),
    ],
)
def test_a_request_that_selects_nothing_says_so(run, arguments, words):
    assert words in run(*arguments).stderr


def test_erasing_a_user_takes_each_of_their_sessions(run, archived, session):
    first, second, kept = (f"{session}-{number}" for number in range(3))
    theirs = turn(first, "hi", user_id=session) + turn(second, "hi", user_id=session)
    run("send", "-", stdin=theirs + turn(kept, "hi"))
    for each in (first, second):
        archived(each, ["hi"])
    assert run("erase", "--user", session).stdout == f"Asked to erase user {session}.\n"
    for each, texts in {first: [], second: [], kept: ["hi"]}.items():
        archived(each, texts)


def test_tail_follows_one_session_to_its_erasure(run, pipeline, session):
    run("send", "-", stdin=turn(f"{session}-other", "not this") + turn(session, "你好"))
    command = [sys.executable, "-m", "pipeline", "tail", "--from-beginning", "--session", session]
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(command, env=environment_for(pipeline), **pipes) as tail:
        try:
            context = json.loads(tail.stdout.readline())
            run("erase", "--session", session)
            erased = tail.stderr.readline().decode()
        finally:
            tail.send_signal(signal.SIGINT)
        assert (tail.wait(), tail.stderr.read()) == (130, b"")
    assert (context["session_id"], "你好" in str(context["request"])) == (session, True)
    assert erased == f"Session {session} was erased.\n"


def test_chat_with_no_key_shows_what_would_be_sent(run, session):
    flags = ("--session", session, "--system", "Be brief.", "--budget", 500)
    result = run("chat", *flags, stdin="\n你好 \x1b[2J\n")
    shown = [line.split(maxsplit=1) for line in result.stdout.splitlines()]
    assert shown == [["system", "Be brief."], ["user", "你好 \ufffd[2J"]]
    assert "no ANTHROPIC_API_KEY" in result.stderr
    assert "of 500 tokens" in result.stderr


def test_chat_with_a_key_keeps_the_answers_and_outlives_an_error(run, archived, session):
    with AnthropicServer([text("Hello!"), error(400, "Not today."), text("Bye!")]) as claude:
        result = run("chat", "--session", session, stdin="hi\nand?\nbye\n", env=claude.env)
    assert (result.exit_code, result.stdout.count("claude> ")) == (0, 2)
    assert "Not today." in result.stderr
    assert "Hello!" in str(claude.requests[-1]["messages"])
    archived(session, ["hi", "Hello!", "and?", "bye", "Bye!"])


@pytest.mark.parametrize("arguments", [["send", "-"], ["tail"], ["chat"], ["erase", "--user", "u"]])
def test_no_pipeline_gets_one_sentence(turnstream, arguments):
    result = turnstream(*arguments, "--kafka-port", free_port(), stdin="")
    (sentence,) = result.stderr.splitlines()
    assert (result.exit_code, "start `turnstream dev`" in sentence) == (2, True)
