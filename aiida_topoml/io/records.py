"""Serialisation of dataclasses. A record is one JSON file and a .npy file per array; nothing is pickled."""

import dataclasses
import io
import json
from collections.abc import Callable
from functools import cache
from typing import Any, cast

import numpy as np
import pydantic

from aiida_topoml.errors import require
from aiida_topoml.settings import raise_input_error

FORMAT_VERSION = 1
RECORD_FILENAME = "record.json"
_ARRAY_KEY = "$array"  # {"$array": filename} stands for an array in the JSON file


def convert_value(value: Any, convert_array: Callable[[np.ndarray, str], Any], path: str = "") -> Any:
    """Convert nested dataclasses and containers to JSON types.

    :param convert_array: A function from an array and its dotted path to the value that replaces it.
    :param path: The dotted path of `value`.
    """
    if dataclasses.is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: convert_value(item, convert_array, f"{path}.{key}") for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [convert_value(item, convert_array, f"{path}.{index}") for index, item in enumerate(value)]
    if isinstance(value, np.ndarray):
        return convert_array(value, path.lstrip("."))
    return value.item() if isinstance(value, np.generic) else value


def _convert_to_lists(array: np.ndarray, path: str) -> Any:
    if np.iscomplexobj(array):
        return {"real": _convert_to_lists(array.real, path), "imag": _convert_to_lists(array.imag, path)}
    return (np.ma.masked_invalid(array) if array.dtype.kind == "f" else array).tolist()


def to_json(value: Any) -> Any:
    """Convert `value` to JSON types. A complex array gives `real` and `imag`; NaN in an array gives None."""
    return convert_value(value, _convert_to_lists)


def dump(value: Any) -> dict[str, bytes]:
    """Return the content of the files that store a dataclass or a dictionary, by filename."""
    files: dict[str, bytes] = {}

    def save_array(array: np.ndarray, path: str) -> dict[str, str]:
        buffer = io.BytesIO()
        np.save(buffer, array, allow_pickle=False)
        files[f"{path}.npy"] = buffer.getvalue()
        return {_ARRAY_KEY: f"{path}.npy"}

    record = {"format_version": FORMAT_VERSION, "content": convert_value(value, save_array)}
    return files | {RECORD_FILENAME: json.dumps(record, allow_nan=False).encode()}


def load[T](record_type: type[T], read_file: Callable[[str], bytes]) -> T:
    """Return the value that `dump` stored.

    :param read_file: A function from a filename to the content of the file.
    """

    def load_array(item: dict[str, Any]) -> Any:
        return (
            np.load(io.BytesIO(read_file(item[_ARRAY_KEY])), allow_pickle=False)
            if _ARRAY_KEY in item
            else item
        )

    record = json.loads(read_file(RECORD_FILENAME), object_hook=load_array)
    require(
        record["format_version"] <= FORMAT_VERSION,
        f"This result has format version {record['format_version']}: upgrade aiida-topoml to read it.",
    )
    return build(record_type, record["content"], f"the stored {record_type.__name__}")


@cache
def _get_adapter(record_type: Any) -> pydantic.TypeAdapter[Any]:
    # `TypeAdapter` rejects a configuration for a dataclass, so it is set on an enclosing tuple type.
    config = pydantic.ConfigDict(arbitrary_types_allowed=True, extra="forbid")
    return pydantic.TypeAdapter(tuple[record_type], config=config)


def build[T](record_type: type[T], values: Any, context: str) -> T:
    """Build a dataclass from nested dictionaries. Wrong types and unknown keys raise `InputError`.

    :param record_type: The dataclass to build.
    :param values: A mapping from field names to values.
    :param context: The name of `values` in error messages, such as "the section design".
    """
    try:
        return _get_adapter(cast(Any, record_type)).validate_python((values,))[0]
    except pydantic.ValidationError as failure:
        raise_input_error(failure, record_type, context, depth=1)
