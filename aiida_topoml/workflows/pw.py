"""The base class of the WorkChains that run pw.x through `PwBaseWorkChain`."""

from collections.abc import Mapping
from typing import Any, ClassVar

from aiida import orm
from aiida.common import MultipleObjectsError, NotExistent
from aiida.engine import ExitCode, PortNamespace, ProcessBuilder
from aiida_pseudo.data.pseudo import UpfData
from aiida_quantumespresso.calculations.pw import PwCalculation
from aiida_quantumespresso.workflows.pw.base import PwBaseWorkChain
from plumpy.ports import UNSPECIFIED

from aiida_topoml.dft.namelists import merge_parameters, validate_overrides
from aiida_topoml.environment.codes import get_job_options
from aiida_topoml.errors import InputError, require
from aiida_topoml.workflows.base import TaskWorkChain, WorkChainSpec
from aiida_topoml.workflows.protocols import merge_overrides, merge_recursively

_NAMESPACE_HELP = {
    "magnetism": "Inputs of the `PwBaseWorkChain` of each run of the magnetic check.",
    "scf": "Inputs of the `PwBaseWorkChain` that computes the self-consistent density.",
    "nscf": "Inputs of the `PwBaseWorkChain` that computes the states on the grid.",
    "check": "Inputs of the `PwBaseWorkChain` that computes the bands at the check points.",
}
# The structure, pseudopotentials and k-points come from the plan, and so are not exposed.
_EXPOSED_PORTS = (
    "max_iterations",
    "handler_overrides",
    *(f"pw.{name}" for name in ("code", "parameters", "settings", "parallelization", "metadata", "monitors")),
)
_ALLOWED_SETTINGS = ("CMDLINE", "ADDITIONAL_RETRIEVE_LIST", "PARSER_OPTIONS")


def _make_ports_optional(namespace: Any) -> None:
    """Remove the defaults and requirements of a namespace, so that it holds only what the user sets."""
    namespace.required = namespace.populate_defaults = False
    for port in namespace.values():
        if isinstance(port, PortNamespace):
            _make_ports_optional(port)
        else:
            port.required, port.default = False, UNSPECIFIED


def _convert_overrides(namespace: Any, values: Any, path: str) -> dict[str, Any]:
    """Convert nested plain `values` to inputs of `namespace`, with codes and nodes given by identifier.

    :param path: The dotted name of `namespace` in the overrides.
    """
    require(isinstance(values, Mapping), f"The override {path} must be a mapping, not {values!r:.60}.")
    inputs = {}
    for name, value in values.items():
        require(
            name in namespace or not len(namespace),
            f"The override {path}.{name} is unknown, or set by the plan: use one of {', '.join(namespace)}.",
        )
        port = namespace.get(name)
        if isinstance(port, PortNamespace):
            value = _convert_overrides(port, value, f"{path}.{name}")
        elif name in ("code", "parent_folder") and not isinstance(value, orm.Node):
            try:
                value = (orm.load_code if name == "code" else orm.load_node)(value)
            except (NotExistent, MultipleObjectsError, TypeError, ValueError) as error:
                raise InputError(f"{value!r} in the override {path}.{name} names no single node.") from error
        elif name == "parameters" and isinstance(value, Mapping):
            validate_overrides(value, path.removesuffix(".pw"))
            value = orm.Dict(merge_parameters(value))
        elif not (isinstance(value, orm.Node) or ".metadata" in path):
            value = orm.to_aiida_type(value)
        failure = None if port is None or isinstance(port, PortNamespace) else port.validate(value)
        require(
            failure is None, f"Invalid value of the override {path}.{name}: {failure and failure.message}"
        )
        inputs[name] = value
    return inputs


class PwWorkChain(TaskWorkChain):
    """A WorkChain that exposes `PwBaseWorkChain` once for each of its `pw_namespaces`."""

    poll_interval = 1
    scheduler_sections = ("options", "pw_options")
    pw_namespaces: ClassVar[tuple[str, ...]]

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input("pw_code", valid_type=orm.AbstractCode, help="The code that runs pw.x.")
        spec.input_namespace(
            "pseudos", valid_type=UpfData, dynamic=True, help="The pseudopotential of each element."
        )
        spec.input("pw_options", valid_type=orm.Dict, required=False, help="Scheduler options for pw.x.")
        for name in cls.pw_namespaces:
            spec.expose_inputs(
                PwBaseWorkChain,
                namespace=name,
                include=_EXPOSED_PORTS + ("pw.parent_folder",) * (name in ("scf", "nscf")),
                namespace_options={"help": _NAMESPACE_HELP[name], "dynamic": False},
            )
            _make_ports_optional(spec.inputs[name])
            pw_namespace: Any = spec.inputs.get_port(f"{name}.pw")
            pw_namespace.validator, pw_namespace.dynamic = None, False  # Validated at submission.
        spec.exit_code(
            402,
            "ERROR_MAGNETIC_CHECK_NOT_CONVERGED",
            message="The reference of the magnetic check did not converge in pw.x<{pk}>: change "
            "ELECTRONS, such as its mixing_beta, in magnetism.pw.parameters.",
            invalidates_cache=True,
        )

    @classmethod
    def get_builder_from_protocol(
        cls, *, protocol: str | None = None, overrides: Mapping[str, Any] | None = None, **inputs: Any
    ) -> ProcessBuilder:
        """Return a builder whose pw.x namespaces hold the sections of `overrides` with the same names."""
        builder = super().get_builder_from_protocol(protocol=protocol, overrides=overrides, **inputs)
        for name, values in merge_overrides(overrides).items():
            if name in cls.pw_namespaces:
                builder[name] = _convert_overrides(cls.spec().inputs[name], values, name)
        return builder

    @classmethod
    def get_pw_inputs(cls, inputs: Mapping[str, Any], name: str) -> dict[str, Any]:
        """Return the user's inputs in the namespace `name`, completed with the code and the job options."""
        given = merge_recursively(
            {"pw": {"code": inputs["pw_code"], "metadata": {"options": {}}}}, inputs.get(name, {})
        )
        metadata = given["pw"]["metadata"]
        options = {**inputs.get("pw_options", {}), **metadata["options"]}
        metadata["options"] = get_job_options(given["pw"]["code"], options, parallel=True)
        return given

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        """Reject pw.x inputs that could invalidate the label, and invalid scheduler resources."""
        for element, node in inputs.get("pseudos", {}).items():
            require(
                node.element == element, f"The pseudopotential given for {element} is that of {node.element}."
            )
        for name in cls.pw_namespaces:
            pw = cls.get_pw_inputs(inputs, name)["pw"]
            require(
                pw["code"].computer.pk == inputs["pw_code"].computer.pk,
                f"{name}.pw.code is not on the computer of pw_code: use one, as the runs share files.",
            )
            validate_overrides(dict(pw.get("parameters", {})), name)
            for key in dict(pw.get("settings", {})):
                require(
                    key.upper() in _ALLOWED_SETTINGS,
                    f"{name}.pw.settings has {key}, which is unknown or could invalidate the label: use one "
                    f"of {', '.join(_ALLOWED_SETTINGS)}.",
                )

    def get_pseudo_inputs(self) -> dict[str, orm.Data]:
        """Return the pseudopotentials under the link labels that the tasks use."""
        return {f"pseudo_{element}": node for element, node in self.inputs.pseudos.items()}

    def run_pw(
        self,
        name: str,
        structure: orm.StructureData,
        parameters: orm.Dict,
        kpoints: orm.KpointsData,
        *,
        link_label: str | None = None,
        pseudos: Mapping[str, orm.Data] | None = None,
        parent_folder: orm.RemoteData | None = None,
        defaults: Mapping[str, Any] | None = None,
    ) -> None:
        """Submit a `PwBaseWorkChain`, and put it in the context under `name`.

        :param name: The namespace with the user's inputs, and the default `link_label`.
        :param structure: The structure to compute.
        :param parameters: The planned namelists. `defaults` and then the user's are merged over them.
        :param kpoints: The k-point mesh or list.
        :param link_label: The label of the call link.
        :param pseudos: The pseudopotential of each element; by default the input `pseudos`.
        :param parent_folder: The remote directory of an earlier run whose density is read, if any.
        :param defaults: Namelist values that override `parameters` but not the user's.
        """
        inputs, pseudos = self.get_pw_inputs(self.inputs, name), pseudos or self.inputs.pseudos
        pw = inputs["pw"]
        merged = merge_parameters(parameters.get_dict(), defaults or {}, dict(pw.get("parameters", {})))
        pw["parameters"] = parameters if merged == parameters.get_dict() else orm.Dict(merged)
        pw |= {
            "structure": structure,
            "pseudos": {kind.name: pseudos[kind.symbol] for kind in structure.kinds},
        }
        if parent_folder is not None:
            pw["parent_folder"] = parent_folder
        process = self.start_process(PwBaseWorkChain, link_label or name, inputs | {"kpoints": kpoints})
        self.await_process(name, process)

    def inspect_pw(self, name: str, not_converged: ExitCode | None = None) -> ExitCode | None:
        """Return the exit code if the `PwBaseWorkChain` under the context key `name` has failed.

        :param not_converged: The exit code for a density that did not converge, with the field `pk`.
        """
        process = self.ctx[name]
        job = max(process.called, key=lambda node: node.ctime, default=process)
        if (
            not_converged
            and job.exit_status == PwCalculation.exit_codes.ERROR_ELECTRONIC_CONVERGENCE_NOT_REACHED.status
        ):
            return not_converged.format(pk=job.pk)
        return self.inspect_process(process, attach=False)
