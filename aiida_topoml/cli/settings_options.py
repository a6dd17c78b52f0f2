"""Options that are generated from the fields of settings classes."""

from types import NoneType
from typing import Annotated, Any, Literal, NamedTuple, TypeAliasType, Union, get_args, get_origin

import click

from aiida_topoml.cli.options import Decorator, combine_options
from aiida_topoml.settings import get_fields, get_section


class SettingValue(NamedTuple):
    """A value that the user gave with `flag`, for the field `key` of each of `sections`."""

    flag: str
    sections: tuple[str, ...]
    key: str
    value: Any


class SettingOption(click.Option):
    """An option that overrides the field `key` of each of `sections`."""

    def __init__(self, *args: Any, sections: tuple[str, ...], key: str, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.sections, self.key = sections, key


def _infer_click_arguments(annotation: Any) -> dict[str, Any]:
    origin, arguments = get_origin(annotation), [arg for arg in get_args(annotation) if arg is not NoneType]
    if isinstance(annotation, TypeAliasType):
        return _infer_click_arguments(annotation.__value__)
    if origin in (Union, Annotated):
        return _infer_click_arguments(arguments[0])
    if origin is Literal:
        return {"type": click.Choice(arguments, case_sensitive=False)}
    if origin is tuple:
        count = {"multiple": True} if arguments[-1] is ... else {"nargs": len(arguments)}
        return _infer_click_arguments(arguments[0]) | count
    return {"is_flag": True} if annotation is bool else {"type": annotation}


def _format_default(default: Any) -> str:
    if isinstance(default, tuple):
        return " ".join(map(_format_default, default))
    return f"{default:g}" if isinstance(default, float) else str(default)


def build_option(
    settings_types: type | tuple[type, ...], key: str, *flags: str, **arguments: Any
) -> Decorator:
    """Return the option of one field, with its type, description and default.

    :param settings_types: The settings class, or several whose field `key` the option sets together.
    :param flags: The option's names. The default is ``--key``, with hyphens.
    :param arguments: Further arguments of `click.option`. With `type`, none is inferred from the annotation.
        `show_default` is the text that replaces the field's default in the help.
    """
    settings_types = settings_types if isinstance(settings_types, tuple) else (settings_types,)
    field = get_fields(settings_types[0])[key]
    default = field.get_default(call_default_factory=True)
    has_default = default is not False and default not in (None, (), {})
    shown_default = arguments.pop("show_default", _format_default(default) if has_default else "")
    description = (arguments.pop("help", None) or field.description or "").replace("`", "")
    return click.option(
        *flags or ["--" + key.replace("_", "-")],
        cls=SettingOption,
        sections=tuple(map(get_section, settings_types)),
        key=key,
        default=None,
        help=description + f"  [default: {shown_default}]" * bool(shown_default),
        **({} if "type" in arguments else _infer_click_arguments(field.annotation)) | arguments,
    )


def build_options(settings_types: type | tuple[type, ...], *keys: str, **metavars: str) -> Decorator:
    """Return the options of the fields `keys`, and of the fields that are given with their metavar."""
    options = [build_option(settings_types, key) for key in keys]
    return combine_options(
        *options, *(build_option(settings_types, key, metavar=metavars[key]) for key in metavars)
    )


def pop_setting_values(command: click.Command, values: dict[str, Any]) -> list[SettingValue]:
    """Remove the generated options of `command` from its parsed `values`, and return the given ones."""
    return [
        SettingValue(option.opts[0], option.sections, option.key, value)
        for option in command.params
        if isinstance(option, SettingOption) and (value := values.pop(str(option.name))) not in (None, ())
    ]
