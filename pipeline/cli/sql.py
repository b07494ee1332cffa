"""`turnstream sql`."""

import contextlib
import json
import sys
import urllib.error
import urllib.request
from typing import Any

import click
from clickhouse_connect.driver.exceptions import ClickHouseError
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from pipeline.cli.dev import direct
from pipeline.cli.options import with_settings
from pipeline.cli.wording import harmless, harmless_json, without_formulas
from pipeline.errors import SetupError
from pipeline.settings import Settings
from pipeline.stores.clickhouse.connection import archive_address, exclusive, folder_of, is_embedded
from pipeline.stores.clickhouse.queries import OutputFormat, Queries, QueryError
from pipeline.web.access import credentials


@click.command()
@with_settings
@click.argument("query")
@click.option("--header", is_flag=True, help="Start piped output with the columns' names.")
@click.option("--json", "as_json", is_flag=True, help="Print each row as a JSON object.")
def command(settings: Settings, query: str, header: bool, as_json: bool) -> None:
    """Query ClickHouse. The result is a table, or tab-separated text when piped.

    With - for QUERY, it is read from standard input.
    """
    if query == "-":
        query = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    try:
        if as_json:
            rows = _result(settings, query, "JSONEachRow").decode(errors="replace")
            sys.stdout.buffer.write(harmless_json(rows.encode()))
        elif sys.stdout.isatty():
            Console().print(_table(*run_query(settings, query)))
        else:
            output: OutputFormat = "TabSeparatedWithNames" if header else "TabSeparated"
            sys.stdout.buffer.write(without_formulas(_result(settings, query, output)))
    except QueryError as error:
        raise click.ClickException(str(error)) from None


def run_query(settings: Settings, query: str) -> tuple[list[str], list[list[Any]]]:
    """The columns' names and the rows. Raises `QueryError`."""
    result = json.loads(_result(settings, query, "JSONCompact"))
    return [column["name"] for column in result["meta"]], result["data"]


def _result(settings: Settings, query: str, output: OutputFormat) -> bytes:
    if is_embedded(settings):
        if (answer := _ask_archive(settings, query, output)) is not None:
            return answer
        if not folder_of(settings).is_dir():
            raise SetupError(
                f"There is no data in {settings.data_dir}: run `turnstream dev`, "
                "or set --data-dir or --clickhouse-url."
            )
    try:
        with exclusive(settings), contextlib.closing(Queries(settings)) as queries:
            return queries.run(query, output)
    except ClickHouseError:
        raise SetupError("Cannot reach ClickHouse: check --clickhouse-url.") from None


def _ask_archive(settings: Settings, query: str, output: OutputFormat) -> bytes | None:
    """None if no archive role holds the embedded ClickHouse."""
    if not (address := archive_address(settings)):
        return None
    url, body = f"{address}/v1/sql?format={output}", query.encode(errors="replace")
    try:
        with direct.open(urllib.request.Request(url, body, credentials(settings))) as response:
            answer: bytes = response.read()
            return answer
    except urllib.error.HTTPError as error:
        if error.code == 401:
            raise SetupError("The archive role refused the token: check --http-token.") from None
        is_ours = error.headers.get_content_type() == "application/json"
        raise QueryError(json.load(error)["error"] if is_ours else error.reason) from None
    except OSError:
        return None


def _table(columns: list[str], rows: list[list[Any]]) -> Table:
    headings = (Column(Text(harmless(name)), overflow="fold") for name in columns)
    table = Table(*headings, box=box.SIMPLE_HEAD, show_edge=False)
    for row in rows:
        table.add_row(*map(_cell, row))
    return table


def _cell(value: object) -> Text:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return Text(harmless(text), justify="right" if isinstance(value, int | float) else "left")
