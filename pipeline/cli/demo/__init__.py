"""`turnstream demo`."""

import asyncio
import tempfile
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import click
from pydantic import SecretStr

from pipeline.cli.demo.play import play
from pipeline.cli.demo.screen import Screen
from pipeline.cli.dev import running_pipeline, until_stopped
from pipeline.cli.options import with_settings
from pipeline.local.servers import free_port
from pipeline.settings import Settings

# Small enough for a short chat to outgrow.
_BUDGET = 1000


@click.command()
@with_settings
def command(settings: Settings) -> None:
    """Play a support chat and a voice call through a local pipeline, and show what it did.

    It needs no API key. It runs on servers of its own, on free ports, and stops them afterwards.
    Its data is deleted, unless --data-dir is set. The budget is 1,000 tokens unless it is set.
    """
    keeps_data = "data_dir" in settings.model_fields_set
    run = uuid.uuid4().hex[:6]
    with until_stopped(), _of_its_own(settings) as settings:
        screen = Screen(settings)
        screen.opening()
        with running_pipeline(settings) as running:
            screen.ready(running.settings)
            chat = asyncio.run(play(running, "support_chat", run, screen.console))
            screen.support_chat(chat)
            call = asyncio.run(play(running, "voice_call", run, screen.console))
            screen.voice_call(call)
            screen.report(run)
        screen.closing(keeps_data)
        return
    raise KeyboardInterrupt


@contextmanager
def _of_its_own(settings: Settings) -> Iterator[Settings]:
    """Made-up conversations must not reach real servers, nor the demo collide with `dev`."""
    with ExitStack() as cleanup:
        defaults: dict[str, Any] = {
            "budget": _BUDGET,
            "data_dir": Path(cleanup.enter_context(tempfile.TemporaryDirectory("-turnstream"))),
            "kafka_port": free_port(),
            "redis_port": free_port(),
            "http_port": 0,
            "log_level": "error",
        }
        unset = {k: v for k, v in defaults.items() if k not in settings.model_fields_set}
        local = {
            "kafka_brokers": "",
            "kafka_tls": False,
            "kafka_sasl": "none",
            "redis_url": SecretStr(""),
            "clickhouse_url": SecretStr(""),
        }
        yield settings.model_copy(update=unset | local)
