"""`turnstream worker`."""

import asyncio
import logging
import os
import signal
import sys
from typing import NoReturn

import click

from pipeline.cli.options import with_settings
from pipeline.errors import SetupError, StoreError, for_log
from pipeline.local.supervisor import Supervisor
from pipeline.local.worker_group import ROLES, SETUP_ERROR_STATUS, WorkerGroup
from pipeline.settings import Settings

logger = logging.getLogger(__name__)


@click.command()
@with_settings
@click.argument("roles", nargs=-1, type=click.Choice(ROLES, case_sensitive=False))
@click.option("--sibling", "siblings", type=(str, int), multiple=True, hidden=True)
def command(
    settings: Settings, roles: tuple[str, ...], siblings: tuple[tuple[str, int], ...]
) -> None:
    """Run roles against the Kafka, Redis and ClickHouse that the settings name.

    One role runs in this process. Several, or by default all three, each run as a child that is
    restarted if it dies.
    """
    if len(set(roles)) == 1:
        _run_here(settings, roles[0], dict(siblings))
    from pipeline.cli.dev import until_stopped, with_http_port

    with (
        until_stopped(),
        WorkerGroup.for_roles(with_http_port(settings), roles or ROLES) as group,
        Supervisor(group.workers) as supervisor,
    ):
        supervisor.watch()


def _run_here(settings: Settings, role: str, siblings: dict[str, int]) -> NoReturn:
    import uvloop

    from pipeline.workers.process import work

    async def until_signalled() -> NoReturn:
        stop, status = asyncio.Event(), 0
        for each in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(each, stop.set)
        try:
            await work(settings, role, siblings, stop)
        except (SetupError, StoreError) as error:
            click.echo(f"Error: {error}", err=True)
            status = SETUP_ERROR_STATUS
        except Exception as error:
            logger.critical("The %s role failed with %s", role, for_log(error))
            status = 1
        sys.stderr.flush()
        os._exit(status)  # A thread that is still loading a model must not hold up the exit.

    uvloop.run(until_signalled())
    raise AssertionError("unreachable")
