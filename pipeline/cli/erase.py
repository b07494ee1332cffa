"""`turnstream erase`."""

import asyncio

import click

from pipeline.cli.options import with_settings
from pipeline.cli.wording import harmless
from pipeline.client import Client, InvalidRecord
from pipeline.errors import SetupError
from pipeline.settings import Settings

_TIMEOUT_S = 60


@click.command()
@click.option("--session", "sessions", metavar="ID", multiple=True, help="A session to erase.")
@click.option(
    "--user", "users", metavar="ID", multiple=True, help="A user to erase, with every session."
)
@with_settings
def command(settings: Settings, sessions: tuple[str, ...], users: tuple[str, ...]) -> None:
    """Remove a session, or all of a user, from every store.

    Returns once Kafka has the request. The workers then carry it out, and it cannot be undone.
    """
    # Both together could be read as "this user's session", and would erase far more.
    if bool(sessions) == bool(users):
        raise click.UsageError("Give either --session or --user.")
    kind, names = ("session", sessions) if sessions else ("user", users)
    if not all(name.strip() for name in names):
        raise click.UsageError(f"--{kind} is empty.")
    try:
        asyncio.run(asyncio.wait_for(_erase(settings, kind, names), _TIMEOUT_S))
    except InvalidRecord as error:
        raise SetupError(f"--{kind} is not valid: {error.reason}.") from None
    except TimeoutError:
        raise SetupError("Kafka stopped answering: run the command again.") from None


async def _erase(settings: Settings, kind: str, names: tuple[str, ...]) -> None:
    async with Client(settings) as client:
        for name in names:
            await client.send({"type": "erase", f"{kind}_id": name})
            print(f"Asked to erase {kind} {harmless(name)}.")
