"""Loading AiiDA profiles, and looking up nodes, computers and codes by identifier."""

from typing import Any

import aiida
import click
from aiida import orm
from aiida.common import exceptions
from aiida.manage.configuration import create_profile, get_config, reset_config
from aiida.manage.configuration.settings import AiiDAConfigDir
from aiida.plugins import BrokerFactory
from filelock import FileLock

from aiida_topoml.errors import InputError, require

DEFAULT_PROFILE_NAME = "topoml"


def lock_configuration() -> FileLock:
    """Return a lock that keeps concurrent commands from creating a profile or starting a daemon twice."""
    return FileLock(AiiDAConfigDir.get() / "topoml.lock")


def _create_first_profile(name: str) -> None:
    config = get_config()
    create_profile(
        config,
        name=name,
        email="aiida@localhost",
        storage_backend="core.sqlite_dos",
        storage_config={},
        broker_backend="core.zeromq",
        broker_config=BrokerFactory("core.zeromq").get_default_config(),
    )
    config.set_option("runner.poll.interval", 1, scope=name)
    config.set_default_profile(name)
    config.store()
    click.echo(f"Created the AiiDA profile '{name}' (SQLite, ZeroMQ) in {config.dirpath}.", err=True)


def load_profile(name: str | None, *, create: bool = True) -> None:
    """Load the profile `name`, or the default one.

    :param create: Whether to create a profile that needs no services, if there is no profile at all.
    """
    with lock_configuration():  # Another command may be creating the profile.
        if not get_config(create=True).profile_names:
            reset_config()  # The configuration may have been read before the lock was acquired.
        if not get_config().profile_names:
            require(create, "There is no AiiDA profile, and so no node, yet: start with `aiida-topoml demo`.")
            _create_first_profile(name or DEFAULT_PROFILE_NAME)
    config = get_config()
    name = name or config.default_profile_name
    require(
        name in config.profile_names,
        (f"There is no profile {name!r}" if name else "No profile is the default")
        + f": give --profile with one of {', '.join(config.profile_names)}.",
    )
    aiida.load_profile(name, allow_switch=True)


def find_node(identifier: str, *node_types: type[orm.Node]) -> Any:
    """Return the node with this PK, UUID or label, which must have one of `node_types`."""
    remedy = "`verdi data topoml list` shows the nodes"
    try:
        node = orm.load_node(identifier)
    except exceptions.NotExistent, ValueError, OverflowError:
        raise InputError(f"There is no node {identifier!r} in this profile: {remedy}.") from None
    except exceptions.MultipleObjectsError:
        raise InputError(f"Several nodes match {identifier!r}: give the PK; {remedy}.") from None
    names = " or ".join(node_type.__name__ for node_type in node_types)
    require(
        isinstance(node, node_types),
        f"Node {identifier} is a {type(node).__name__}, not a {names}: {remedy}.",
    )
    return node


def find_computer(label: str) -> orm.Computer:
    """Return the computer with this label."""
    try:
        return orm.load_computer(label)
    except exceptions.NotExistent, ValueError:
        raise InputError(f"There is no computer {label!r}: `verdi computer list` shows them.") from None


def find_code(identifier: str) -> orm.AbstractCode:
    """Return the code with this PK, UUID or label."""
    try:
        return orm.load_code(identifier)
    except exceptions.NotExistent, exceptions.MultipleObjectsError, ValueError:
        raise InputError(f"{identifier!r} names no single code: `verdi code list` shows them.") from None
