"""`turnstream dead-letters`.

It reads ClickHouse and not the dead-letter topic, which still holds what has been erased.
"""

import asyncio
import base64
import re
import sys
from typing import Any, NamedTuple

import click
import msgspec
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pipeline.cli.options import tenant_option, with_settings
from pipeline.cli.sql import run_query
from pipeline.cli.wording import counted, harmless, harmless_json, one_line
from pipeline.client import Client, InvalidRecord
from pipeline.decoding import decode
from pipeline.errors import SetupError
from pipeline.records.events import Erase, EraseUser, NewTurn, Rewind
from pipeline.records.parsing import parse_json
from pipeline.settings import Settings
from pipeline.stores.clickhouse.queries import QueryError

_POSITION = re.compile(r"[0-9]+-[0-9]+")
_MOST_IN_TABLE = 50
_PATIENCE_S = 60


class _Letter(NamedTuple):
    position: str
    produced_at: str
    tenant_id: str
    session_id: str
    field: str
    reason: str
    original: bytes

    @property
    def text(self) -> str:
        return self.original.decode(errors="replace")


@click.command()
@click.argument("positions", metavar="[POSITION]...", nargs=-1)
@click.option("--session", metavar="ID", help="Only this session's.")
@tenant_option("Only this tenant's, or the tenant of --session.")
@click.option("--reason", metavar="TEXT", help="Only those whose reason holds this text.")
@click.option("--originals", is_flag=True, help="Print the records alone, to mend and `send`.")
@click.option("--resend", is_flag=True, help="Send them to the pipeline again.")
@with_settings
def command(
    settings: Settings,
    positions: tuple[str, ...],
    session: str | None,
    tenant: str | None,
    reason: str | None,
    originals: bool,
    resend: bool,
) -> None:
    """List the records that were refused, and send them again.

    A POSITION is a record's partition and offset as the list shows them, such as 2-1041. The list
    is a table on a terminal, and JSON Lines in a pipe.
    """
    if originals and resend:
        raise click.UsageError("Give either --originals or --resend.")
    if resend and not (positions or session or tenant or reason):
        raise click.UsageError("Say what to resend: positions, --session, --tenant or --reason.")
    if wrong := [position for position in positions if not _POSITION.fullmatch(position)]:
        raise click.UsageError(f"{wrong[0]} is not a position, such as 2-1041.")
    as_table = sys.stdout.isatty() and not (originals or resend)
    letters = _find(
        settings, positions, session, tenant, reason, _MOST_IN_TABLE if as_table else None
    )
    if missing := sorted(set(positions) - {letter.position for letter in letters}):
        raise click.ClickException(f"No dead letter matches {missing[0]}.")
    if not letters:
        click.echo("No dead letters.", err=True)
    elif resend:
        sys.exit(0 if asyncio.run(_resend(settings, letters, bool(positions))) else 1)
    elif as_table:
        Console().print(_table(letters))
    else:
        for letter in letters:
            _print_line(letter, originals)


def _find(
    settings: Settings,
    positions: tuple[str, ...],
    session: str | None,
    tenant: str | None,
    reason: str | None,
    most: int | None,
) -> list[_Letter]:
    """The newest that match, oldest first."""
    conditions = ["true"]
    if positions:
        conditions.append(f"place IN ({', '.join(map(_literal, positions))})")
    if session is not None:
        conditions.append(f"session_id = {_literal(session)}")
    if tenant or session is not None:
        conditions.append(f"tenant_id = {_literal(tenant or '')}")
    if reason:
        conditions.append(f"positionCaseInsensitive(reason, {_literal(reason)}) > 0")
    query = (
        "SELECT concat(partition, '-', offset) AS place, produced_at, tenant_id, session_id, "
        "field, reason, base64Encode(original) "
        f"FROM dead_letters WHERE {' AND '.join(conditions)} "
        f"ORDER BY produced_at DESC, partition DESC, offset DESC {f'LIMIT {most}' if most else ''}"
    )
    try:
        _, rows = run_query(settings, query)
    except QueryError as error:
        raise click.ClickException(str(error)) from None
    return [_Letter._make([*row[:-1], base64.b64decode(row[-1])]) for row in reversed(rows)]


def _literal(text: str) -> str:
    return f"unhex('{text.encode(errors='replace').hex()}')"


def _table(letters: list[_Letter]) -> Table:
    table = Table(
        Column("position", no_wrap=True),
        Column("produced (UTC)", no_wrap=True),
        *(Column(name, overflow="fold") for name in ("session", "why", "record")),
        box=box.SIMPLE_HEAD,
        show_edge=False,
    )
    for letter in letters:
        why = f"{letter.field}: {letter.reason}" if letter.field else letter.reason
        session = " / ".join(filter(None, (letter.tenant_id, letter.session_id)))
        cells = letter.position, letter.produced_at[:19], session, why, letter.text
        table.add_row(*(Text(one_line(cell, 100)) for cell in cells))
    if len(letters) == _MOST_IN_TABLE:
        table.caption = f"The newest {_MOST_IN_TABLE}. A pipe gets them all."
    return table


def _print_line(letter: _Letter, originals: bool) -> None:
    if not originals:
        line = harmless_json(msgspec.json.encode(letter._asdict() | {"original": letter.text}))
    elif sys.stdout.isatty():
        line = harmless(" ".join(letter.text.splitlines())).encode()
    else:
        line = b" ".join(letter.original.splitlines())
    sys.stdout.buffer.write(line + b"\n")


async def _resend(settings: Settings, letters: list[_Letter], by_position: bool) -> bool:
    """Whether all were sent."""
    sent = 0
    async with Client(settings) as client:
        for letter in letters:
            try:
                await asyncio.wait_for(client.send(_record(letter, by_position)), _PATIENCE_S)
                sent += 1
            except InvalidRecord as error:
                click.echo(f"{letter.position}: not sent: {harmless(str(error))}", err=True)
            except TimeoutError:
                raise SetupError("Kafka stopped answering: run the command again.") from None
    click.echo(f"Resent {sent:,} of {counted(len(letters), 'dead letter')}.", err=True)
    return sent == len(letters)


def _record(letter: _Letter, by_position: bool) -> dict[str, Any]:
    event = decode(letter.original)
    record: dict[str, Any] = parse_json(letter.original)
    if isinstance(event, Erase | EraseUser | Rewind) and not by_position:
        raise InvalidRecord("it would also erase all that came since, so name its position")
    # With an id, a turn counts once however often it is resent.
    if isinstance(event, NewTurn) and event.turn_id is None:
        record["turn_id"] = f"resent-{letter.position}"
    return record
