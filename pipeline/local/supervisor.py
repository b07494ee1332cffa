"""Starts workers and servers again when they die."""

import logging
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Self

from pipeline.local.process import Child, describe_exit

logger = logging.getLogger(__name__)

_POLL_S = 0.1
_FIRST_DELAY_S = 0.25
_LONGEST_DELAY_S = 10.0
_STABLE_AFTER_S = 30.0


class Service(ABC):
    """A program that is meant to keep running, as one child process after another."""

    name: str
    _child: Child | None = None

    @abstractmethod
    def launch(self) -> None:
        """Start a new process, without waiting for it to be ready."""

    @abstractmethod
    def on_exit(self, status: int) -> None:
        """Called once each time it dies. Raises `SetupError` if a restart cannot help."""

    @property
    def pid(self) -> int | None:
        """None unless it is running."""
        return self._child.pid if self._child and self._child.poll() is None else None

    def poll(self) -> int | None:
        """The exit status of its last process, or None if that has not ended."""
        return self._child.poll() if self._child else None

    def terminate(self) -> None:
        if self._child:
            self._child.terminate()

    def wait(self, timeout: float) -> None:
        """Wait for it to end, and kill it if the time runs out."""
        if self._child:
            self._child.wait(timeout)

    def kill(self) -> None:
        if self._child:
            self._child.kill()


class Supervisor:
    """Restarts the services from a thread, between entry and exit.

    Their owners start them before, and stop them after.
    """

    def __init__(self, services: Iterable[Service]) -> None:
        self._restarters = [_Restarter(service) for service in services]
        self._stopping = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._supervise, name="supervisor")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._thread.join()

    def check(self) -> None:
        """Raise if a service has stopped for good."""
        if self._failure:
            raise self._failure

    def watch(self) -> None:
        """Block for as long as the services can run."""
        while True:
            self.check()
            time.sleep(_POLL_S)

    def _supervise(self) -> None:
        try:
            while not self._stopping.wait(_POLL_S):
                for restarter in self._restarters:
                    restarter.poll()
        except Exception as error:
            self._failure = error


class _Restarter:
    """Restarts one service, more slowly if it keeps dying."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._started = time.monotonic()
        self._delay = _FIRST_DELAY_S
        self._restart_at: float | None = None

    def poll(self) -> None:
        service, now = self._service, time.monotonic()
        if (status := service.poll()) is None:
            return
        if self._restart_at is None:
            service.kill()  # Its own children may have outlived it.
            service.on_exit(status)
            if now - self._started > _STABLE_AFTER_S:
                self._delay = _FIRST_DELAY_S
            self._restart_at = now + self._delay
            ending = describe_exit(status)
            logger.warning("%s %s; restarting it in %g s", service.name, ending, self._delay)
        elif now >= self._restart_at:
            service.launch()
            self._started, self._restart_at = now, None
            self._delay = min(2 * self._delay, _LONGEST_DELAY_S)
