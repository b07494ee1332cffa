"""Gives a command every setting as a flag."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from pydantic import SecretStr
from pydantic.fields import FieldInfo

from pipeline.cli.logs import log_to_stderr
from pipeline.errors import InvalidRecord
from pipeline.settings import Settings
from pipeline.settings.loading import flag_of, load_settings

_METAVARS: dict[object, str] = {int: "N", float: "N", Path: "FOLDER", Path | None: "FILE"}


def tenant_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option("--tenant", metavar="ID", callback=_checked_tenant, help=help)


def _checked_tenant(
    context: click.Context, option: click.Parameter, tenant: str | None
) -> str | None:
    """An empty one, as from a variable that is not set, must not fall back to no tenant."""
    from pipeline.decoding.fields import tenant_of

    try:
        if tenant is not None and not tenant_of(tenant):
            raise click.BadParameter("it is empty.")
    except InvalidRecord as error:
        raise click.BadParameter(f"{error.reason}.") from None
    return tenant


def with_settings(run: Callable[..., Any]) -> Callable[..., Any]:
    """Goes under `@click.command()`. The command gets `Settings` as its first argument."""

    @functools.wraps(run)
    def with_loaded_settings(config: Path | None, **arguments: Any) -> Any:
        flags = {name: arguments.pop(name) for name in Settings.model_fields}
        settings = load_settings({k: v for k, v in flags.items() if v not in (None, ())}, config)
        log_to_stderr(settings.log_level)
        return run(settings, **arguments)

    # click lists these last to first, so the command's own options lead its help.
    own = getattr(run, "__click_params__", [])
    vars(with_loaded_settings)["__click_params__"] = [*reversed(_options()), *own]
    return with_loaded_settings


def command_first(ctx: click.Context, args: list[str]) -> list[str]:
    """Move the settings that come before a command's name to just after it."""
    parser = click.Command(None, params=_options()).make_parser(ctx)
    _, rest, _ = parser.parse_args(list(args))
    if not rest:
        ctx.fail("Missing command.")
    return [rest[0], *args[: -len(rest)], *rest[1:]]


def choices_of(field: FieldInfo) -> tuple[str, ...]:
    return get_args(field.annotation) if get_origin(field.annotation) is Literal else ()


def default_of(field: FieldInfo) -> str:
    """The default as one would type it, or nothing if it is empty."""
    default = field.default
    if isinstance(default, SecretStr) or default in (None, []):
        return ""
    return str(default).lower() if isinstance(default, bool) else str(default)


def _options() -> list[click.Parameter]:
    config = click.Option(
        ["--config"],
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="Settings in TOML.  [default: turnstream.toml]",
    )
    return [config, *(_option(name, field) for name, field in Settings.model_fields.items())]


def _option(name: str, field: FieldInfo) -> click.Option:
    """Values stay text, so that `Settings` alone judges them wherever they come from."""
    flag, text = flag_of(name), field.description or ""
    if default := default_of(field):
        text += f"  [default: {default}]"
    if field.annotation is bool:
        return click.Option([f"{flag}/--no-{flag[2:]}"], default=None, help=text)
    if get_origin(field.annotation) is list:
        return click.Option([flag], multiple=True, help=f"{text} Repeat the flag for each.")
    metavar = "|".join(choices_of(field)) or _METAVARS.get(field.annotation, "TEXT")
    return click.Option([flag], metavar=metavar, help=text)
