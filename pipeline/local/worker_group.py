"""Several roles on one machine, each a child process, behind one HTTP port."""

import json
import os
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from typing import Self

from pydantic import SecretStr

from pipeline.errors import SetupError
from pipeline.local.process import Child
from pipeline.local.servers import free_port
from pipeline.local.supervisor import Service
from pipeline.settings import Settings
from pipeline.settings.loading import variable_of

ROLES = ("sessions", "enrich", "archive")
SETUP_ERROR_STATUS = 2
_STOP_TIMEOUT_S = 20.0


class Worker(Service):
    """`env` is its whole environment."""

    def __init__(
        self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None
    ) -> None:
        self.name = name
        self._command = command
        self._env = env
        self.exits = 0

    def launch(self) -> None:
        self._child = Child(self._command, env=self._env)

    def on_exit(self, status: int) -> None:
        self.exits += 1
        if status == SETUP_ERROR_STATUS:
            raise SetupError(f"The {self.name} process cannot run until the error above is fixed.")


class WorkerGroup:
    """Launches the workers on entry, and stops them together on exit."""

    def __init__(self, workers: Iterable[Worker]) -> None:
        self.workers = list(workers)

    @classmethod
    def for_roles(cls, settings: Settings, roles: Iterable[str]) -> Self:
        """The last role takes the HTTP port: archive if it is there, as it can say most."""
        *others, front = sorted(set(roles), key=ROLES.index)
        worker = [sys.executable, "-P", "-m", "pipeline", "worker"]
        commands = {front: [*worker, front]}
        for role in others:
            port = str(free_port())
            commands[role] = [*worker, role, "--http-host", "127.0.0.1", "--http-port", port]
            commands[front] += ["--sibling", role, port]
        env = environment_for(settings)
        return cls(Worker(role, command, env) for role, command in commands.items())

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            for worker in self.workers:
                worker.launch()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        deadline = time.monotonic() + _STOP_TIMEOUT_S
        with ExitStack() as on_interrupt:
            for worker in self.workers:
                on_interrupt.callback(worker.kill)
                worker.terminate()
            for worker in self.workers:
                worker.wait(max(0, deadline - time.monotonic()))


def environment_for(settings: Settings) -> dict[str, str]:
    """Gives a child these very settings. Unlike flags, variables do not show secrets in `ps`."""
    variables = {**os.environ, "TURNSTREAM_CONFIG": os.devnull}
    for name, value in settings:
        if isinstance(value, SecretStr):
            value = value.get_secret_value()
        text = json.dumps(value) if isinstance(value, list) else str(value)
        variables[variable_of(name)] = "" if value is None else text
    return variables
