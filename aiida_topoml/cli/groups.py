"""Command groups: one-line errors with status 2 for bad input, and commands discovered in a package."""

import contextlib
from collections.abc import Iterator
from importlib import import_module
from typing import Any

import click

from aiida_topoml.errors import InputError
from aiida_topoml.introspection import list_submodules


class BadInputError(click.ClickException):
    """An input error that is raised before any process is created."""

    exit_code = 2

    def __init__(self, message: str) -> None:
        super().__init__(" ".join(message.split()))


@contextlib.contextmanager
def _convert_input_errors() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise BadInputError(str(error)) from None
    except click.exceptions.NoArgsIsHelpError:
        raise
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        raise BadInputError(error.format_message() + hint) from None
    except OSError as error:
        if error.filename is None:
            raise
        raise BadInputError(
            f"{error.filename}: {error.strerror}. Check the path and its permissions."
        ) from None


class ErrorHandlingGroup(click.Group):
    """A command group that converts input errors to `BadInputError`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _convert_input_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _convert_input_errors():
            return super().invoke(ctx)


class PackageGroup(click.Group):
    """A group whose command NAME is the function NAME of the module `aiida_topoml.cli.GROUP.NAME`."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for name in list_submodules(f"{__package__}.{self.name}") if self.get_command(ctx, name)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        package = f"{__package__}.{self.name}"
        is_module = cmd_name in list_submodules(package)
        return getattr(import_module(f"{package}.{cmd_name}"), cmd_name, None) if is_module else None
