"""Keeps a set of child processes running."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Self

from pipeline.errors import SetupError
from pipeline.local.process import Child

logger = logging.getLogger(__name__)

SETUP_ERROR_STATUS = 2
_FIRST_DELAY_S = 0.25
_LONGEST_DELAY_S = 10.0
_STABLE_AFTER_S = 30.0
_STOP_TIMEOUT_S = 20.0


@dataclass
class _Run:
    child: Child
    started: float
    next_delay: float
    restart_at: float | None = None


class Supervisor:
    """Starts the commands on entry and stops them on exit. `env` is their whole environment."""

    def __init__(
        self, commands: Mapping[str, Sequence[str]], env: Mapping[str, str] | None = None
    ) -> None:
        self._commands = commands
        self._env = env
        self._runs: dict[str, _Run] = {}

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            for name in self._commands:
                self._start(name, _FIRST_DELAY_S)
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        with ExitStack() as on_interrupt:
            for run in self._runs.values():
                on_interrupt.callback(run.child.kill)
                run.child.terminate()
            for run in self._runs.values():
                run.child.wait(max(0, deadline - time.monotonic()))

    @property
    def pids(self) -> dict[str, int]:
        """The children that are running now."""
        return {name: run.child.pid for name, run in self._runs.items() if run.child.poll() is None}

    def poll(self) -> None:
        """Restart the children that died, more slowly if they keep dying. Never blocks."""
        now = time.monotonic()
        for name, run in self._runs.items():
            status = run.child.poll()
            if status is None:
                continue
            if status == SETUP_ERROR_STATUS:
                raise SetupError(f"The {name} process cannot run until the error above is fixed.")
            if run.restart_at is None:
                run.child.kill()
                if now - run.started > _STABLE_AFTER_S:
                    run.next_delay = _FIRST_DELAY_S
                run.restart_at = now + run.next_delay
                logger.warning(
                    "%s ended with status %d; restarting it in %g s", name, status, run.next_delay
                )
            elif now >= run.restart_at:
                self._start(name, min(2 * run.next_delay, _LONGEST_DELAY_S))

    def _start(self, name: str, next_delay: float) -> None:
        child = Child(self._commands[name], env=self._env)
        self._runs[name] = _Run(child, time.monotonic(), next_delay)
