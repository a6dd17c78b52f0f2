"""Running or submitting a WorkChain for a command, and printing its result."""

import contextlib
import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import click

from aiida_topoml.cli.options import INPUT_FILE, PROFILE, combine_options
from aiida_topoml.cli.settings_options import SettingValue, pop_setting_values
from aiida_topoml.cli.shell import format_command
from aiida_topoml.errors import require

type Summary = tuple[
    dict[str, Any], list[str]
]  # the keys of --json, and the lines that are printed without it


@dataclass
class Launcher:
    """The common options of a command that launches a WorkChain, and the values of its generated options."""

    profile: str | None = None
    protocol: str = "balanced"
    overrides: Path | None = None
    code: str | None = None
    submit: bool = False
    as_json: bool = False
    setting_values: list[SettingValue] = field(default_factory=list)
    workchain: Any = None  # set by `configure`
    _merged_overrides: dict[str, Any] = field(default_factory=dict)
    _file_nodes: dict[Path, Any] = field(default_factory=dict)

    def get_flags(self, *sections: str) -> list[str]:
        """Return the generated options that the user gave for any of `sections`."""
        return [given.flag for given in self.setting_values if set(given.sections) & set(sections)]

    def configure(self, entry_point: str, **sections: dict[str, Any]) -> dict[str, Any]:
        """Select the WorkChain, and return its validated settings by section. It needs no profile.

        Options take precedence over `sections`, those over the overrides file, and that over the protocol.

        :param entry_point: The WorkChain's entry point, such as "topoml.label".
        :param sections: Further values by section. Those that are None are ignored.
        """
        from aiida.plugins import WorkflowFactory

        from aiida_topoml.io.yaml import read_yaml
        from aiida_topoml.workflows.protocols import merge_overrides

        self.workchain = WorkflowFactory(entry_point)
        self._merged_overrides = merge_overrides(
            read_yaml(self.overrides) if self.overrides else None,
            *(
                {section: {key: value}}
                for section in sections
                for key, value in sections[section].items()
                if value is not None
            ),
            *(
                {section: {given.key: given.value}}
                for given in self.setting_values
                for section in given.sections
            ),
        )
        return self.workchain.get_settings(self.protocol, self._merged_overrides)

    def load_profile(self) -> None:
        """Load or create the profile. Call it after input validation, so invalid input creates none."""
        from aiida_topoml.cli import profiles

        profiles.load_profile(self.profile)

    def load_node(self, identifier: str, *node_types: type) -> Any:
        """Return the stored node with this PK, UUID or label, which must have one of `node_types`."""
        from aiida_topoml.cli import profiles

        profiles.load_profile(self.profile, create=False)
        return profiles.find_node(identifier, *node_types)

    def get_file_node(self, path: Path) -> Any:
        """Load the profile, and return a `SinglefileData` that all launches of this command share."""
        from aiida import orm

        if (path := path.absolute()) not in self._file_nodes:
            self.load_profile()
            self._file_nodes[path] = orm.SinglefileData(path)
        return self._file_nodes[path]

    def get_builder(self, **inputs: Any) -> Any:
        """Return the WorkChain's builder. For submission, it is validated and includes a code."""
        from aiida_topoml.cli.profiles import find_code
        from aiida_topoml.environment.localhost import get_local_code

        self.load_profile()
        inputs = {"code": self.code and find_code(self.code)} | inputs
        builder = self.workchain.get_builder_from_protocol(
            protocol=self.protocol, overrides=self._merged_overrides, **inputs
        )
        if self.submit:
            self.workchain.validate_builder(builder)
            builder["code"] = builder.get("code") or get_local_code()
        return builder

    def start_process(self, **inputs: Any) -> Any:
        """Submit the configured WorkChain, or run it until it finishes with status 0. Return its node."""
        from aiida import engine
        from aiida.manage import get_manager
        from plumpy import KilledError

        from aiida_topoml.cli.daemon import ensure_daemon
        from aiida_topoml.cli.progress import show_progress

        builder = self.get_builder(**inputs)
        if self.submit:
            ensure_daemon()
            return engine.submit(builder)
        # The profile's own poll interval, a minute by default, would be spent after each sub-process.
        runner = get_manager().create_runner(communicator=None, poll_interval=self.workchain.poll_interval)
        process = runner.instantiate_process(builder)
        with show_progress(), contextlib.suppress(KilledError):
            runner.run(process)
        node = process.node
        if not node.is_finished_ok:
            reason = node.exit_message or f"{node.process_label}<{node.pk}> was killed."
            raise click.ClickException(f"{reason} See `{format_command('verdi')} process report {node.pk}`.")
        return node

    def launch(self, summarize: Callable[[Any], Summary], **inputs: Any) -> None:
        """Start the configured WorkChain, and print its result.

        :param summarize: A function from the finished process node to its summary.
        """
        from aiida.common.links import LinkType

        process = self.start_process(**inputs)
        name = f"{process.process_label}<{process.pk}>"
        links = [] if self.submit else process.base.links.get_outgoing(link_type=LinkType.RETURN)
        outputs = {link.link_label: link.node for link in sorted(links, key=lambda link: link.node.ctime)}
        values, lines = ({}, []) if self.submit else summarize(process)
        if self.as_json:
            uuids = {label: node.uuid for label, node in outputs.items()}
            click.echo(json.dumps({"process": process.uuid, "outputs": uuids, **values}, allow_nan=False))
        elif self.submit:
            click.echo(
                f"Submitted {name}. Follow it with\n  {format_command('verdi')} process status {process.pk}"
            )
        else:
            stored = ", ".join(f"{label} <{node.pk}>" for label, node in outputs.items())
            click.echo("\n".join([*lines, "", f"Stored by {name}: {stored}"]))


def refuse_flags(flags: list[str], source_kind: str) -> None:
    """Raise `InputError` if `flags`, the given options that require `source_kind`, is not empty."""
    require(not flags, f"Only {source_kind} takes {', '.join(flags)}: remove the option.")


def pass_launcher(command: Callable[..., None]) -> Callable[..., None]:
    """Add the common options, and pass them and the generated options to the command as one `Launcher`."""

    @combine_options(
        click.option(
            "--protocol",
            type=click.Choice(["fast", "balanced", "stringent"]),
            default="balanced",
            show_default=True,
            help="The trade-off between time and accuracy.",
        ),
        click.option(
            "--overrides", type=INPUT_FILE, help="A YAML file of settings, by section. Options override it."
        ),
        click.option(
            "--code", metavar="LABEL", help="Run the long tasks as jobs, with this topoml.task code."
        ),
        click.option("--submit", is_flag=True, help="Submit to the daemon without waiting."),
        click.option("--json", "as_json", is_flag=True, help="Print only one JSON object."),
        PROFILE,
    )
    @functools.wraps(command)
    def wrapper(**values: Any) -> None:
        common = {
            name: values.pop(name)
            for name in ("profile", "protocol", "overrides", "code", "submit", "as_json")
        }
        setting_values = pop_setting_values(click.get_current_context().command, values)
        command(Launcher(**common, setting_values=setting_values), **values)

    return wrapper
