"""The WorkChain that labels a tight-binding model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from aiida import orm
from aiida.common.links import LinkType

from aiida_topoml import electronic
from aiida_topoml.data import LabelData
from aiida_topoml.electronic import Label, LabelSettings, TightBinding
from aiida_topoml.electronic.sectors import DOMINANT_SPIN_GAP, check_spin_axis
from aiida_topoml.electronic.time_reversal import ROUNDING_RESIDUAL
from aiida_topoml.tasks.models import label_model
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.source import SOURCE_SETTINGS_TYPES, ModelWorkChain

_VERSION_1_RESIDUAL_LIMIT = 0.5  # eV: the default that the inputs of version 1 of `label_model` contain


def normalise_label_settings(settings: dict[str, Any]) -> None:
    """Replace version 1's default `max_time_reversal_residual` with None, so fingerprints match.

    :param settings: The settings objects by section, whose section "label" is replaced.
    """
    if settings["label"].max_time_reversal_residual == _VERSION_1_RESIDUAL_LIMIT:
        settings["label"] = replace(settings["label"], max_time_reversal_residual=None)


def is_label_current(model: TightBinding, label: Label, settings: LabelSettings) -> bool:
    """Return whether the current `label_model` agrees with a label that its version 1 gave for `model`.

    The versions differ in time-reversal breaking, assumed spin frames and reduced spin gaps. If any of these
    applies, the invariants are recomputed without the vortices and Wilson loops.

    :param model: The model that was labelled.
    :param label: The stored result of version 1.
    :param settings: The settings with which the invariants are recomputed.
    """
    if (
        label.status == "ok"
        and (label.time_reversal.residual or 0) <= ROUNDING_RESIDUAL
        and not model.spin_source.startswith(("assumed", "user"))
        and (label.z2.value == 1 or (label.spin_chern.spin_gap or 0) >= DOMINANT_SPIN_GAP)
    ):
        return True
    current = electronic.label(model, replace(settings, vortex=False, wilson_loops=False, z2pack_check=False))
    stored_values, current_values = label.summary(), current.summary()
    keys = ("status", "class", "z2", "chern", "spin_chern", "time_reversal_square")
    gap_change = (label.spin_chern.spin_gap or 0) - (current.spin_chern.spin_gap or 0)
    return all(stored_values[key] == current_values[key] for key in keys) and abs(gap_change) < 0.01


def _build_signature(model: TightBinding) -> np.ndarray:
    """Return a vector of the values of `model` that determine its label."""
    matrices = [operator.evaluate([0.137, 0.291]) for operator in (model.hoppings, *model.spin)]
    return np.concatenate([[model.occupied, model.energy_resolution], model.centres, *matrices], axis=None)


class LabelWorkChain(ModelWorkChain):
    """Compute the gaps, invariants and class of a model. An undetermined label is a result, not a failure."""

    settings_types = (*SOURCE_SETTINGS_TYPES, LabelSettings)
    task = label_model
    progress_message = "labelling the model"
    protocol_file = "materials"

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.output("label", valid_type=LabelData, help="The class and the invariants from which it follows.")

    @classmethod
    def validate_model(cls, model: TightBinding, settings: dict[str, Any]) -> None:
        check_spin_axis(model, settings["label"])

    @classmethod
    def get_data_identity(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> Any:
        normalise_label_settings(settings)
        return super().get_data_identity(inputs, settings)

    @classmethod
    def is_reusable(cls, process: orm.WorkChainNode, outdated_tasks: dict[str, int]) -> bool:
        """Return whether the current readers give the same model, and `label_model` the same result.

        :param process: The finished WorkChain whose label would be reused.
        :param outdated_tasks: The version that `process` ran of each task that has since changed, by task
            name.
        """
        inputs = process.base.links.get_incoming(link_type=LinkType.INPUT_WORK).nested()
        settings, label = cls.get_input_settings(inputs), process.outputs.label
        normalise_label_settings(settings)
        model = cls.build_input_model(inputs, settings)
        current, stored = map(_build_signature, (model, label.creator.inputs.model.content))
        return (
            max(outdated_tasks.values()) == 1
            and current.shape == stored.shape
            and np.allclose(current, stored, atol=1e-6)
            and is_label_current(model, label.content, settings["label"])
        )
