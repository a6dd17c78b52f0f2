"""Parsing of user-supplied YAML and JSON files."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

from aiida_topoml.errors import InputError, require

MAX_YAML_BYTES = 100_000
# For an invalid date, or a tag on the wrong type of value, PyYAML raises a built-in error.
_PARSE_ERRORS = (yaml.YAMLError, ValueError, LookupError, TypeError, AttributeError, RecursionError)


class _StrictLoader(yaml.SafeLoader):
    """A YAML loader that rejects duplicate keys, which PyYAML would silently overwrite."""

    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        seen_keys = set()
        for key, _ in node.value:
            require(
                str(key.value) not in seen_keys,
                f"The key {key.value!r} on line {key.start_mark.line + 1} is repeated: merge its entries.",
            )
            seen_keys.add(str(key.value))
        return super().construct_mapping(node, deep)

    def construct_document(self, node: Any) -> Any:
        """Construct the document `node`, and reject it if alias expansion exceeds the size limit."""

        @cache
        def count_values(yaml_node: Any) -> int:
            children = yaml_node.value if isinstance(yaml_node, yaml.CollectionNode) else ()
            return 1 + sum(
                sum(map(count_values, child if isinstance(child, tuple) else [child])) for child in children
            )

        require(
            count_values(node) <= MAX_YAML_BYTES,
            f"Aliases expand to over {MAX_YAML_BYTES:,} values: use fewer.",
        )
        return super().construct_document(node)

    def construct_integer(self, node: Any) -> Any:
        """Parse 010 as decimal 10 and 21:36 as a string, instead of as YAML 1.1 octal and sexagesimal."""
        if ":" in node.value:
            return node.value
        return int(node.value) if node.value.lstrip("+-").isdecimal() else self.construct_yaml_int(node)


_StrictLoader.add_constructor("tag:yaml.org,2002:int", _StrictLoader.construct_integer)


def parse_yaml(content: bytes, filename: str) -> Any:
    """Parse the content of a YAML or JSON file. `filename` is used in error messages."""
    require(
        len(content) <= MAX_YAML_BYTES,
        f"{filename} is over {MAX_YAML_BYTES // 1000} kB: is it the right file?",
    )
    if filename.lower().endswith(".json"):  # JSON allows tabs as white space, but YAML does not
        content = content.replace(b"\t", b" ")
    try:
        return yaml.load(content, _StrictLoader)
    except InputError:
        raise
    except yaml.reader.ReaderError as error:
        raise InputError(f"{filename} is not UTF-8 text at byte {error.position}: save it as that.") from None
    except _PARSE_ERRORS as error:
        problem = " ".join(str(error).replace('in "<byte string>",', "at").split())
        raise InputError(
            f"{filename} is not valid YAML: {problem}. Check its brackets, and indent with plain spaces."
        ) from None


def read_yaml(path: Path) -> Any:
    """Parse a YAML or JSON file, of which at most `MAX_YAML_BYTES` are read."""
    with path.open("rb") as file:
        return parse_yaml(file.read(MAX_YAML_BYTES + 1), path.name)
