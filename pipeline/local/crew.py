"""Several roles on one machine, each a child process, behind one HTTP port."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from pydantic import SecretStr

from pipeline.local.servers import free_port
from pipeline.local.supervisor import Supervisor
from pipeline.settings import Settings
from pipeline.settings.loading import variable_of

ROLES = ("sessions", "enrich", "archive")
_POLL_S = 0.1


class Crew:
    def __init__(self, settings: Settings, supervisor: Supervisor) -> None:
        self.settings = settings
        self._supervisor = supervisor
        self._dismissed = threading.Event()
        self._failure: Exception | None = None
        self._keeper = threading.Thread(target=self._keep_running, name="crew")

    @property
    def pids(self) -> dict[str, int]:
        return self._supervisor.pids

    def check(self) -> None:
        """Raise if a role has stopped for good."""
        if self._failure:
            raise self._failure

    def watch(self) -> None:
        """Block for as long as the roles can run."""
        while True:
            self.check()
            time.sleep(_POLL_S)

    @contextmanager
    def kept_running(self) -> Iterator["Crew"]:
        self._keeper.start()
        try:
            yield self
        finally:
            self._dismissed.set()
            self._keeper.join()

    def _keep_running(self) -> None:
        try:
            while not self._dismissed.wait(_POLL_S):
                self._supervisor.poll()
        except Exception as error:
            self._failure = error


@contextmanager
def crew_of(settings: Settings, roles: Iterable[str]) -> Iterator[Crew]:
    """The last role takes the HTTP port. If archive is there it is that one, as it can say most."""
    *others, front = sorted(set(roles), key=ROLES.index)
    worker = [sys.executable, "-P", "-m", "pipeline", "worker"]
    commands = {front: [*worker, front]}
    for role in others:
        port = str(free_port())
        commands[role] = [*worker, role, "--http-host", "127.0.0.1", "--http-port", port]
        commands[front] += ["--sibling", role, port]
    with (
        Supervisor(commands, environment_for(settings)) as supervisor,
        Crew(settings, supervisor).kept_running() as crew,
    ):
        yield crew


def environment_for(settings: Settings) -> dict[str, str]:
    """Gives a child these very settings. Unlike flags, variables do not show secrets in `ps`."""
    variables = {**os.environ, "TURNSTREAM_CONFIG": os.devnull}
    for name, value in settings:
        if isinstance(value, SecretStr):
            value = value.get_secret_value()
        text = json.dumps(value) if isinstance(value, list) else str(value)
        variables[variable_of(name)] = "" if value is None else text
    return variables
