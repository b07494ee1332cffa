"""`turnstream tail`."""

import asyncio
import sys

import click
import msgspec

from pipeline.cli.context_text import headline, newest_message
from pipeline.cli.options import tenant_option, with_settings
from pipeline.cli.wording import harmless, harmless_json
from pipeline.kafka.reader import following
from pipeline.kafka.topics import Topics
from pipeline.records.keys import join_key, split_key
from pipeline.settings import Settings


@click.command()
@click.option("--session", metavar="ID", help="Only this session's contexts.")
@tenant_option("Only this tenant's contexts, or the tenant of --session.")
@click.option("--from-beginning", is_flag=True, help="Start with the contexts that Kafka holds.")
@with_settings
def command(
    settings: Settings, session: str | None, tenant: str | None, from_beginning: bool
) -> None:
    """Follow contexts as they are published, until Ctrl-C.

    On a terminal each is summed up. In a pipe each is printed whole, as JSON Lines.
    """
    asyncio.run(_follow(settings, session, tenant, from_beginning))


async def _follow(
    settings: Settings, session: str | None, tenant: str | None, from_beginning: bool
) -> None:
    topic = Topics(settings.namespace).context
    wanted = join_key(tenant, session or "").encode(errors="replace")
    show = _show_readably if sys.stdout.isatty() else _show_as_json
    async with following(settings, topic, from_beginning=from_beginning) as consumer:
        if sys.stderr.isatty():
            print(f"Following {topic}. Ctrl-C stops.", file=sys.stderr)
        while True:
            for records in (await consumer.getmany(timeout_ms=1000)).values():
                for record in records:
                    key = record.key or b""
                    if not (key.startswith(wanted) if session is None else key == wanted):
                        continue
                    if record.value is None:
                        of, name = split_key(key.decode(errors="replace"))
                        name = harmless(f"{name} of tenant {of}" if of else name)
                        print(f"Session {name} was erased.", file=sys.stderr)
                    else:
                        show(record.value)
            sys.stdout.flush()


def _show_as_json(context: bytes) -> None:
    sys.stdout.buffer.write(harmless_json(context) + b"\n")


def _show_readably(value: bytes) -> None:
    context = msgspec.json.decode(value)
    click.secho(headline(context), bold=True)
    if line := newest_message(context):
        click.echo(f"  {line}")
