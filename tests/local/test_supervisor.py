import os
import signal

import psutil
import pytest
import redis

from pipeline.errors import SetupError
from pipeline.local.supervisor import Supervisor
from pipeline.local.worker_group import Worker, WorkerGroup
from tests.support.servers import eventually_sync

IDLE = ["sleep", "120"]


def test_only_the_child_that_died_is_restarted():
    a, b = Worker("a", IDLE), Worker("b", IDLE)
    with WorkerGroup([a, b]), Supervisor([a, b]):
        before = a.pid, b.pid
        os.kill(a.pid, signal.SIGKILL)
        eventually_sync(lambda: a.pid not in (None, before[0]))
        after = a.pid, b.pid
    assert after[1] == before[1]
    assert not any(map(psutil.pid_exists, after))


def test_a_child_that_keeps_dying_waits_longer_each_time(caplog):
    with WorkerGroup([Worker("a", ["false"])]) as group, Supervisor(group.workers):
        eventually_sync(lambda: len(caplog.records) >= 3)
    assert caplog.messages[:3] == [
        f"a ended with status 1; restarting it in {delay} s" for delay in (0.25, 0.5, 1)
    ]


def test_a_setup_error_stops_everything():
    archive = Worker("archive", ["sh", "-c", 'exit "$STATUS"'], os.environ | {"STATUS": "2"})
    workers = [archive, Worker("sessions", IDLE)]
    refused = pytest.raises(SetupError, match="archive")
    with refused, WorkerGroup(workers), Supervisor(workers) as supervisor:
        eventually_sync(supervisor.check)
    assert [worker.pid for worker in workers] == [None, None]


def test_children_get_to_finish(tmp_path):
    script = 'trap \'sleep 0.2; touch "$0/done"; exit\' TERM; touch "$0/up"; sleep 120 & wait'
    with WorkerGroup([Worker("a", ["sh", "-c", script, str(tmp_path)])]):
        eventually_sync((tmp_path / "up").exists)
    assert (tmp_path / "done").exists()


def test_a_server_that_comes_back_is_never_given_up_on(own_redis):
    def starts():
        return own_redis.log.read_text().count("Ready to accept connections")

    with Supervisor([own_redis]) as supervisor, redis.Redis("127.0.0.1", own_redis.port) as client:
        client.set("key", "kept")
        for count in range(2, 6):
            os.kill(own_redis.pid, signal.SIGKILL)
            eventually_sync(lambda count=count: supervisor.check() or starts() == count)
        assert client.get("key") == b"kept"


def test_a_server_that_cannot_come_back_is_given_up_on(own_redis, caplog):
    (own_redis.directory / "appendonlydir/appendonly.aof.manifest").write_text("not a manifest")
    os.kill(own_redis.pid, signal.SIGKILL)
    refused = pytest.raises(SetupError, match=r"3 tries: it ended with status 1; see .*redis\.log")
    with refused, Supervisor([own_redis]) as supervisor:
        eventually_sync(supervisor.check)
    assert len(caplog.records) == 3
