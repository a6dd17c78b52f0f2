"""The WorkChain that predicts the classes of crystals with a KAN or its formulas."""

from collections.abc import Mapping
from typing import Any

from aiida import orm
from aiida.engine import ExitCode

from aiida_topoml import photonics
from aiida_topoml.data import FormulasData, KanData
from aiida_topoml.photonics.geometry import FourierProfile
from aiida_topoml.tasks.learning import predict_classes
from aiida_topoml.workflows.base import WorkChainSpec, if_
from aiida_topoml.workflows.photonic.table import TableWorkChain


class PredictWorkChain(TableWorkChain):
    """Estimate the class of each crystal with a model, without a band solver."""

    settings_types = (photonics.TableSettings,)

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input("model", valid_type=(KanData, FormulasData), help="A KAN or its formulas.")
        spec.outline(
            if_(cls.should_parse_table)(cls.run_table_parser, cls.inspect_table_parser),
            cls.run_prediction,
            cls.inspect_prediction,
        )
        spec.output(
            "prediction", valid_type=orm.ArrayData, help="The arrays `predicted_classes` and `in_domain`."
        )

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        crystals = cls.load_crystals(inputs, settings)
        if isinstance(geometry := crystals.geometry, FourierProfile):
            geometry.check_positive()
        inputs["model"].content.domain.extract_coefficients(crystals)

    def run_prediction(self) -> None:
        self.run_task(predict_classes, "predicting classes", model=self.inputs.model, crystals=self.crystals)

    def inspect_prediction(self) -> ExitCode | None:
        return self.inspect_process(self.ctx.predict_classes)
