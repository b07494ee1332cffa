"""`turnstream replay`."""

import asyncio
import contextlib
import sys

import click
import msgspec

from pipeline.cli.options import with_settings
from pipeline.cli.record_file import RecordFile, file_options
from pipeline.cli.wording import harmless_json
from pipeline.errors import InvalidRecord
from pipeline.records.outbound import Context
from pipeline.settings import Settings


@click.command()
@file_options
@with_settings
def command(settings: Settings, file: str, session: str | None, vendor: str | None) -> None:
    """Turn a file of records into contexts, with no servers.

    FILE is JSON Lines of records, a JSON array of messages, CSV, or a ShareGPT or fine-tuning file,
    and - is standard input. Contexts are printed as JSON Lines. A refused record goes to standard
    error with its line, and makes the exit status 1.
    """
    records = RecordFile(file, session, vendor)
    # Unlike `asyncio.run`, this lets Ctrl-C interrupt a read from a pipe or a terminal.
    with contextlib.closing(asyncio.new_event_loop()) as loop:
        loop.run_until_complete(_replay(settings, records))
    if records.refused:
        sys.exit(1)


async def _replay(settings: Settings, records: RecordFile) -> None:
    from pipeline.engine.replay import Replay

    place = ""

    def report_dropped(reason: str) -> None:
        print(f"{place}: speech dropped: {reason}", file=sys.stderr)

    with records.entries(show_progress=sys.stderr.isatty() and not sys.stdout.isatty()) as entries:
        async with Replay(settings, on_dropped_speech=report_dropped) as replay:
            for place, _, record in entries:
                try:
                    _print(await replay.feed(record))
                except InvalidRecord as error:
                    records.refuse(place, error)
            _print(await replay.finish())


def _print(contexts: list[Context]) -> None:
    for context in contexts:
        sys.stdout.buffer.write(harmless_json(msgspec.json.encode(context)) + b"\n")
    sys.stdout.buffer.flush()
