"""`turnstream send`."""

import asyncio
import sys
from contextlib import AsyncExitStack
from typing import Self

import click

from pipeline.cli.options import with_settings
from pipeline.cli.record_file import FileRecord, RecordFile, file_options
from pipeline.cli.wording import counted
from pipeline.client.connection import key_of, writing
from pipeline.decoding import claimed_ids, decode
from pipeline.errors import InvalidRecord, SetupError
from pipeline.kafka.producer import Outgoing
from pipeline.kafka.topics import Topics
from pipeline.settings import Settings

_BATCH_BYTES = 2**20
_SEND_TIMEOUT_S = 60


@click.command()
@file_options
@with_settings
def command(settings: Settings, file: str, session: str | None, vendor: str | None) -> None:
    """Send a file of records to the pipeline.

    FILE is JSON Lines of records, a JSON array of messages, CSV, or a ShareGPT or fine-tuning file,
    and - is standard input. A record that is not valid goes to standard error with its line, and
    makes the exit status 1. It is still sent, so that it lands in the dead-letter topic.
    """
    records = RecordFile(file, session, vendor)
    upload = _Upload(settings, records)
    with records.entries(sys.stderr.isatty(), before_waiting=upload.flush) as entries, upload:
        for entry in entries:
            upload.add(entry)
        upload.flush()
    topics = Topics(settings.namespace)
    report = f"Sent {counted(upload.sent, 'record')} to {topics.turns}."
    if upload.invalid:
        report += f" Not valid, and so bound for {topics.dead_letters}: {upload.invalid:,}."
    if unsent := records.refused - upload.invalid:
        report += f" Not sent: {unsent:,}."
    print(report, file=sys.stderr)
    if records.refused:
        sys.exit(1)


class _Upload:
    def __init__(self, settings: Settings, records: RecordFile) -> None:
        self.sent = self.invalid = 0
        self._settings = settings
        self._records = records
        self._runner = asyncio.Runner()
        self._connection = AsyncExitStack()
        self._batch: list[Outgoing] = []
        self._batch_bytes = 0
        self._batch_start = ""

    def __enter__(self) -> Self:
        try:
            self._writer = self._runner.run(
                self._connection.enter_async_context(writing(self._settings))
            )
        except BaseException:
            self._runner.close()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        with self._runner:
            self._runner.run(self._connection.aclose())

    def add(self, entry: FileRecord) -> None:
        try:
            key, fault = key_of(decode(entry.record)), None
        except InvalidRecord as error:
            key, fault = claimed_ids(entry.record)[0], error
        try:
            self._batch.append(self._writer.prepare(key, entry.record))
        except InvalidRecord as error:
            self._records.refuse(entry.place, error)
            return
        if fault:
            self.invalid += 1
            self._records.refuse(entry.place, fault)
        self._batch_start = self._batch_start or entry.place
        self._batch_bytes += len(entry.record)
        if self._batch_bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        try:
            self._runner.run(asyncio.wait_for(self._writer.write(self._batch), _SEND_TIMEOUT_S))
        except TimeoutError:
            raise SetupError(
                f"Kafka stopped answering: all before {self._batch_start} was sent, "
                "and the rest may not have been."
            ) from None
        self.sent += len(self._batch)
        self._batch, self._batch_bytes, self._batch_start = [], 0, ""
