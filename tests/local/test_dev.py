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

from tests.support.servers import eventually_sync, free_port

TURNSTREAM = [sys.executable, "-m", "pipeline"]


@pytest.fixture
def flags(tmp_path):
    ports = [f"--{name}-port={free_port()}" for name in ("kafka", "redis", "http")]
    return [f"--data-dir={tmp_path / 'my data'}", "--partitions=1", *ports]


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


def test_it_restarts_a_role_stops_cleanly_and_finds_its_data_again(flags):
    with dev(flags) as process:
        say(flags, "one")
        eventually_sync(lambda: said(flags) == "0\tone\n", within=60)
        (sessions,) = (p for p in process.children() if p.cmdline()[5:6] == ["sessions"])
        sessions.kill()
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
