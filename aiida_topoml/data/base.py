"""The base class of the nodes: a dataclass in the repository, and searchable values in the attributes."""

import contextlib
import io
import json
from collections.abc import Callable, Mapping
from html import escape
from typing import TYPE_CHECKING, Any, ClassVar, get_args

import numpy as np
import pydantic
from aiida import orm
from aiida.common.exceptions import ValidationError

from aiida_topoml.errors import InputError
from aiida_topoml.io import records
from aiida_topoml.io.formatting import format_cell, format_table
from aiida_topoml.plotting import encode_data_uri

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Export = tuple[bytes, dict[str, bytes]]  # the main file, and further files by name
type Figures = Mapping[str, Callable[[Any], Figure]]


def encode_npz(arrays: dict[str, Any]) -> bytes:
    """Return the content of a compressed .npz file that holds `arrays`."""
    buffer = io.BytesIO()
    np.savez_compressed(buffer, **arrays)
    return buffer.getvalue()


def format_attributes(node: orm.Node) -> list[str]:
    """Return a table of the attributes of any node that are not None."""
    rows = sorted(
        (key, format_cell(value)) for key, value in node.base.attributes.items() if value is not None
    )
    return format_table(rows, ["attribute", "value"])


class RecordData[T](orm.Data):
    """A node that wraps one frozen dataclass of type `T`. Its attributes are the fields of `AttributesModel`.

    A subclass sets `kind`, and overrides `get_description` with one line that needs only the attributes.

    :param content: The dataclass to store.
    """

    kind: ClassVar[str]  # the entry point's name, without "topoml."
    content_type: ClassVar[type]  # `T`
    default_format: ClassVar[str] = "json"  # the default export format
    # AiiDA's name for the map from file suffixes to export formats.
    _export_format_replacements: dict[str, str] = {}  # noqa: RUF012

    class AttributesModel(orm.Data.AttributesModel):
        format_version: int = pydantic.Field(description="The version of the stored format.")

    def __init_subclass__(cls, **kwargs: Any) -> None:
        for base in vars(cls).get("__orig_bases__", ()):
            cls.content_type = get_args(base)[0]
        super().__init_subclass__(**kwargs)

    def __init__(self, content: T | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if content is None:
            return
        if not isinstance(content, self.content_type):
            raise TypeError(
                f"{type(self).__name__} wraps a {self.content_type.__name__}, not a {type(content).__name__}."
            )
        for filename, data in records.dump(content).items():
            self.base.repository.put_object_from_bytes(data, filename)
        attributes = records.to_json(self.build_attributes(content)) | {
            "format_version": records.FORMAT_VERSION
        }
        self.base.attributes.set_many(
            {key: attributes[key] for key in self.AttributesModel.model_fields if key in attributes}
        )

    @staticmethod
    def build_attributes(content: Any) -> dict[str, Any]:
        """Return the attribute values of `content`. Keys that `AttributesModel` lacks are not stored."""
        return content.summary()

    @staticmethod
    def get_figures() -> Figures:
        """Return the functions that plot the content, by figure name, with the default first."""
        return {}

    @classmethod
    def get_format_for_suffix(cls, suffix: str) -> str:
        """Return the name of the export format for a file suffix without its dot, such as "tex"."""
        return cls._export_format_replacements.get(suffix, suffix)

    @property
    def content(self) -> T:
        """The wrapped dataclass. Each access loads a copy, so changing it cannot change the node."""
        return records.load(
            self.content_type, lambda name: self.base.repository.get_object_content(name, "rb")
        )

    def format_details(self) -> list[str]:
        """Return the lines that `verdi data topoml show` prints below the description."""
        return format_attributes(self)

    def _repr_html_(self) -> str:
        """Return the HTML for Jupyter: the description, the default figure and the attributes."""
        rows = "".join(
            f"<tr><th>{escape(key)}</th><td>{escape(str(value))}</td></tr>"
            for key, value in sorted(self.base.attributes.items())
            if value is not None
        )
        image = ""
        with contextlib.suppress(InputError, StopIteration):  # The node has no figure.
            plot = next(iter(self.get_figures().values()))
            image = f'<img src="{encode_data_uri(plot(self.content))}" style="max-width: 100%">'
        title = escape(f"{type(self).__name__}<{self.pk or 'unstored'}>")
        table = f"<details><summary>Attributes</summary><table>{rows}</table></details>"
        return f"<p><b>{title}</b> {escape(self.get_description())}</p>{image}{table}"

    def _validate(self) -> bool:
        if records.RECORD_FILENAME not in self.base.repository.list_object_names():
            raise ValidationError(
                f"This {type(self).__name__} is empty: pass its content to the constructor."
            )
        try:
            self.AttributesModel.model_validate(self.base.attributes.all)
        except pydantic.ValidationError as error:
            raise ValidationError(
                f"The attributes of this {type(self).__name__} are invalid: {error}"
            ) from error
        return super()._validate()

    def _prepare_json(self, main_file_name: str = "") -> Export:
        """Export the attributes and the complete content."""
        document = {"uuid": self.uuid, **self.base.attributes.all, "content": records.to_json(self.content)}
        return json.dumps(document, allow_nan=False).encode() + b"\n", {}

    def _prepare_npz(self, main_file_name: str = "") -> Export:
        """Export every array of the content under its dotted path."""
        arrays: dict[str, Any] = {}
        records.convert_value(self.content, lambda array, path: arrays.update({path: array}))
        return encode_npz(arrays), {}
