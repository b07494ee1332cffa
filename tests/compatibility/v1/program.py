"""Uses every name that the first release's user docs show, and fails if one no longer works.

Run it in an empty folder, with TURNSTREAM_NAMESPACE, _KAFKA_BROKERS, _REDIS_URL, _DATA_DIR and
_HTTP_PORT naming a running pipeline. It stands for programs that cannot be edited: when it fails,
mend the product.
"""

import asyncio
import base64
import contextlib
import json
import logging
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.error
import urllib.request
import uuid
from pathlib import Path

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient

from pipeline.client import Client, Context, InvalidRecord, SetupError, SpeechAdapter

NAMESPACE, BROKERS = os.environ["TURNSTREAM_NAMESPACE"], os.environ["TURNSTREAM_KAFKA_BROKERS"]
PORT = int(os.environ["TURNSTREAM_HTTP_PORT"])
RUN = f"v1-{uuid.uuid4().hex[:8]}"
TURNSTREAM = [sys.executable, "-m", "pipeline"]

SETTINGS = {
    "budget": 1234,
    "strategy": "window",
    "format": "openai",
    "system": "Be brief.",
    "tokenizer": "",
    "max_rounds": 20,
    "keep_rounds": 4,
    "pin_patterns": [r"\b(?P<meter_id>m[a-z]{2}-[a-z]{4})\b"],
    "recall_deadline_ms": 0,
    "recall_turns": 10000,
    "attention_model": "",
    "attention_keep": 6,
    "tool_timeout_s": 120,
    "clean_speech": True,
    "filler_words": ["innit", "哈"],
    "protected_words": ["um"],
    "pause_ms": 800,
    "interim_timeout_ms": 3000,
    "embedding_model": "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "summary_model": "claude-haiku-5-5",
    "summary_concurrency": 8,
    "summary_deadline_s": 30,
    "job_timeout_s": 90,
    "idle_s": 1800,
    "redis_ttl_s": 1800,
    "restore_deadline_ms": 1000,
    "memory_days": 30,
    "retention_days": 0,
    "l1_mb": 512,
    "data_dir": os.environ["TURNSTREAM_DATA_DIR"],
    "namespace": NAMESPACE,
    "kafka_brokers": BROKERS,
    "kafka_port": int(BROKERS.rpartition(":")[2]),
    "kafka_tls": False,
    "kafka_sasl": "none",
    "kafka_username": "someone",
    "kafka_password": "unused",
    "ca_file": "authority.pem",
    "partitions": 4,
    "redis_url": os.environ["TURNSTREAM_REDIS_URL"],
    "redis_port": int(os.environ["TURNSTREAM_REDIS_URL"].rpartition(":")[2]),
    "clickhouse_url": "",
    "background_nice": 19,
    "http_host": "127.0.0.1",
    "http_port": PORT,
    "http_token": "unused",
    "log_level": "info",
}
CHOICES = {
    "strategy": "hybrid summary budget window",
    "format": "anthropic openai",
    "kafka_sasl": "none plain scram-sha-256 scram-sha-512",
    "log_level": "debug info warning error",
}
CONTEXT_FIELDS = """schema session_id user_id version last_turn_id reply_to request tokens budget
    topic summary pinned recalled degraded"""
DEAD_LETTER_FIELDS = """schema reason field topic partition offset timestamp session_id user_id key
    original"""
VIEWS = {
    "conversation_state": """session_id user_id turns total_tokens summary_used topic_changes
        started_at last_turn_at""",
    "turns": """session_id user_id turn_id role name reply_to position text raw_text ts produced_at
        tokens topic spoken interrupted revised listening_noise segment_ids dropped removed pinned
        input_tokens output_tokens cache_read_tokens cache_write_tokens metadata""",
    "requests": """session_id turn_id role text metadata version user_id published_at strategy
        budget tokens history_tokens history_turns recalled degraded latency_ms compacted
        refers_back""",
    "contexts": """session_id user_id version reply_to last_turn_id tokens budget topic recalled
        degraded published_at strategy format history_tokens history_turns memory_tokens
        summary_tokens pin_tokens recent_tokens recall_tokens turn_ids latency_ms""",
    "summaries": """session_id user_id version created_at through text author seconds input_tokens
        output_tokens""",
    "pins": "session_id user_id version shown_at pinned",
    "dead_letters": """topic partition offset produced_at session_id user_id reason field key
        original""",
    "agreement": """session_id user_id version turn_id strategy budget tokens history_tokens model
        judged_at verdict reason history_answer context_answer input_tokens output_tokens""",
}
METRICS = """
    turnstream_ready{role="sessions"} turnstream_ready{role="enrich"}
    turnstream_ready{role="archive"} turnstream_lag_records{role= turnstream_records_total{role=
    turnstream_contexts_total turnstream_turn_to_context_seconds_bucket
    turnstream_degraded_contexts_total{reason= turnstream_dead_letters_total
    turnstream_dropped_speech_total turnstream_session_loads_total{tier="memory"}
    turnstream_session_loads_total{tier="redis"} turnstream_session_loads_total{tier="clickhouse"}
    turnstream_session_loads_total{tier="new"} turnstream_l1_bytes turnstream_l1_sessions
    turnstream_redis_losses_total turnstream_jobs_total{kind="summary",outcome="done"}
    turnstream_job_seconds_count{kind="summary"}"""
RECOGNISED = {
    "whisper": {"start": 0.0, "end": 2.1, "text": "呃，我想退货"},
    "deepgram": {
        "type": "Results",
        "start": 0,
        "duration": 2,
        "is_final": True,
        "speech_final": True,
        "channel": {"alternatives": [{"transcript": "呃，我想退货"}]},
    },
    "assemblyai": {
        "type": "Turn",
        "turn_order": 0,
        "transcript": "呃，我想退货",
        "end_of_turn": True,
    },
    "funasr": {"mode": "offline", "text": "呃，我想退货"},
}
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA"
    "60e6kgAAAABJRU5ErkJggg=="
)

direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def turnstream(*words, stdin="", env=None, status=0):
    command, variables = [*TURNSTREAM, *map(str, words)], os.environ | (env or {})
    done = subprocess.run(command, input=stdin, env=variables, capture_output=True, text=True)
    assert done.returncode == status, (words, done.returncode, done.stderr)
    return done.stdout


def fetch(path, body=None):
    with direct.open(f"http://127.0.0.1:{PORT}{path}", body and body.encode()) as response:
        return response.read().decode()


def sql(query):
    return parsed(fetch("/v1/sql?format=JSONEachRow", query))


def texts(session):
    rows = sql(f"SELECT text FROM turns WHERE session_id = '{session}' ORDER BY position")
    return [row["text"] for row in rows]


def lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def parsed(printed):
    return [json.loads(line) for line in printed.splitlines()]


def text_of(context: Context):
    return json.dumps(context["request"], ensure_ascii=False)


def turn(session, content, role="user", **fields):
    return {"session_id": session, "role": role, "content": content, **fields}


def soon(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen within a minute"
        time.sleep(0.2)
    return result


@contextlib.contextmanager
def raises(kind):
    caught = []
    try:
        yield caught
    except kind as error:
        caught.append(error)
    assert caught, f"no {kind.__name__}"


async def record_of(topic, key):
    """The last one with this key, read as any Kafka client would."""
    admin = AIOKafkaAdminClient(bootstrap_servers=BROKERS)
    await admin.start()
    listed = {each["topic"]: each["partitions"] for each in await admin.describe_topics()}
    await admin.close()
    for name in ("turns", "context", "turns.dlq", "inbox", "jobs", "log"):
        assert f"{NAMESPACE}.{name}" in listed
    topic, found = f"{NAMESPACE}.{topic}", []
    places = [TopicPartition(topic, each["partition"]) for each in listed[topic]]
    async with AIOKafkaConsumer(bootstrap_servers=BROKERS) as consumer:
        consumer.assign(places)
        await consumer.seek_to_beginning()
        for place, end in (await consumer.end_offsets(places)).items():
            while await consumer.position(place) < end:
                found.append(await consumer.getone(place))
    return [record for record in found if record.key == key.encode()][-1]


async def connect_and_send(**settings):
    async with Client(**settings) as client:
        return await client.send_and_wait(turn(f"{RUN}-settings", "hi"))


def use_the_settings():
    def spelt(value):
        return value if isinstance(value, str) else json.dumps(value)

    Path("authority.pem").touch()
    flags = []
    for name, value in SETTINGS.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            flags += [f"--{flag}={each}" for each in (value if type(value) is list else [value])]
    variables = {f"TURNSTREAM_{name.upper()}": spelt(value) for name, value in SETTINGS.items()}
    toml = "".join(f"{name} = {json.dumps(value)}\n" for name, value in SETTINGS.items())
    Path("all.toml").write_text(toml)
    speech = lines(turn("s1", "um, it is late innit", voice={"end_of_turn": True}))
    for words, env in [(flags, {}), ([], variables), (["--config", "all.toml"], {})]:
        (context,) = parsed(turnstream("replay", "-", *words, stdin=speech, env=env))
        system, said = context["request"]["messages"]
        assert (context["budget"], system) == (1234, {"role": "system", "content": "Be brief."})
        assert "um" in str(said)
        assert "innit" not in str(said)
    assert turnstream("clean", "late innit", env={"TURNSTREAM_CONFIG": "all.toml"}) == "late\n"

    assert asyncio.run(connect_and_send(**SETTINGS))["reply_to"]
    for name, choices in CHOICES.items():
        for choice in choices.split():
            Client(**SETTINGS | {name: choice})

    # An unknown variable is ignored, so only a refusal shows that one is still read.
    for name in [name for name, value in SETTINGS.items() if type(value) is not str] + [*CHOICES]:
        before = os.environ.copy()
        os.environ[f"TURNSTREAM_{name.upper()}"] = "nonsense"
        with raises(SetupError):
            asyncio.run(connect_and_send())
        os.environ.clear()
        os.environ.update(before)
    Path("turnstream.toml").write_text("no_such_setting = 1\n")
    turnstream("clean", "hi", status=2)
    Path("turnstream.toml").unlink()


async def use_the_records(client):
    session, user = f"{RUN}-records", f"{RUN}-user"
    image = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    document = {"type": "text", "media_type": "text/plain", "data": "block-6"}
    found = {"source": "faq", "title": "FAQ", "content": [{"type": "text", "text": "block-7"}]}
    blocks = [
        {"type": "text", "text": "block-1"},
        {"type": "input_text", "text": "block-2"},
        {"type": "output_text", "text": "block-3"},
        {"type": "refusal", "refusal": "block-4"},
        "block-5",
        {"type": "document", "source": document},
        {"type": "search_result", **found},
        {"type": "compaction", "content": "block-8"},
        {"type": "image", "source": image},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{PIXEL}"}},
        {"type": "input_image", "image_url": f"data:image/png;base64,{PIXEL}"},
    ]
    use = {"type": "tool_use", "id": "c1", "name": "find", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "c1", "content": "result-1", "is_error": True}
    function = {"name": "track", "arguments": "{}"}
    calls = [{"id": "c2", "type": "function", "function": function}]
    usage = {"input_tokens": 5, "output_tokens": 7, "cache_read_input_tokens": 11}
    first = {"turn_id": "t1", "user_id": user, "name": "Ann", "ts": "2026年3月4日 9:30"}
    overrides = {"system": "Old.", "budget": 20000, "strategy": "budget", "format": "anthropic"}
    for record in [
        {"session_id": session, "type": "configure", **overrides},
        turn(session, "Older.", "system"),
        turn(session, "Answer briefly.", "developer"),
        turn(session, "My order is QX-70418.", type="turn", metadata={"channel": "web"}, **first),
        turn(session, "By post, or not.", "assistant", turn_id="a1", reply_to="t1", usage=usage),
        turn(session, "By post,", type="revise", turn_id="a1", interrupted=True),
        turn(session, blocks, "human", type="message", ts=1772616600),
        turn(session, [use], "ai"),
        turn(session, [result]),
        turn(session, None, "assistant", tool_calls=calls),
        turn(session, "result-2", "tool", tool_call_id="c2"),
        turn(session, None, "assistant", function_call=function),
        turn(session, "result-3", "function", name="track"),
        turn(session, None, "assistant", refusal="stand-in-1"),
        turn(session, None, "assistant", audio={"transcript": "stand-in-2"}, interrupted=True),
    ]:
        await client.send(record)
    context = await client.send_and_wait(turn(session, "Well?", turn_id="last"), timeout_s=60)

    assert set(CONTEXT_FIELDS.split()) <= context.keys()
    assert (context["schema"], context["user_id"], context["budget"]) == (1, user, 20000)
    assert context["reply_to"] == context["last_turn_id"] == "last"
    assert context["request"]["system"][-1]["text"] == "Answer briefly."
    shown = text_of(context)
    expected = [*(f"block-{n}" for n in range(1, 9)), *(f"result-{n}" for n in range(1, 4))]
    expected += ["stand-in-1", "stand-in-2", "By post, [interrupted]", '"is_error": true']
    assert [each for each in expected if each not in shown] == []
    assert shown.count(PIXEL) == 3
    published = await record_of("context", session)
    assert "last" in json.loads(dict(published.headers)["turnstream-turns"])
    assert json.loads((await record_of("turns", session)).value)["turn_id"] == "last"
    columns = "name, toString(toDate(ts)) AS day, metadata, reply_to, cache_read_tokens"
    query = f"SELECT {columns} FROM turns WHERE session_id = '{session}' ORDER BY position LIMIT 2"
    asked, answered = soon(lambda: len(rows := sql(query)) == 2 and rows)
    assert (asked["name"], asked["day"]) == ("Ann", "2026-03-04")
    assert asked["metadata"] == {"channel": "web"}
    assert (answered["reply_to"], answered["cache_read_tokens"]) == ("t1", 11)

    with raises(InvalidRecord) as caught:
        await client.send(turn(session, "hi", "customer"))
    assert (caught[0].field, "expected" in caught[0].reason) == ("role", True)
    with raises(InvalidRecord) as caught:
        await client.send_and_wait(turn(session, "Not mine.", user_id="another"))
    letter = json.loads((await record_of("turns.dlq", session)).value)
    assert set(DEAD_LETTER_FIELDS.split()) <= letter.keys()
    assert caught[0].field == letter["field"] == "user_id"
    assert b"Not mine." in base64.b64decode(letter["original"])
    with raises(TimeoutError):
        await client.send_and_wait(turn(f"{RUN}-hurried", "hi"), timeout_s=0)

    await client.send({"session_id": session, "type": "end"})
    await client.send_and_wait(turn(session, "Closed by now.", "assistant"))
    later = await client.send_and_wait(turn(f"{RUN}-later", "Any news?", user_id=user))
    assert "QX-70418" in text_of(later)
    soon(lambda: texts(f"{RUN}-later"))
    await client.send({"type": "erase", "session_id": session})
    soon(lambda: not texts(session))
    assert (await record_of("context", session)).value is None
    await client.send({"type": "erase", "user_id": user})
    soon(lambda: not texts(f"{RUN}-later"))


async def use_speech(client):
    for vendor, event in RECOGNISED.items():
        session = f"{RUN}-{vendor}"
        (record,) = SpeechAdapter(vendor, session, user_id=session, offset_ms=500).turns(event)
        context = await client.send_and_wait(record)
        assert context["user_id"] == session
    soon(lambda: all(texts(f"{RUN}-{vendor}") == ["我想退货"] for vendor in RECOGNISED))
    with raises(InvalidRecord):
        SpeechAdapter(vendor="deepgram", session_id="call-1").turns({"type": "Nonsense"})

    session = f"{RUN}-voice"
    voice = {"utterance_id": 1, "start_ms": 100, "end_ms": 900, "confidence": 0.9}
    await client.send(turn(session, "um cancel", turn_id="t1", voice=voice | {"final": False}))
    await client.send(turn(session, "um cancel my my booking", voice=voice | {"end_of_turn": True}))
    await client.send(turn(session, "Thanks for watching", voice={"no_speech_prob": 0.9}))
    soon(lambda: texts(session)[:1] == ["cancel my booking"])
    assert "watching" not in fetch(f"/v1/sessions/{session}/context")


async def use_a_responder(client):
    session, logged = f"{RUN}-responder", []
    listener = logging.Handler()
    listener.emit = logged.append
    logging.getLogger("pipeline.client").addHandler(listener)
    answers = [["One.", {"content": "Two."}], {"role": "assistant", "content": "Three."}, "Four."]

    async def answer(context: Context):
        if context["session_id"] != session:
            return None
        if not logged:
            raise ConnectionError("the model is away")
        return answers.pop(0)

    responding = asyncio.create_task(client.respond(answer, group=RUN, concurrency=4))
    said = []
    for replies in (["One.", "Two."], ["Three."], ["Four."]):
        await client.send(turn(session, "Go on."))
        said += ["Go on.", *replies]
        await asyncio.to_thread(soon, lambda said=said: texts(session) == said)
    responding.cancel()
    with raises(asyncio.CancelledError):
        await responding


async def use_sql_and_http(client):
    session = f"{RUN}-long"
    await client.send({"session_id": session, "type": "configure", "budget": 400})
    await client.send(turn(session, "My order is QX-70418.", turn_id="t1"))
    for number in range(30):
        await client.send(turn(session, f"Parcel {number} is at the depot.", "assistant"))
        await client.send(turn(session, f"And where has parcel {number + 1} got to by now?"))
    soon(lambda: sql(f"SELECT 1 FROM summaries WHERE session_id = '{session}'"))
    context = await client.send_and_wait(turn(session, "As I said earlier, which order?"))
    assert {"value": "QX-70418", "turn_id": "t1"}.items() <= context["pinned"][0].items()
    assert context["pinned"][0]["label"]

    parts = f"context_parts(session_id = '{session}', version = {context['version']})"
    rows = soon(lambda: sql(f"SELECT part, text, turn_id, role, name, tokens FROM {parts}"))
    assert {"summary", "pinned", "recent"} <= {row["part"] for row in rows}
    for view, columns in VIEWS.items():
        rows = sql(
            f"SELECT {', '.join(columns.split())} FROM {view} WHERE session_id = '{session}'"
        )
        assert rows or view in ("dead_letters", "agreement"), view
    assert fetch("/v1/sql", "SELECT 1") == fetch("/v1/sql?format=TabSeparated", "SELECT 1") == "1\n"
    assert fetch("/v1/sql?format=TabSeparatedWithNames", "SELECT 1 AS n") == "n\n1\n"
    assert json.loads(fetch("/v1/sql?format=JSONCompact", "SELECT 1"))["data"] == [[1]]

    fetch("/healthz")
    assert all(role in fetch("/readyz") for role in ("sessions", "enrich", "archive"))
    assert "<html" in fetch("/").lower()
    assert json.loads(fetch(f"/v1/sessions/{session}/context"))["reply_to"] == context["reply_to"]
    preview = json.loads(fetch(f"/v1/sessions/{session}/preview", '{"content": "Which was it?"}'))
    assert (preview["preview"], "Which was it?" in text_of(preview)) == (True, True)
    with raises(urllib.error.HTTPError) as caught:
        fetch(f"/v1/sessions/{RUN}-unknown/context")
    assert (caught[0].code, "error" in json.load(caught[0])) == (404, True)
    page = fetch("/metrics")
    assert [name for name in METRICS.split() if f"\n{name}" not in page] == []


def use_the_commands_that_need_no_pipeline():
    # These start servers or roles of their own, so only their flags are tried.
    turnstream("demo", "--budget", 1500, "--data-dir", "demo-data", "--help")
    turnstream("dev", "--data-dir", "data", "--kafka-brokers", BROKERS, "--help")
    usage = turnstream("worker", "--background-nice", 0, "--no-clean-speech", "--help")
    assert all(role in usage for role in ("sessions", "enrich", "archive"))

    assert turnstream("clean", stdin="呃，我想退货\n\n") == "我想退货\n\n"
    replay = ["replay", "--recall-deadline-ms", 0]
    heard = lines(RECOGNISED["whisper"])
    context = parsed(turnstream(*replay, "-", "--from", "whisper", "--session", "c1", stdin=heard))
    assert (context[-1]["session_id"], "我想退货" in text_of(context[-1])) == ("c1", True)
    chat = {"system": "Be brief.", "user_id": "u1", "metadata": {"channel": "web"}}
    chat["messages"] = [{"role": "user", "content": "hi"}]
    Path("monday.jsonl").write_text(lines(chat, turn("monday", "And?", type="preview")))
    *_, context, preview = parsed(turnstream(*replay, "monday.jsonl"))
    assert (context["session_id"], context["user_id"], preview["preview"]) == ("monday", "u1", True)


def use_the_commands_on_a_pipeline():
    session, call, user = f"{RUN}-commands", f"{RUN}-call", f"{RUN}-chatter"
    turnstream("send", "-", "--session", session, stdin='[{"role": "user", "content": "你好"}]')
    turnstream(
        "send", "-", "--from", "funasr", "--session", call, stdin=lines(RECOGNISED["funasr"])
    )
    revision = {"type": "revise", "session_id": session, "turn_id": "t1", "content": "mended"}
    records = revision, turn(session, "draft", turn_id="t1"), turn(session, "beep", "robot")
    turnstream("send", "-", stdin=lines(*records), status=1)
    soon(lambda: len(sql(f"SELECT 1 FROM dead_letters WHERE session_id = '{session}'")) == 2)

    letters = parsed(turnstream("dead-letters", "--session", session))
    (position,) = [each["position"] for each in letters if each["field"] == "turn_id"]
    narrowed = ["--session", session, "--reason", "expected"]
    assert parsed(turnstream("dead-letters", *narrowed, "--originals")) == [records[2]]
    turnstream("dead-letters", position, "--resend")
    soon(lambda: texts(session) == ["你好", "mended"] and texts(call) == ["我想退货"])

    query = f"SELECT text FROM turns WHERE session_id = '{call}'"
    assert turnstream("sql", query, "--header") == "text\n我想退货\n"
    assert parsed(turnstream("sql", "-", "--json", stdin=query)) == [{"text": "我想退货"}]

    tail = [*TURNSTREAM, "tail", "--session", session, "--from-beginning"]
    with subprocess.Popen(tail, stdout=subprocess.PIPE) as following:
        first = following.stdout.readline()
        following.send_signal(signal.SIGINT)
        following.communicate()
    assert (json.loads(first)["session_id"], following.returncode) == (session, 130)

    own = ["--system", "Be brief.", "--budget", 500, "--strategy", "window"]
    whose = ["--session", session, "--user", user, "--model", "claude-haiku-5-5"]
    shown = turnstream("chat", *whose, *own, stdin="Still there?\n")
    assert all(each in shown for each in ("Be brief.", "mended", "Still there?"))

    # Nothing of this session was compacted, so no model is called. This port would refuse it.
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        env = {"ANTHROPIC_API_KEY": "unused", "ANTHROPIC_BASE_URL": address}
        picks = ["--sample", 50, "--days", 30, "--session", call, "--refers-back"]
        turnstream("agreement", *picks, "--model", "claude-haiku-5-5", "--yes", env=env)

    turnstream("erase", "--session", call, "--session", f"{RUN}-settings")
    turnstream("erase", "--user", user)
    soon(lambda: not texts(call) and not texts(session))


async def main():
    # The commands take their time to start, so they run meanwhile.
    commands = use_the_commands_that_need_no_pipeline, use_the_commands_on_a_pipeline
    running = asyncio.gather(*map(asyncio.to_thread, commands))
    async with Client() as client:
        await use_the_records(client)
        await use_speech(client)
        await use_a_responder(client)
        await use_sql_and_http(client)
    await running


if __name__ == "__main__":
    use_the_settings()
    asyncio.run(main())
