"""A child process that cannot outlive its parent."""

import contextlib
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

# The shell leaves a watcher in the child's process group, then becomes the child. The watcher
# reads a pipe that only the parent holds, so it wakes however the parent dies, `kill -9` included.
# Outside the terminal's foreground group, it could be stopped for writing there.
_TETHER = """
trap '' TTOU
exec 3<&0 </dev/null
(
    trap '' TERM HUP
    read -r _ <&3
    kill -TERM 0
    kill -CONT 0
    ticks=0
    while [ $ticks -lt 100 ] && kill -0 $$; do sleep 0.1; ticks=$((ticks + 1)); done
    kill -KILL 0
) >/dev/null 2>&1 &
exec "$@" 3<&-
"""


def describe_exit(status: int) -> str:
    """Completes a sentence that starts with the process's name."""
    if status >= 0:
        return f"ended with status {status}"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"


class Child:
    """Runs in a group of its own, so Ctrl-C reaches only the parent, which stops it in order.

    Not in a session of its own: Linux shares the CPU equally among sessions, whatever their `nice`.
    """

    def __init__(
        self,
        command: Sequence[str | Path],
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        output: IO[bytes] | None = None,
    ) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", _TETHER, "turnstream", *command],
            stdin=subprocess.PIPE,
            stdout=output,
            stderr=output,
            env=env,
            cwd=cwd,
            process_group=0,
        )

    @property
    def pid(self) -> int:
        return self._process.pid

    def poll(self) -> int | None:
        """The exit status, or None while it runs."""
        return self._process.poll()

    def terminate(self) -> None:
        """Ask it to stop, without waiting."""
        self._process.terminate()
        self._process.send_signal(signal.SIGCONT)

    def wait(self, timeout: float | None = None) -> int:
        """Wait for it to end, and kill it if the time runs out or the wait is interrupted."""
        try:
            with contextlib.suppress(subprocess.TimeoutExpired):
                self._process.wait(timeout)
        finally:
            self.kill()
        return self._process.returncode

    def kill(self) -> None:
        """End it at once, with all that it started."""
        tether = self._process.stdin
        assert tether is not None
        if tether.closed:
            return
        # The watcher keeps the group alive, so this id cannot have passed to another process.
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        tether.close()
