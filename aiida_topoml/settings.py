"""Settings classes: frozen pydantic dataclasses whose fields generate options, help and reference rows."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NoReturn, dataclass_transform, get_args

import pydantic
from pydantic.fields import FieldInfo

from aiida_topoml.errors import InputError, require

_CONFIG = pydantic.ConfigDict(extra="forbid", allow_inf_nan=False)


def raise_input_error(
    failure: pydantic.ValidationError, data_class: type, context: str, depth: int = 0
) -> NoReturn:
    """Raise the first error of a pydantic validation as a one-line `InputError`.

    :param failure: The exception that pydantic raised.
    :param data_class: The dataclass that was validated.
    :param context: The name of the validated values in the message, such as "the section design".
    :param depth: The number of leading components to drop from the error's location.
    """
    error = min(failure.errors(), key=lambda error: error["type"] == "missing")  # A typo raises two errors.
    if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
        raise cause from None
    names = [field.name for field in dataclasses.fields(data_class)] if data_class is not dict else []
    require(error["loc"][depth:], f"Expected a mapping in {context}: write lines such as `key: value`.")
    first, *rest = error["loc"][depth:]
    is_positional = isinstance(first, int) and first < len(names)
    key = ".".join(map(str, [names[int(first)] if is_positional else first, *rest]))
    if error["type"] == "unexpected_keyword_argument":
        remedy = "check its spelling" if rest else f"use one of {', '.join(names)}"
        raise InputError(f"Unknown key {key!r} in {context}: {remedy}.") from None
    if error["type"] == "missing" and rest and isinstance(rest[-1], int):
        key, error["msg"] = key.rpartition(".")[0], "Input has too few items"
    elif error["type"] == "missing":
        raise InputError(f"The key {key!r} is missing from {context}: add it.") from None
    message = f"Invalid value {error['input']!r:.60} of {key} in {context}: {error['msg']}."
    field = getattr(data_class, "__pydantic_fields__", {}).get(key)
    if field and field.description and error["type"].startswith(("greater_than", "less_than")):
        message += f" {field.description}"  # It states the unit.
    raise InputError(message) from None


def _refuse_boolean_number(cls: Any, value: Any, info: pydantic.ValidationInfo) -> Any:
    """Reject a boolean `value` for the numeric field named in `info`; pydantic would coerce it to 0 or 1."""
    annotation = get_fields(cls)[str(info.field_name)].annotation
    if isinstance(value, bool) and bool not in (annotation, *get_args(annotation)):
        raise ValueError("Input should not be true or false")
    return value


@dataclass_transform(frozen_default=True)
def settings_class[T](section: str = "", *, kw_only: bool = False) -> Callable[[type[T]], type[T]]:
    """Declare a settings class. Invalid values raise `InputError`, and so do NaN and infinity.

    Give each field as ``name: type = Field(default, ge=..., description="...")``.

    :param section: The name of its section in overrides and under the `parameters` port. A base class, or a
        class that no WorkChain takes, has none.
    :param kw_only: Whether the constructor takes keyword arguments only.
    """

    def decorator(undecorated: type[T]) -> type[T]:
        validator = pydantic.field_validator("*", mode="before")(classmethod(_refuse_boolean_number))
        undecorated._refuse_boolean_number = validator  # type: ignore[attr-defined]
        data_class: Any = pydantic.dataclasses.dataclass(
            undecorated, frozen=True, kw_only=kw_only, config=_CONFIG
        )
        validate = data_class.__init__

        @functools.wraps(validate)
        def initialize(self: T, *args: Any, **kwargs: Any) -> None:
            try:
                validate(self, *args, **kwargs)
            except pydantic.ValidationError as failure:
                raise_input_error(failure, data_class, data_class.__name__)

        data_class.__init__, data_class.__section__ = initialize, section
        return data_class

    return decorator


def get_section(settings_type: Any) -> str:
    """Return the section name that `settings_class` gave to a class."""
    return settings_type.__section__


def get_fields(settings_type: Any) -> dict[str, FieldInfo]:
    """Return the annotation, default, constraints and description of each field of a settings class."""
    return settings_type.__pydantic_fields__
