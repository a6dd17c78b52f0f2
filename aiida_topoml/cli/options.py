"""Options and parameter types that many commands share."""

import functools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from aiida_topoml.errors import require

type Decorator = Callable[[Any], Any]

INPUT_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT_FILE = click.Path(dir_okay=False, path_type=Path)
FORCE = click.option("-f", "--force", is_flag=True, help="Overwrite the file if it exists.")
PROFILE = click.option(
    "-p", "--profile", metavar="NAME", help="The AiiDA profile. One is created if there is none."
)


def check_output_path(path: Path, force: bool) -> None:
    """Reject a path whose parent directory is missing, or that exists unless `force` is set."""
    require(
        force or not path.exists(), f"{path} exists: add --force to overwrite it, or choose another name."
    )
    require(path.parent.is_dir(), f"There is no directory {path.parent}: create it, or write elsewhere.")


def is_node_identifier(argument: str) -> bool:
    """Return whether an argument is a PK or UUID. An existing file of that name takes precedence."""
    return bool(re.fullmatch(r"\d+|[0-9a-f]{8}[0-9a-f-]*", argument)) and not Path(argument).exists()


def combine_options(*decorators: Decorator) -> Decorator:
    """Return one decorator that adds the options in the given order."""
    return lambda command: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), command)
