"""`turnstream dev`, as a user runs it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from pipeline.cli.dev import running_pipeline
from pipeline.client import Client
from pipeline.errors import SetupError
from pipeline.settings import Settings
from tests.support.servers import eventually_sync, free_port

TURNSTREAM = [sys.executable, "-m", "pipeline"]


@pytest.fixture
def options(tmp_path):
    ports = {f"{name}_port": free_port() for name in ("kafka", "redis", "http")}
    return {"data_dir": tmp_path / "my data", "partitions": 1, **ports}


@pytest.fixture
def flags(options):
    return [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]


def run(*arguments, given=None):
    return subprocess.run([*TURNSTREAM, *arguments], input=given, capture_output=True, text=True)


def say(flags, content):
    record = json.dumps({"session_id": "s", "role": "user", "content": content})
    assert run("send", "-", *flags, given=record).returncode == 0


def said(flags):
    return run("sql", "SELECT position, text FROM turns ORDER BY position", *flags).stdout


@contextlib.contextmanager
def dev(flags):
    with subprocess.Popen([*TURNSTREAM, "dev", *flags], stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline().startswith(b"ready")
            yield psutil.Process(process.pid)
            family = psutil.Process(process.pid).children(recursive=True)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 0
            eventually_sync(lambda: not any(map(is_alive, family)), within=5)
        finally:
            process.kill()


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


def child_of(process, word):
    (child,) = (p for p in process.children() if word in " ".join(p.cmdline()))
    return child


async def test_it_restarts_its_servers_and_the_conversation_goes_on(flags, options):
    turns = []

    async def check_a_turn(client, content):
        turns.append(content)
        turn = {"session_id": "s", "role": "user", "content": content}
        request = json.dumps((await client.send_and_wait(turn, timeout_s=90))["request"])
        assert [request.count(each) for each in turns] == [1] * len(turns)

    with dev(flags) as process:
        async with Client(Settings(**options)) as client:
            await check_a_turn(client, "Where is QX-70418?")
            # The worker goes last: its successor has only the restarted servers to read from.
            for victim in ("redis-server", "kafka.Kafka", "worker sessions"):
                child_of(process, victim).kill()
                await check_a_turn(client, f"Sent after killing {victim}.")


def test_it_stops_and_says_why_when_a_server_cannot_come_back(flags, options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*TURNSTREAM, "dev", *flags], text=True, **pipes) as process:
        try:
            assert process.stdout.readline().startswith("ready")
            manifest = options["data_dir"] / "redis/appendonlydir/appendonly.aof.manifest"
            manifest.write_text("not a manifest")
            child_of(psutil.Process(process.pid), "redis-server").kill()
            _, errors = process.communicate(timeout=90)
        finally:
            process.kill()
    assert process.returncode == 2
    assert "Redis was killed by signal 9" in errors
    assert errors.splitlines()[-1].startswith("Error: Redis stopped and did not come back")


def test_it_does_not_wait_for_ever_for_a_role_that_cannot_start(options, monkeypatch):
    unused = f"127.0.0.1:{free_port()}"
    settings = Settings(**options, kafka_brokers=unused, redis_url=f"redis://{unused}")
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(SetupError, match="role did not start in 3"), running_pipeline(settings):
        pass


def test_it_restarts_a_role_stops_cleanly_and_finds_its_data_again(flags):
    with dev(flags) as process:
        say(flags, "one")
        eventually_sync(lambda: said(flags) == "0\tone\n", within=60)
        child_of(process, "worker sessions").kill()
        say(flags, "二")
        eventually_sync(lambda: said(flags) == "0\tone\n1\t二\n", within=90)

    assert said(flags) == "0\tone\n1\t二\n"
    wrong = run("sql", "SELECT nothing FROM turns", *flags)
    assert wrong.returncode == 1
    assert "nothing" in wrong.stderr
    assert "Traceback" not in wrong.stderr

    with dev(flags):
        say(flags, "three")
        eventually_sync(lambda: said(flags) == "0\tone\n1\t二\n2\tthree\n", within=60)


def test_background_roles_give_way_to_replies(flags):
    def nice_of(worker):
        return {os.getpriority(os.PRIO_PROCESS, thread.id) for thread in worker.threads()}

    with dev(flags) as process:
        workers = {p.cmdline()[5]: p for p in process.children() if "worker" in p.cmdline()}
        eventually_sync(lambda: nice_of(workers["enrich"]) == {19}, within=10)
        eventually_sync(lambda: nice_of(workers["archive"]) == {max(8, process.nice())}, within=10)
        assert nice_of(workers["sessions"]) == {process.nice()}
        # Across sessions, Linux would ignore it.
        assert {os.getsid(child.pid) for child in process.children()} == {os.getsid(process.pid)}


@pytest.mark.parametrize("name", ["kafka", "redis", "http"])
def test_a_taken_port_gets_one_sentence(flags, name):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = run("dev", *flags, f"--{name}-port={taken.getsockname()[1]}")
    assert refused.returncode == 2
    (line,) = refused.stderr.splitlines()
    assert f"--{name}-port" in line


def test_sql_with_no_data_says_so(flags):
    assert "There is no data in" in run("sql", "SELECT 1", *flags).stderr
