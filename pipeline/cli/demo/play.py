"""Sends one of the demo's conversations, a turn at a time, as an application would."""

import asyncio
import json
from importlib.resources import files

from rich.console import Console
from rich.progress import track

from pipeline.cli.dev import RunningPipeline
from pipeline.cli.sql import run_query
from pipeline.client import Client, Context
from pipeline.errors import SetupError
from pipeline.settings import Settings

_TIMEOUT_S = 90
_PAUSE_S = 0.5


async def play(running: RunningPipeline, name: str, run: str, console: Console) -> Context:
    """Returns the last context, once ClickHouse has it."""
    lines = files(__package__).joinpath(f"{name}.jsonl").read_bytes().splitlines()
    settings, shown = running.settings, console.is_terminal
    try:
        async with Client(settings) as client:
            for line in track(lines, "Sending", console=console, transient=True, disable=not shown):
                record = json.loads(line)
                record["session_id"] += f"-{run}"
                if "role" not in record:
                    await client.send(record)
                    continue
                context = await client.send_and_wait(record, timeout_s=_TIMEOUT_S)
                # A summary is on its way. People are slow enough for it, and a script is not.
                if {"summary", "summary_pending"} & set(context["degraded"]):
                    await asyncio.sleep(_PAUSE_S)
        async with asyncio.timeout(_TIMEOUT_S):
            while not await asyncio.to_thread(_is_archived, settings, context):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
    except TimeoutError:
        running.supervisor.check()
        raise SetupError("The pipeline stopped answering: try --log-level info.") from None
    return context


def _is_archived(settings: Settings, context: Context) -> bool:
    session = f"session_id = '{context['session_id']}'"
    _, rows = run_query(
        settings,
        f"SELECT 1 FROM contexts WHERE {session} AND version = {context['version']} "
        f"UNION ALL SELECT 1 FROM turns WHERE {session} AND turn_id = '{context['last_turn_id']}'",
    )
    return len(rows) == 2
