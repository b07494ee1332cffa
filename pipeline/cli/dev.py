"""`turnstream dev`."""

import contextlib
import signal
import time
import urllib.request
from collections.abc import Iterator
from dataclasses import dataclass

import click

from pipeline.cli.options import with_settings
from pipeline.errors import SetupError
from pipeline.kafka.topics import Topics
from pipeline.local.stack import local_stack
from pipeline.local.supervisor import Supervisor
from pipeline.local.worker_group import ROLES, WorkerGroup
from pipeline.settings import Settings
from pipeline.web.server import listen, local_url

# The routes are on this machine, whatever proxy the environment names.
direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
_START_TRIES = 3


@dataclass(frozen=True)
class RunningPipeline:
    settings: Settings
    supervisor: Supervisor


@click.command()
@with_settings
def command(settings: Settings) -> None:
    """Run the whole pipeline on this machine: Kafka, Redis, ClickHouse and the three roles.

    A line that starts with `ready` says when turns can be sent. Ctrl-C stops everything, and the
    data stays in --data-dir.
    """
    with until_stopped(), running_pipeline(settings) as running:
        topics, brokers = Topics(settings.namespace), ",".join(settings.bootstrap_servers)
        url = local_url(settings.http_host, running.settings.http_port)
        click.echo(f"ready: send to {topics.turns} on {brokers}, and inspect at {url}")
        running.supervisor.watch()


@contextlib.contextmanager
def running_pipeline(settings: Settings) -> Iterator[RunningPipeline]:
    """The local stack and the three roles, all ready, and each restarted if it dies."""
    settings = with_http_port(settings)
    with (
        local_stack(settings) as stack,
        WorkerGroup.for_roles(settings, ROLES) as group,
        Supervisor([*stack.started, *group.workers]) as supervisor,
    ):
        while not is_ready(settings):
            supervisor.check()
            for worker in group.workers:
                if worker.exits >= _START_TRIES:
                    raise SetupError(
                        f"The {worker.name} role did not start in {_START_TRIES} tries; "
                        "see the log above."
                    )
            time.sleep(0.2)
        yield RunningPipeline(settings, supervisor)


def with_http_port(settings: Settings) -> Settings:
    """Refuses a taken port before anything starts, and turns port 0 into a free one."""
    with listen(settings) as listener:
        return settings.model_copy(update={"http_port": listener.getsockname()[1]})


def is_ready(settings: Settings) -> bool:
    try:
        with direct.open(f"{local_url(settings.http_host, settings.http_port)}/readyz", timeout=5):
            return True
    except OSError:
        return False


@contextlib.contextmanager
def until_stopped() -> Iterator[None]:
    """Ctrl-C, SIGTERM and a closed terminal are all the ordinary way to end."""
    for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if each != signal.SIGHUP or signal.getsignal(each) != signal.SIG_IGN:  # As under nohup.
            signal.signal(each, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        yield
