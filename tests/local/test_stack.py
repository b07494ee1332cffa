import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest
import redis
from aiokafka import AIOKafkaProducer

from pipeline.errors import SetupError
from pipeline.kafka.connection import connection_options
from pipeline.kafka.topics import ensure_topics
from pipeline.local.stack import local_stack
from pipeline.settings import Settings
from tests.kafka.support import read_all
from tests.support.servers import eventually_sync, free_port

PARENT = """
import signal, time
from pipeline.local.stack import local_stack
from pipeline.settings import Settings
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
with local_stack(Settings()):
    print("up", flush=True)
    time.sleep(120)
"""


@pytest.fixture
def own(tmp_path):
    folder = tmp_path / "我的 data, it's"
    return Settings(data_dir=folder, kafka_port=free_port(), redis_port=free_port(), partitions=1)


@pytest.fixture
def redis_only(own):
    return own.model_copy(update={"kafka_brokers": f"127.0.0.1:{own.kafka_port}"})


async def test_a_second_start_finds_the_data_of_the_first(own, monkeypatch):
    monkeypatch.setenv("LC_ALL", "C")
    with local_stack(own) as stack:
        pids = [stack.kafka.pid, stack.redis.pid]
        sockets = [each for pid in pids for each in psutil.Process(pid).net_connections()]
        assert {each.laddr.ip for each in sockets if each.status == "LISTEN"} == {"127.0.0.1"}
        await ensure_topics(own)
        async with AIOKafkaProducer(**connection_options(own)) as producer:
            await producer.send_and_wait("chat.turns", b"kept")
        with redis.from_url(own.redis_address) as client:
            client.set("key", "kept")
    assert not any(map(psutil.pid_exists, pids))
    with local_stack(own), redis.from_url(own.redis_address) as client:
        assert client.get("key") == b"kept"
        assert [record.value for record in await read_all(own, "chat.turns")] == [b"kept"]


def test_only_the_servers_that_are_not_named_start(redis_only):
    with local_stack(redis_only) as stack:
        assert stack.kafka.pid is None
        stack.redis.kill()
        assert stack.redis.pid is None
        stack.redis.start()
        with redis.from_url(redis_only.redis_address) as client:
            assert client.ping()


@pytest.mark.parametrize("server", ["kafka", "redis"])
def test_a_taken_port_is_named(own, server):
    port = getattr(own, f"{server}_port")
    refused = pytest.raises(SetupError, match=f"Port {port} .*--{server}-port")
    with socket.create_server(("127.0.0.1", port)), refused, local_stack(own):
        pass


def test_a_data_folder_serves_one_stack_at_a_time(redis_only):
    refused = pytest.raises(SetupError, match="Another Turnstream is using")
    with local_stack(redis_only), refused, local_stack(redis_only):
        pass


def test_a_file_is_no_data_folder(own):
    own.data_dir.touch()
    with pytest.raises(SetupError, match="Cannot keep data in"), local_stack(own):
        pass


def test_a_server_that_fails_to_start_points_to_its_log(redis_only):
    folder = redis_only.data_dir / "redis"
    folder.mkdir(parents=True)
    (folder / "appendonly.aof").write_text("not a Redis file")
    with (
        pytest.raises(SetupError, match=r"did not start: it ended with status 1; see .*redis\.log"),
        local_stack(redis_only),
    ):
        pass


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_process_outlives_the_parent(redis_only, ending):
    names = ["data_dir", "kafka_brokers", "redis_port"]
    env = os.environ | {f"TURNSTREAM_{n.upper()}": str(getattr(redis_only, n)) for n in names}
    command = [sys.executable, "-c", PARENT]
    with subprocess.Popen(command, env=env, stdout=subprocess.PIPE) as parent:
        assert parent.stdout.readline() == b"up\n"
        descendants = psutil.Process(parent.pid).children(recursive=True)
        parent.send_signal(ending)
    assert descendants
    eventually_sync(lambda: all(map(has_ended, descendants)))
