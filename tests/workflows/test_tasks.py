"""The calcfunctions, jobs and options that are generated from tasks and settings classes."""

import math

import click
import pytest
from aiida import orm
from aiida.plugins import WorkflowFactory
from aiida.plugins.entry_point import get_entry_point_names
from pydantic import Field

from aiida_topoml.calculations.functions import get_calcfunction
from aiida_topoml.cli import main
from aiida_topoml.cli.settings_options import build_options, pop_setting_values
from aiida_topoml.data import CrystalsData, TightBindingData
from aiida_topoml.electronic import TightBinding, builtin_model
from aiida_topoml.errors import InputError
from aiida_topoml.settings import get_fields, settings_class
from aiida_topoml.tasks.base import get_tasks, task

WORKCHAIN_NAMES = [name for name in get_entry_point_names("aiida.workflows") if name.startswith("topoml.")]


@settings_class("example")
class ExampleSettings:
    scale: float = Field(2.0, gt=0, description="The factor.")
    shape: tuple[int, int] | None = Field(None, description="The size.")
    verbose: bool = Field(False, description="Enable verbose output.")


@task(version=3, output="counts")
def count_orbitals(model: TightBinding, settings: ExampleSettings) -> dict:
    """Scale the number of orbitals."""
    return {"orbitals": settings.scale * model.orbitals}


def test_annotations_give_the_ports_of_the_calcfunction():
    function = get_calcfunction(count_orbitals)
    model = TightBindingData(builtin_model("bhz"))
    outputs, process = function.run_get_node(model=model, parameters=orm.Dict({"scale": 3}))
    assert outputs["counts"].get_dict() == {"orbitals": 12}
    assert process.process_label == "count_orbitals"
    assert process.inputs.algorithm.base.attributes.get("task_version") == 3
    with pytest.raises(ValueError, match="TightBindingData"):
        function(model=CrystalsData(), parameters=orm.Dict())
    assert function.run_get_node(model=model, parameters=orm.Dict({"scale": -1}))[1].exit_status == 300


def test_fields_give_the_options_and_their_help():
    command = click.command()(build_options(ExampleSettings, "scale", "verbose", shape="M N")(lambda: None))
    context = command.make_context("example", ["--shape", "3", "4", "--verbose"])
    given = {option.key: option.value for option in pop_setting_values(command, context.params)}
    assert given == {"shape": (3, 4), "verbose": True}
    assert "The factor.  [default: 2]" in context.get_help()


@pytest.mark.parametrize(
    "values", [{"scale": 0}, {"scale": True}, {"scale": math.nan}, {"shape": [1]}, {"scael": 1}]
)
def test_invalid_settings_raise_an_input_error_that_names_the_key(values):
    with pytest.raises(InputError, match=next(iter(values))):
        ExampleSettings(**values)


def test_every_task_has_a_docstring_and_a_calcfunction():
    for name, declared_task in get_tasks().items():
        assert declared_task.function.__doc__, name
        assert "algorithm" in get_calcfunction(declared_task).spec().inputs


@pytest.mark.parametrize("name", WORKCHAIN_NAMES)
def test_protocol_inputs_are_valid_overrides_with_described_fields(name):
    workchain = WorkflowFactory(name)
    assert workchain.get_default_protocol() in workchain.get_available_protocols()
    for protocol in workchain.get_available_protocols():
        overrides = workchain.get_protocol_inputs(protocol)
        assert workchain.get_settings(overrides=overrides) == workchain.get_settings(protocol)
    for settings_type in workchain.settings_types:
        assert [key for key, field in get_fields(settings_type).items() if not field.description] == []


@pytest.mark.parametrize("group_name", ["photonic", "material", "screen"])
def test_every_option_has_help(group_name):
    group, context = main.commands[group_name], click.Context(main)
    for name in group.list_commands(context):
        options = [item for item in group.get_command(context, name).params if isinstance(item, click.Option)]
        assert [
            option.name for option in options if not (option.help or "").split("[default")[0].strip()
        ] == []
