"""Starting the daemon of the loaded profile."""

import click
from aiida.engine.daemon import client
from aiida.manage import get_manager

from aiida_topoml.aiida_internals import select_environment_verdi
from aiida_topoml.cli.profiles import lock_configuration
from aiida_topoml.cli.shell import format_command
from aiida_topoml.errors import require


def is_daemon_running() -> bool:
    """Return whether the daemon's process exists, even if it is too busy to answer."""
    try:
        client.get_daemon_client().get_status()
    except client.DaemonException as error:
        return isinstance(error, client.DaemonTimeoutException)
    return True


def ensure_daemon() -> None:
    """Start the daemon unless it is running."""
    profile = get_manager().get_profile()
    assert profile is not None
    require(
        profile.process_control_backend,
        f"The profile {profile.name!r} has no broker, so nothing can be submitted: drop --submit, "
        "or run `verdi profile configure-broker core.zeromq`.",
    )
    select_environment_verdi()
    with lock_configuration():
        if not is_daemon_running():
            try:
                client.get_daemon_client().start_daemon(timeout=60)
            except client.DaemonException as error:
                raise click.ClickException(f"The daemon did not start: {error}") from None
            click.echo(f"Started the daemon; `{format_command('verdi')} daemon stop` stops it.", err=True)
