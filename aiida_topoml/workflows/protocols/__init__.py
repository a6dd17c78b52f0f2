"""Protocols: the defaults of the settings classes, with overrides from the YAML files of this package."""

from collections.abc import Mapping
from functools import cache
from importlib import resources
from typing import Any, ClassVar

import yaml

from aiida_topoml.errors import require
from aiida_topoml.io import records
from aiida_topoml.settings import get_section

PROTOCOL_DESCRIPTIONS = {
    "fast": "Coarse settings, for a first look or for many systems.",
    "balanced": "The default settings.",
    "stringent": "Fine settings, to confirm a result.",
}


def merge_recursively(base: Mapping[str, Any], update: Mapping[str, Any]) -> dict[str, Any]:
    """Return a copy of the nested mapping `base` in which the values of `update` take precedence."""
    merged = dict(base)
    for key, value in update.items():
        is_nested = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = merge_recursively(merged[key], value) if is_nested else value
    return merged


def merge_overrides(*layers: Mapping[str, Any] | None) -> dict[str, Any]:
    """Merge mappings from section to values. Later layers take precedence, key by key."""
    merged: dict[str, Any] = {}
    for layer in layers:
        require(
            isinstance(layer, Mapping | None),
            "Overrides must map sections to keys: write `design: {count: 5}`.",
        )
        for section, values in (layer or {}).items():
            require(
                isinstance(values, Mapping | None),
                f"The override {section!r} holds {values!r:.60}, and no keys: write `design: {{count: 5}}`, "
                "with a plain space after each colon.",
            )
            merged[section] = merge_recursively(merged.get(section, {}), values or {})
    return merged


@cache
def _load_protocol_file(name: str) -> dict[str, Any]:
    return yaml.safe_load(resources.files(__name__).joinpath(f"{name}.yaml").read_text(encoding="utf-8"))


class ProtocolMixin:
    """The protocol methods of a WorkChain, named as in aiida-quantumespresso."""

    settings_types: ClassVar[tuple[type, ...]]  # one for each port of the `parameters` namespace
    protocol_file: ClassVar[str | None] = None  # if None, every protocol uses the settings defaults
    input_sections: ClassVar[tuple[str, ...]] = ("options",)  # override sections that are top-level inputs

    @classmethod
    def get_available_protocols(cls) -> dict[str, dict[str, str]]:
        """Return the `description` of each protocol, by name."""
        return {name: {"description": description} for name, description in PROTOCOL_DESCRIPTIONS.items()}

    @classmethod
    def get_default_protocol(cls) -> str:
        """Return the name of the protocol that applies if none is given."""
        return "balanced"

    @classmethod
    def get_settings(
        cls, protocol: str | None = None, overrides: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return a validated settings object for each section. It needs no profile.

        :param protocol: "fast", "balanced" or "stringent".
        :param overrides: The keys that differ from the protocol, by section.
        :raises InputError: For an unknown protocol, section or key, and for an invalid value.
        """
        default = cls.get_default_protocol()
        protocol, overrides = protocol or default, merge_overrides(overrides)
        require(
            protocol in PROTOCOL_DESCRIPTIONS,
            f"Unknown protocol {protocol!r}: use one of {', '.join(PROTOCOL_DESCRIPTIONS)}.",
        )
        types = {get_section(settings_type): settings_type for settings_type in cls.settings_types}
        sections = [*types, *cls.input_sections]
        for section in overrides:
            require(
                section in sections,
                f"Unknown override section {section!r}: use one of {', '.join(sections)}.",
            )
        protocols = _load_protocol_file(cls.protocol_file) if cls.protocol_file else {}
        values = merge_overrides(protocols.get(default), protocols.get(protocol), overrides)
        return {
            section: records.build(settings_type, values.get(section, {}), f"the section {section}")
            for section, settings_type in types.items()
        }

    @classmethod
    def get_protocol_inputs(
        cls, protocol: str | None = None, overrides: Mapping[str, Any] | None = None
    ) -> dict[str, Any]:
        """Return every value of a protocol as nested dictionaries, in the form that `overrides` has.

        :param protocol: "fast", "balanced" or "stringent".
        :param overrides: The keys that differ from the protocol, by section.
        """
        return merge_overrides(overrides) | records.to_json(cls.get_settings(protocol, overrides))
