"""Reads records from the files that `send` and `replay` take, and reports those refused."""

import io
import select
import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, TextIO, TypeVar, cast

import click
import msgspec

from pipeline.cli.json_input import JsonValue, parsed, values
from pipeline.errors import InvalidRecord, SetupError
from pipeline.records.parsing import parse_json
from pipeline.speech.vendors.adapter import VENDORS, SpeechAdapter

_Command = TypeVar("_Command", bound=Callable[..., Any])
_SHARED_BY_MESSAGES = ("user_id", "metadata")


class FileRecord(NamedTuple):
    place: str
    line: int
    record: bytes


def file_options(command: _Command) -> _Command:
    """FILE, `--session` and `--from`: the arguments of `RecordFile`."""
    for decorate in (
        click.option(
            "--from",
            "vendor",
            type=click.Choice(VENDORS, case_sensitive=False),
            help="FILE holds this speech recogniser's own events.",
        ),
        click.option("--session", metavar="ID", help="The session, where FILE names none."),
        click.argument("file", type=click.Path(allow_dash=True)),
    ):
        command = decorate(command)
    return command


class RecordFile:
    def __init__(self, file: str, session: str | None, vendor: str | None) -> None:
        self.refused = 0
        self._file = file
        self._session = session
        self._name = session or ("stdin" if file == "-" else Path(file).stem)
        self._adapter = SpeechAdapter(vendor, self._name) if vendor else None
        self._unnamed_conversations = 0

    def refuse(self, place: str, reason: object) -> None:
        self.refused += 1
        print(f"{place}: {reason}", file=sys.stderr)

    @contextmanager
    def entries(
        self, show_progress: bool, before_waiting: Callable[[], None] | None = None
    ) -> Iterator[Iterator[FileRecord]]:
        """`before_waiting` is called whenever a pipe has nothing more to give for now."""
        with ExitStack() as opened:
            try:
                source: Any = opened.enter_context(click.open_file(self._file, "rb"))
            except OSError as error:
                raise SetupError(f"Cannot read {self._file}: {error.strerror}.") from None
            is_file = self._file != "-" and Path(self._file).is_file()
            if before_waiting and not is_file:
                source = _Pipe(source, before_waiting)
            entries = self._read(source)
            if show_progress and is_file:
                entries = opened.enter_context(_progress(Path(self._file)))(entries)
            yield entries

    def _read(self, source: BinaryIO) -> Iterator[FileRecord]:
        value = None
        for value in values(source):
            for place, record in self._records_of(value):
                yield FileRecord(place, value.line, record)
        if value is None:
            print("The input is empty.", file=sys.stderr)

    def _records_of(self, value: JsonValue) -> Iterator[tuple[str, bytes]]:
        place, item = f"line {value.line}", parsed(value.raw)
        if self._adapter:
            yield from self._speech(self._adapter, place, value.raw, item)
        elif _is_conversation(item):
            yield from self._conversation(place, item)
        elif _lacks_session(item) and (self._session or value.listed):
            yield place, _encode({**item, "session_id": self._name})
        else:
            yield place, value.raw

    def _speech(
        self, adapter: SpeechAdapter, place: str, raw: bytes, item: Any
    ) -> Iterator[tuple[str, bytes]]:
        events = _numbered(place, "event", item) if isinstance(item, list) else [(place, item)]
        for where, event in events:
            try:
                turns = adapter.turns(parse_json(raw) if item is None else event)
            except InvalidRecord as error:
                self.refuse(where, error)
            else:
                yield from ((where, _encode(turn)) for turn in turns)

    def _conversation(self, place: str, item: Any) -> Iterator[tuple[str, bytes]]:
        if isinstance(item, list) and all(map(_holds_messages, item)):
            for where, conversation in _numbered(place, "conversation", item):
                yield from self._conversation(where, conversation)
            return
        whole = {"messages": item} if isinstance(item, list) else item
        shared = {key: whole[key] for key in _SHARED_BY_MESSAGES if key in whole}
        session = self._next_name() if _lacks_session(whole) else whole["session_id"]
        messages = _numbered(place, "message", whole["messages"])
        if whole.get("system"):
            messages.insert(0, (place, {"role": "system", "content": whole["system"]}))
        for where, message in messages:
            if _lacks_session(message):
                message = {**shared, **message, "session_id": session}
            yield where, _encode(message)

    def _next_name(self) -> str:
        self._unnamed_conversations += 1
        count = self._unnamed_conversations
        return self._name if count == 1 else f"{self._name}-{count}"


class _Pipe(io.RawIOBase):
    def __init__(self, source: io.BufferedReader, before_waiting: Callable[[], None]) -> None:
        self._source = source
        self._before_waiting = before_waiting

    def readable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        with suppress(io.UnsupportedOperation):
            if not select.select([self._source], [], [], 0)[0]:
                self._before_waiting()
        return self._source.read1(size)


def _encode(record: object) -> bytes:
    try:
        return msgspec.json.encode(record)
    except RecursionError:
        raise SetupError("The input is nested too deep to read.") from None


def _numbered(place: str, noun: str, items: list[Any]) -> list[tuple[str, Any]]:
    return [(f"{place}, {noun} {number}", item) for number, item in enumerate(items, 1)]


def _is_conversation(item: object) -> bool:
    if isinstance(item, list):
        return any(isinstance(each, dict) or _holds_messages(each) for each in item)
    return _holds_messages(item)


def _holds_messages(item: object) -> bool:
    if isinstance(item, dict):
        return isinstance(item.get("messages"), list) and "role" not in item
    return isinstance(item, list) and any(isinstance(each, dict) for each in item)


def _lacks_session(item: Any) -> bool:
    if not isinstance(item, dict) or item.get("session_id") is not None:
        return False
    erases_a_user = "user_id" in item and str(item.get("type")).strip().lower() == "erase"
    return not erases_a_user


@contextmanager
def _progress(file: Path) -> Iterator[Callable[[Iterator[FileRecord]], Iterator[FileRecord]]]:
    from tqdm import tqdm
    from tqdm.contrib import DummyTqdmFile

    with file.open("rb") as source:
        lines = sum(1 for _ in source)
    layout = "{l_bar}{bar}| {remaining}" if lines > 1 else "{desc}"
    # Left to itself, tqdm draws nothing on a terminal that reports no size.
    columns, rows = shutil.get_terminal_size()
    with (
        tqdm(total=lines, bar_format=layout, leave=False, ncols=columns - 1, nrows=rows) as bar,
        # What is said of a record then stands above the bar.
        redirect_stderr(cast(TextIO, DummyTqdmFile(sys.stderr))),
    ):

        def track(entries: Iterator[FileRecord]) -> Iterator[FileRecord]:
            for count, entry in enumerate(entries, 1):
                bar.set_description_str(f"{count:,} records", refresh=False)
                bar.update(entry.line - bar.n)
                yield entry
            bar.refresh()

        yield track
