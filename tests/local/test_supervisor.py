import os
import signal

import psutil
import pytest

from pipeline.errors import SetupError
from pipeline.local.supervisor import Supervisor
from tests.support.servers import eventually_sync

IDLE = ["sleep", "120"]


def test_only_the_child_that_died_is_restarted():
    with Supervisor({"a": IDLE, "b": IDLE}) as supervisor:
        before = supervisor.pids
        os.kill(before["a"], signal.SIGKILL)
        eventually_sync(
            lambda: supervisor.poll() or supervisor.pids.get("a") not in (None, before["a"])
        )
        after = supervisor.pids
    assert after["b"] == before["b"]
    assert not any(map(psutil.pid_exists, after.values()))


def test_a_child_that_keeps_dying_waits_longer_each_time(caplog):
    with Supervisor({"a": ["false"]}) as supervisor:
        eventually_sync(lambda: supervisor.poll() or len(caplog.records) == 3)
    assert [record.args[-1] for record in caplog.records] == [0.25, 0.5, 1]


def test_a_setup_error_stops_everything():
    commands = {"archive": ["sh", "-c", 'exit "$STATUS"'], "sessions": IDLE}
    supervisor = Supervisor(commands, os.environ | {"STATUS": "2"})
    with pytest.raises(SetupError, match="archive"), supervisor:
        eventually_sync(supervisor.poll)
    assert supervisor.pids == {}


def test_children_get_to_finish(tmp_path):
    script = 'trap \'sleep 0.2; touch "$0/done"; exit\' TERM; touch "$0/up"; sleep 120 & wait'
    with Supervisor({"a": ["sh", "-c", script, str(tmp_path)]}):
        eventually_sync((tmp_path / "up").exists)
    assert (tmp_path / "done").exists()
