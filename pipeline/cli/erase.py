"""`turnstream erase`."""

import asyncio

import click

from pipeline.cli.options import tenant_option, with_settings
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
@tenant_option("The tenant of the sessions or the users.")
@click.option("--all", "whole_tenant", is_flag=True, help="Erase all of --tenant.")
@with_settings
def command(
    settings: Settings,
    sessions: tuple[str, ...],
    users: tuple[str, ...],
    tenant: str | None,
    whole_tenant: bool,
) -> None:
    """Remove a session, a user or a whole tenant from every store.

    Returns once Kafka has the request. The workers then carry it out, and it cannot be undone.
    """
    # Both together could be read as "this user's session", and would erase far more.
    if bool(sessions) + bool(users) + whole_tenant != 1 or (whole_tenant and not tenant):
        raise click.UsageError("Give either --session or --user, or --tenant with --all.")
    kind, names = ("session", sessions) if sessions else ("user", users)
    if whole_tenant and tenant:
        kind, names = "tenant", (tenant,)
    if not all(name.strip() for name in names):
        raise click.UsageError(f"--{kind} is empty.")
    try:
        asyncio.run(asyncio.wait_for(_erase(settings, tenant, kind, names), _TIMEOUT_S))
    except InvalidRecord as error:
        raise SetupError(f"--{kind} is not valid: {error.reason}.") from None
    except TimeoutError:
        raise SetupError("Kafka stopped answering: run the command again.") from None


async def _erase(settings: Settings, tenant: str | None, kind: str, names: tuple[str, ...]) -> None:
    async with Client(settings) as client:
        for name in names:
            await client.send(
                {"type": "erase", "tenant_id": tenant, f"{kind}_id": name, "all": kind == "tenant"}
            )
            print(f"Asked to erase {kind} {harmless(name)}.")
