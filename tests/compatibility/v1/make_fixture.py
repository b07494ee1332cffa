"""Runs the first release, stops it in the middle of its work, and writes down what it had stored.

    python make_fixture.py CHECKOUT_OF_4987ebe OUTPUT_FOLDER

It imports that checkout's internals, and works with no other. README.md lists the sessions.
"""

import asyncio
import contextlib
import json
import lzma
import os
import signal
import subprocess
import sys
import tarfile
import tempfile
import urllib.request
from collections import defaultdict
from pathlib import Path

RELEASE, OUTPUT = (Path(each).resolve() for each in sys.argv[1:])
sys.path.insert(0, str(RELEASE))

import redis  # noqa: E402
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition  # noqa: E402
from aiokafka.admin import AIOKafkaAdminClient  # noqa: E402
from pipeline.local.crew import environment_for  # noqa: E402
from pipeline.stores.kafka import home_partition  # noqa: E402
from tests.support.anthropic_server import AnthropicServer, plain_reply  # noqa: E402

from pipeline.local.stack import local_stack  # noqa: E402
from pipeline.settings import Settings  # noqa: E402
from tests.support.servers import eventually, free_port  # noqa: E402

NAMESPACE = "stored"
TOPICS = ["turns", "context", "turns.dlq", "inbox", "jobs", "log"]
READS = {"sessions": ["turns", "inbox"], "enrich": ["jobs"], "archive": ["log"]}
VIEWS = "conversation_state turns requests contexts summaries pins dead_letters agreement".split()  # noqa: SIM905
PARTITIONS = LAGGING, CAUGHT_UP = 0, 1
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNkYPhfDwAChwGA"
    "60e6kgAAAABJRU5ErkJggg=="
)
ENGLISH = [
    ("My daughter is allergic to peanuts.", "I have noted that on the account."),
    ("Has the parcel left the warehouse yet?", "It left the warehouse on Monday morning."),
    ("Which courier is carrying the parcel?", "A regional courier has it on a van."),
    ("Can the driver leave it with a neighbour?", "Yes, any neighbour may sign for the box."),
    ("Will the delivery come before noon?", "The slot runs from nine until eleven."),
    ("Is the packaging fit for recycling?", "The box and its padding are plain paper."),
    ("What if the lamp arrives broken?", "We replace a broken lamp free of charge."),
    ("Does the lamp come with a bulb?", "One warm white bulb is in the box."),
    ("How long is the cable of the lamp?", "The cable is two metres long."),
    ("Could I add a second shade later?", "Shades are sold apart, in five colours."),
    ("Do you send a message on the day?", "You get a message an hour ahead."),
    ("May I change the day of delivery?", "You may, until the evening before."),
    ("Is there a fee for changing the day?", "Changing the day costs nothing."),
    ("Where do I find the receipt?", "The receipt is in the lid of the box."),
]
CHINESE = [
    ("包裹从仓库发出了吗？", "包裹周一上午已经从仓库发出。"),
    ("是哪家快递在配送？", "由本地的一家快递公司配送。"),
    ("可以放在小区门卫那里吗？", "可以，门卫能够代为签收。"),
    ("中午之前能送到吗？", "配送时间是上午九点到十一点。"),
    ("茶壶要是碎了怎么办？", "破损的茶壶我们免费补寄。"),
    ("茶壶带不带滤网？", "盒子里有一个不锈钢滤网。"),
    ("能用洗碗机清洗吗？", "壶身可以，壶盖建议手洗。"),
    ("以后能单独买杯子吗？", "杯子单独出售，共有五种颜色。"),
    ("送货当天会通知我吗？", "快递员会提前一小时联系您。"),
    ("还能修改送货日期吗？", "前一天晚上之前都能修改。"),
    ("修改日期要收费吗？", "修改日期不收任何费用。"),
    ("收据放在什么地方？", "收据夹在盒盖的内侧。"),
    ("包装能够回收吗？", "纸盒和填充物都是普通纸张。"),
    ("保修期有多长时间？", "茶壶的保修期是两年。"),
]


def claude_answers(request):
    """Stands in for Claude, so that the fixture has what only a user with a key has stored."""
    if "output_config" not in request or "format" not in request["output_config"]:
        return "The customer asked how a lamp will be delivered, and was told of a morning slot."
    answer = json.loads(plain_reply(request))
    written = {
        "preferences": ["Prefers deliveries in the morning"],
        "facts": ["Lives above a bakery"],
        "tasks": ["Awaits a second shade"],
        "summary": "The customer asked how a lamp will be delivered.",
        "reason": "Both answers name the same slot.",
    }
    return json.dumps({name: written.get(name, value) for name, value in answer.items()})


class Deployment:
    def __init__(self, settings, producer, reader, admin):
        self.settings, self.producer, self.reader, self.admin = settings, producer, reader, admin
        self.redis = redis.Redis(port=settings.redis_port, decode_responses=True)
        self.environment = environment_for(settings) | {"PYTHONPATH": str(RELEASE)}
        self.workers = {}
        # For each session, a piece of the text of each turn that it must hold, in order.
        self.said = defaultdict(list)

    def command(self, *words):
        return [sys.executable, "-P", "-m", "pipeline", *map(str, words)]

    def run(self, *words, env=None):
        variables = self.environment | (env or {})
        return subprocess.check_output(self.command(*words), env=variables, text=True)

    async def start(self, role, *flags, env=None, name=None):
        port = free_port()
        command = self.command("worker", role, "--http-port", port, *flags)
        variables = self.environment | (env or {})
        self.workers[name or role] = subprocess.Popen(command, env=variables)  # noqa: ASYNC220
        print("Starting", role, file=sys.stderr)

        def is_ready():
            with contextlib.suppress(OSError):
                return urllib.request.urlopen(f"http://127.0.0.1:{port}/readyz").status == 200

        await eventually(is_ready, 200, every=0.2)

    def stop(self, *names, how=signal.SIGTERM):
        for name in names:
            self.workers[name].send_signal(how)
        for name in names:
            self.workers.pop(name).wait()

    async def send(self, session_id, partition=None, **fields):
        record = {"session_id": session_id, **fields} if session_id else fields
        value = json.dumps(record, ensure_ascii=False).encode()
        key = (session_id or fields["user_id"]).encode()
        await self.producer.send_and_wait(f"{NAMESPACE}.turns", value, key, partition)

    async def say(self, session_id, content, role="user", shown=None, **fields):
        self.said[session_id].append(shown or content)
        await self.send(session_id, role=role, content=content, **fields)

    async def chat(self, session_id, opening, rounds, **fields):
        """Long enough to be compacted. Its own budget keeps it so whatever the defaults become."""
        await self.send(session_id, type="configure", budget=500, strategy="hybrid", **fields)
        await self.say(session_id, opening, turn_id="opening")
        for number, (question, answer) in enumerate(rounds):
            await self.say(session_id, question, turn_id=f"u{number}", metadata={"channel": "web"})
            await asyncio.sleep(0.05)
            await self.say(session_id, answer, "assistant", turn_id=f"a{number}")

    async def erase(self, *session_ids, **fields):
        await self.send(None if fields else session_ids[0], type="erase", **fields)
        for session_id in session_ids:
            self.said[session_id] = []

    async def ends(self, topic):
        places = [TopicPartition(f"{NAMESPACE}.{topic}", number) for number in PARTITIONS]
        return await self.reader.end_offsets(places)

    async def committed(self, role):
        found = await self.admin.list_consumer_group_offsets(f"{NAMESPACE}-{role}")
        return {place: each.offset for place, each in found.items() if each.offset >= 0}

    async def settle(self, *roles):
        """Wait until these roles, or all that run, have committed everything for a while."""

        async def caught_up():
            for role in roles or self.workers:
                done = await self.committed(role)
                for topic in READS[role]:
                    if any(done.get(p, 0) < end for p, end in (await self.ends(topic)).items()):
                        return False
            return True

        for _ in range(3):
            await eventually(caught_up, 120, every=0.1)
            await asyncio.sleep(0.3)

    async def commit(self, role, place, offset):
        group = f"{NAMESPACE}-{role}"
        brokers = self.settings.bootstrap_servers
        async with AIOKafkaConsumer(
            bootstrap_servers=brokers, group_id=group, enable_auto_commit=False
        ) as consumer:
            consumer.assign([place])
            await consumer.commit({place: offset})

    def judge(self, claude):
        picks = "--session", "support", "--sample", 1, "--days", 3650
        assert self.run("agreement", *picks, "--yes", env=claude.env).startswith("same")


async def sessions_that_leave_redis(app):
    await app.chat("archived", "我的订单号是 CH-20931，买的是茶壶。", CHINESE, user_id="lin")
    await app.chat("parked", "My order is PK-55102, a lamp.", ENGLISH)
    await app.chat("staged", "我的订单号是 ST-66203，买的是茶壶。", CHINESE)
    await app.settle()
    # A loss of Redis's data long ago, which leaves a census in the topics.
    app.redis.flushall()
    await asyncio.sleep(2)
    await app.settle()
    for session_id in ("archived", "parked", "staged"):
        await app.send(session_id, type="end")
    await app.settle()
    await eventually(lambda: not app.redis.keys("*:session:*"))


async def open_sessions(app):
    await app.send("support", role="system", content="You answer for a lamp shop.")
    await app.chat("support", "My order is QX-70418, a lamp.", ENGLISH, user_id="sam")
    await app.settle()
    question = "As I said earlier, the parcel matters. Which courier was it?"
    await app.say("support", question, turn_id="back", ts="2023-03-04T09:30:00+08:00", name="Sam")
    await app.settle()
    usage = {"input_tokens": 40, "output_tokens": 9, "cache_read_input_tokens": 400}
    answer = {"turn_id": "day", "reply_to": "back", "usage": usage}
    await app.say("support", "It comes on Tuesday.", "assistant", "It comes on Friday.", **answer)
    await app.send("support", type="revise", turn_id="day", content="It comes on Friday.")
    await app.send("support", role="customer", content="A role that does not exist.")

    image = {"type": "base64", "media_type": "image/png", "data": PIXEL}
    photo = [{"type": "text", "text": "Here is the dent."}, {"type": "image", "source": image}]
    call = {"type": "tool_use", "id": "toolu_1", "name": "find_order", "input": {"id": "TL-31877"}}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "Shipped from Leeds."}
    function = {"name": "open_claim", "arguments": '{"kind": "dent"}'}
    calls = [{"id": "call_2", "type": "function", "function": function}]
    await app.send("tools", type="configure", format="openai", system="Use the tools.")
    await app.say("tools", photo, shown="Here is the dent.")
    await app.say("tools", [call], "assistant", "find_order")
    await app.say("tools", [result], shown="Shipped from Leeds.")
    await app.say("tools", None, "assistant", "open_claim", tool_calls=calls)
    await app.say("tools", "The claim is open.", "tool", tool_call_id="call_2")
    await app.say("tools", "A new one is on its way.", "assistant")

    def spoken(number, **more):
        times = {"start_ms": 2000 * number, "end_ms": 2000 * number + 1900}
        return {"utterance_id": number, **times, **more}

    await app.send("call", role="user", content="呃，我想", voice=spoken(1, final=False))
    await app.say("call", "呃，我想退货", shown="我想退货", voice=spoken(1))
    await app.send("call", role="user", content="茶壶漏水", voice=spoken(2, end_of_turn=True))
    offer = "可以上门取件，也可以自己寄回。"
    await app.say("call", offer, "assistant", "可以上门取件", turn_id="offer", voice=spoken(3))
    await app.send("call", type="revise", turn_id="offer", content="可以上门取件", interrupted=True)
    await app.say("call", "那就明天来取", turn_id="unfinished", voice=spoken(4, final=False))

    for session_id, user_id in [
        ("erased", "eve"),
        ("erasing", "eli"),
        ("mistake", "dana"),
        ("leaver", "lee"),
        ("leaver-zh", "liu"),
        ("regretted", "ray"),
    ]:
        await app.say(session_id, "My order is ZZ-99017.", user_id=user_id)
        await app.send(session_id, type="end")
    await app.settle()
    await app.say("sibling", "Is the shop open on Sunday?", user_id="dana")
    await app.erase("erased")
    await app.settle()


async def closed_session(app):
    await app.chat("idle", "My order is ID-44810, a lamp.", ENGLISH, user_id="ann")
    await app.settle()
    await app.send("idle", type="end")
    await app.settle()


async def work_for_stopped_roles(app):
    """The same on each partition. Enrich and archive will do that of one, and not of the other."""
    await app.say("staged", "我回来了，订单到哪里了？", turn_id="return")
    await app.chat("summarised", "My order is SM-12094, a lamp.", ENGLISH)
    await app.say("ended", "I live above a bakery, so come in the morning.", user_id="ben")
    await app.send("ended", type="end")
    await app.erase("mistake")
    await app.erase("leaver", user_id="lee", partition=CAUGHT_UP)

    await app.say("parked", "I am back. Where is my order?", turn_id="return")
    await app.chat("behind", "我的订单号是 BH-83315，买的是茶壶。", CHINESE)
    await app.say("ended-zh", "我下个月搬到杭州，以后请寄到新家。", user_id="mei")
    await app.say("ended-zh", "好的，搬家以后请告诉我们新地址。", "assistant")
    await app.send("ended-zh", type="end")
    await app.erase("erasing")
    await app.erase("leaver-zh", user_id="liu", partition=LAGGING)
    await app.send("behind", role="user", content="时间写错了。", ts="03/04/2023")
    await asyncio.sleep(1.5)
    await app.settle()

    for session_id in ("staged", "summarised", "ended", "mistake"):
        assert home_partition(session_id, 2) == CAUGHT_UP
    for session_id in ("parked", "behind", "ended-zh", "erasing", "support"):
        assert home_partition(session_id, 2) == LAGGING


async def crash(app):
    """One of two sessions workers hangs, and the other dies between saving and committing."""
    await app.start("sessions", name="hung")
    await asyncio.sleep(6)
    await app.settle("sessions")
    before = await app.ends("inbox")
    app.workers["hung"].send_signal(signal.SIGSTOP)
    await asyncio.gather(
        *(app.say(each, "Said during the crash.") for each in ("crashed", "crashed-2")),
        *(
            app.say(each, "Sent to the wrong partition.", partition=1 - home_partition(each, 2))
            for each in ("stray", "stray-too")
        ),
    )

    async def forwarded():
        return await app.ends("inbox") != before

    await eventually(forwarded, every=0.002)
    app.stop("sessions", "hung", how=signal.SIGKILL)
    assert app.redis.keys("*:outbox"), "the worker was not killed in time: run this again"


async def serve_one_partition(app, claude):
    """As if each role had two workers, and the one with the other partition were down."""

    async def serve(role):
        place = TopicPartition(f"{NAMESPACE}.{READS[role][0]}", LAGGING)
        reached = (await app.committed(role))[place]
        await app.commit(role, place, (await app.ends(READS[role][0]))[place])
        await app.start(role, env=claude.env)
        await app.settle(role)
        app.stop(role)
        await app.commit(role, place, reached)

    await asyncio.gather(serve("enrich"), serve("archive"))


async def turns_that_no_worker_saw(app):
    await app.say("backlog", "Do you ship to islands?")
    for _ in range(2):
        await app.send("backlog", role="assistant", content="We ship to most.", turn_id="twice")
    app.said["backlog"].append("We ship to most.")
    await app.say("backlog", "周二送到可以吗？", shown="周五送到可以吗？", turn_id="when")
    await app.send("backlog", type="revise", turn_id="when", content="周五送到可以吗？")
    await app.send("backlog", type="revise", turn_id="missing", content="No such turn.")
    await app.say("tools", "When will the new one come?")
    await app.erase("regretted")


async def play(app, claude):
    await asyncio.gather(
        app.start("sessions", "--redis-ttl-s", 1), app.start("enrich"), app.start("archive")
    )
    await sessions_that_leave_redis(app)
    app.stop("sessions")
    await app.start("sessions")
    await open_sessions(app)
    app.stop("enrich")
    await asyncio.gather(app.start("enrich", env=claude.env), asyncio.to_thread(app.judge, claude))
    await closed_session(app)
    app.stop("enrich", "archive")
    await work_for_stopped_roles(app)
    app.judge(claude)
    await crash(app)
    await serve_one_partition(app, claude)
    await turns_that_no_worker_saw(app)


async def kafka_records(app):
    for topic in TOPICS:
        for place, end in (await app.ends(topic)).items():
            app.reader.assign([place])
            app.reader.seek(place, 0)
            for _ in range(end):
                record = await app.reader.getone()
                yield {
                    "topic": record.topic,
                    "partition": record.partition,
                    "offset": record.offset,
                    "timestamp": record.timestamp,
                    "key": None if record.key is None else record.key.decode(),
                    "headers": [[name, value.decode()] for name, value in record.headers],
                    "value": None if record.value is None else record.value.decode(),
                }


def redis_keys(store):
    """By type and value, because a dump in Redis's own format opens only in as new a Redis."""
    readers = {
        "hash": store.hgetall,
        "list": lambda key: store.lrange(key, 0, -1),
        "zset": lambda key: dict(store.zrange(key, 0, -1, withscores=True)),
    }
    for key in sorted(store.keys()):
        kind = store.type(key)
        yield {"key": key, "type": kind, "ttl_ms": store.pttl(key), "value": readers[kind](key)}


def view_rows(app):
    def rows(source):
        printed = app.run("sql", "--json", f"SELECT * FROM {source}")
        return [{"view": source, "row": json.loads(line)} for line in printed.splitlines()]

    found = [row for view in VIEWS for row in rows(view)]
    (back,) = rows("requests WHERE session_id = 'support' AND turn_id = 'back'")
    version = back["row"]["version"]
    return found + rows(f"context_parts(session_id = 'support', version = {version})")


def write_lines(name, items):
    lines = (json.dumps(each, ensure_ascii=False, separators=(",", ":")) + "\n" for each in items)
    (OUTPUT / f"{name}.jsonl.xz").write_bytes(lzma.compress("".join(lines).encode()))


def without_owner(member):
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


async def write_fixture(app):
    write_lines("redis", redis_keys(app.redis))
    write_lines("kafka", [record async for record in kafka_records(app)])
    offsets = [
        {"group": f"{NAMESPACE}-{role}", **place._asdict(), "offset": offset}
        for role in READS
        for place, offset in sorted((await app.committed(role)).items())
    ]
    write_lines("offsets", offsets)
    with tarfile.open(OUTPUT / "clickhouse.tar.xz", "w:xz") as archive:
        archive.add(app.settings.data_dir / "clickhouse", "clickhouse", filter=without_owner)
    write_lines("views", view_rows(app))
    write_lines("said", ({"session_id": k, "turns": v} for k, v in app.said.items()))


async def make(settings, claude):
    brokers = {"bootstrap_servers": settings.bootstrap_servers}
    admin = AIOKafkaAdminClient(**brokers)
    await admin.start()
    async with AIOKafkaProducer(**brokers) as producer, AIOKafkaConsumer(**brokers) as reader:
        app = Deployment(settings, producer, reader, admin)
        try:
            await play(app, claude)
            await write_fixture(app)
        finally:
            app.stop(*app.workers, how=signal.SIGKILL)
            await admin.close()


def main():
    os.environ.pop("ANTHROPIC_API_KEY", None)
    with tempfile.TemporaryDirectory() as folder:
        settings = Settings(
            namespace=NAMESPACE,
            data_dir=Path(folder),
            kafka_port=free_port(),
            redis_port=free_port(),
            partitions=len(PARTITIONS),
            background_nice=0,
            # So that an interim and the jobs are still waited for when everything stops.
            interim_timeout_ms=600_000,
            job_timeout_s=600,
        )
        with local_stack(settings), AnthropicServer(default=claude_answers) as claude:
            asyncio.run(make(settings, claude))


if __name__ == "__main__":
    main()
