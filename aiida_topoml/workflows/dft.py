"""The base class of the WorkChains that start from a structure: ports, builder, validation and cleaning."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from aiida import orm
from aiida.engine import ProcessBuilder
from aiida.manage.caching import get_use_cache
from ase import Atoms

from aiida_topoml.aiida_internals import clean_remote_directory
from aiida_topoml.data import TightBindingData
from aiida_topoml.data.conversion import read_files
from aiida_topoml.data.dft import BandFitData
from aiida_topoml.data.standard import get_atoms
from aiida_topoml.dft.namelists import validate_existing_scf
from aiida_topoml.dft.plan import Plan, get_primitive_layer, get_reciprocal_lengths
from aiida_topoml.environment import codes
from aiida_topoml.environment import pseudos as families
from aiida_topoml.errors import require
from aiida_topoml.structures import Layer, find_layer, standardise_layer
from aiida_topoml.tasks import dft
from aiida_topoml.workflows.base import WorkChainSpec
from aiida_topoml.workflows.protocols import merge_overrides
from aiida_topoml.workflows.pw import PwWorkChain

PW_PROCESS_TYPE = "aiida.calculations:quantumespresso.pw"
_MAX_SCF_SPACING = 0.35  # Å⁻¹; the coarsest k-grid of an existing scf run.


def read_source(inputs: Mapping[str, Any], settings: dict[str, Any]) -> Atoms:
    """Return the atoms of the input `structure` or `file`.

    :param inputs: The inputs of the WorkChain, with exactly one of `structure` and `file`.
    :param settings: The settings objects by section, of which `structure` is used.
    """
    structure, file = inputs.get("structure"), inputs.get("file")
    require((structure is None) != (file is None), "Give one source: a structure node, or a structure file.")
    if file is not None:
        return dft.parse_structure(read_files(file), settings["structure"])
    require(settings["structure"].select is None, "Only a file has structures to select from: drop `select`.")
    return get_atoms(inputs["structure"])


def get_existing_scf(inputs: Mapping[str, Any]) -> Any:
    """Return the `PwCalculation` that created the input `nscf.pw.parent_folder`, if that is given."""
    if (remote := inputs.get("nscf", {}).get("pw", {}).get("parent_folder")) is None:
        return None
    job = getattr(remote, "creator", None)
    require(
        isinstance(remote, orm.RemoteData)
        and job
        and job.process_type == PW_PROCESS_TYPE
        and job.is_finished_ok,
        "nscf.pw.parent_folder must be the remote_folder of a PwCalculation that finished with status 0.",
    )
    return job


def _get_layer_identity(layer: Layer) -> list[Any]:
    moments = np.zeros(len(layer.numbers)) if layer.magnetic_moments is None else layer.magnetic_moments
    atoms = np.column_stack([layer.numbers, layer.positions, moments]).round(4) + 0.0
    return [sorted(atoms.tolist()), (layer.cell.round(4) + 0.0).tolist(), bool(layer.is_magnetic)]


def _compute_distance_spectrum(layer: Layer) -> Any:
    """Return the lattice metric and sorted interatomic distances, which are independent of the origin."""
    layer = get_primitive_layer(layer)
    distances = layer.to_atoms(100).get_all_distances(mic=True)
    return np.r_[(layer.cell @ layer.cell.T).ravel(), np.sort(layer.numbers), np.sort(distances.ravel())]


def _validate_existing_scf(job: Any, inputs: Mapping[str, Any], atoms: Atoms, plan: Plan) -> None:
    """Raise `InputError` unless the density of `job` can replace that of the planned scf run.

    `job` must match the computer and pseudopotentials in `inputs`, the layer in `atoms`, and `plan`.
    """
    validate_existing_scf(job.inputs.parameters.get_dict(), plan)
    require(not job.outputs.remote_folder.is_cleaned, "The files of the scf run have been cleaned.")
    require(
        job.computer.pk == inputs["pw_code"].computer.pk, "The scf run is not on the computer of pw_code."
    )
    require(
        all(
            job.inputs.pseudos[kind.name].md5 == inputs["pseudos"][kind.symbol].md5
            for kind in job.inputs.structure.kinds
        ),
        "The scf run has other pseudopotentials.",
    )
    expected, actual = _compute_distance_spectrum(find_layer(atoms)), _compute_distance_spectrum(plan.layer)
    require(
        expected.shape == actual.shape and np.allclose(expected, actual, atol=0.01),
        "The scf run has another structure.",
    )
    mesh = job.inputs.kpoints.base.attributes.get("mesh", None)
    require(
        mesh and (get_reciprocal_lengths(plan.layer) / mesh[:2]).max() <= _MAX_SCF_SPACING,
        f"The scf run has no k-point mesh with a spacing of {_MAX_SCF_SPACING} Å⁻¹ or less.",
    )


class DftWorkChain(PwWorkChain):
    """A WorkChain that runs pw.x and wannier90.x on a structure."""

    protocol_file = "materials"
    pw_namespaces = ("magnetism", "scf", "nscf", "check")
    input_sections = (*PwWorkChain.scheduler_sections, *pw_namespaces)

    @classmethod
    def define(cls, spec: WorkChainSpec) -> None:
        super().define(spec)
        spec.input("structure", valid_type=orm.StructureData, required=False, help="A layer with vacuum.")
        spec.input(
            "file",
            valid_type=orm.SinglefileData,
            required=False,
            help="A structure file, in place of `structure`.",
        )
        spec.input(
            "wannier90_code",
            valid_type=orm.AbstractCode,
            help="The wannier90.x code, on the computer of pw.x.",
        )
        spec.input(
            "code",
            valid_type=orm.AbstractCode,
            help="A Python interpreter with this package, on the computer of pw.x.",
        )
        spec.input(
            "clean_workdir",
            valid_type=orm.Bool,
            default=lambda: orm.Bool(True),
            help="Whether to delete the wavefunctions and other remote files at the end.",
        )
        spec.output("layer", valid_type=orm.StructureData, required=False, help="The cell of the DFT runs.")
        spec.output("model", valid_type=TightBindingData, required=False, help="The accepted Wannier model.")
        spec.output(
            "fit", valid_type=BandFitData, required=False, help="The bands of the last model and of DFT."
        )
        spec.exit_code(
            401,
            "ERROR_SCF_NOT_CONVERGED",
            message="The density did not converge in pw.x<{pk}>: change ELECTRONS, such as its mixing_beta, "
            "in scf.pw.parameters.",
            invalidates_cache=True,
        )

    @classmethod
    def get_builder_from_protocol(
        cls,
        *,
        protocol: str | None = None,
        overrides: Mapping[str, Any] | None = None,
        pseudo_family: str | None = None,
        parent_folder: orm.RemoteData | None = None,
        **inputs: Any,
    ) -> ProcessBuilder:
        """Return a builder for a `structure` or a `file`.

        The codes, pseudopotentials and cutoff default to those that `aiida-topoml setup` registered.

        :param protocol: "fast", "balanced" (the default) or "stringent".
        :param overrides: The keys that differ from the protocol, by section or pw.x namespace.
        :param pseudo_family: The label of a pseudopotential family.
        :param parent_folder: The input `nscf.pw.parent_folder`: the directory of a finished scf run. Its
            structure, code, pseudopotentials and cutoff become the defaults.
        :param inputs: The data inputs and codes, by port. A code may be given by its label.
        """
        if parent_folder is not None:
            overrides = merge_overrides(overrides, {"nscf": {"pw": {"parent_folder": parent_folder}}})
        builder = super().get_builder_from_protocol(protocol=protocol, overrides=overrides, **inputs)
        settings, cutoff = cls.get_settings(protocol, overrides), None
        if job := get_existing_scf(builder):
            builder["pw_code"] = builder.get("pw_code") or job.inputs.code
            if not builder.get("file"):
                builder["structure"] = builder.get("structure") or job.inputs.structure
            if "pseudos" not in inputs and not pseudo_family:
                builder["pseudos"] = {
                    node.element: node for node in (job.inputs.pseudos[kind] for kind in job.inputs.pseudos)
                }
            cutoff = job.inputs.parameters["SYSTEM"]["ecutwfc"]
        elements = read_source(builder, settings).get_chemical_symbols()
        pw_code = builder["pw_code"] = builder.get("pw_code") or codes.get_default_code("pw_code")
        for port in ("wannier90_code", "code"):
            builder[port] = builder.get(port) or codes.get_default_code(port, pw_code.computer)
        if not builder["pseudos"]:
            family = families.find_family(pseudo_family)
            builder["pseudos"] = families.get_pseudos(family, elements)
            if settings["dft"].cutoff is None:
                cutoff = cutoff or max(
                    families.get_recommended_cutoff(family, elements), settings["dft"].min_cutoff
                )
        if settings["dft"].cutoff is None and cutoff:
            builder["parameters"]["dft"]["cutoff"] = float(cutoff)
        return builder

    @classmethod
    def validate_inputs(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> None:
        """Reject an invalid layer, codes on different computers, and an incompatible scf run.

        :param inputs: The inputs of the WorkChain, by port name.
        :param settings: The settings objects by section.
        """
        super().validate_inputs(inputs, settings)
        computers = {inputs[port].computer.label for port in codes.PROGRAMS}
        require(
            len(computers) == 1,
            f"The codes are on {' and '.join(sorted(computers))}: they share files, so use one computer.",
        )
        codes.get_job_options(inputs["code"], inputs.get("options"))
        atoms, job = read_source(inputs, settings), get_existing_scf(inputs)
        pseudos = {element: read_files(node) for element, node in inputs.get("pseudos", {}).items()}
        outputs = dft.plan_layer(settings["dft"], atoms, job and get_atoms(job.inputs.structure), **pseudos)
        if job and "plan" in outputs:
            _validate_existing_scf(job, inputs, atoms, outputs["plan"])

    @classmethod
    def get_data_identity(cls, inputs: Mapping[str, Any], settings: dict[str, Any]) -> Any:
        """Return the standard cell, its magnetic metadata, the pseudopotentials and the pw.x overrides.

        :param inputs: The inputs of the WorkChain, by port name.
        :param settings: The settings objects by section. The section `structure` is deleted in place.
        """
        layer = standardise_layer(find_layer(read_source(inputs, settings)))
        del settings["structure"]
        pseudos = {element: inputs["pseudos"][element].md5 for element in layer.symbols}
        overrides = [
            dict(inputs.get(name, {}).get("pw", {}).get("parameters", {})) for name in cls.pw_namespaces
        ]
        return _get_layer_identity(layer), pseudos, overrides

    def on_terminated(self) -> None:
        """Delete the remote directories of the jobs, if `clean_workdir` is set."""
        super().on_terminated()
        for job in self.node.called_descendants if self.inputs.clean_workdir else ():
            if isinstance(job, orm.CalcJobNode) and _should_clean(job):
                job.base.caching.is_valid_cache = False  # Cache hits would lack the deleted files.
                try:
                    clean_remote_directory(job.outputs.remote_folder)
                except OSError as error:
                    self.report(f"the directory of {job.process_label}<{job.pk}> was not cleaned: {error}")


def _should_clean(job: Any) -> bool:
    """Return whether the remote directory of `job` exists, and no cached job uses it or is expected to."""
    if "remote_folder" not in job.outputs or job.outputs.remote_folder.is_cleaned:
        return False
    is_scf = job.process_type == PW_PROCESS_TYPE and job.inputs.parameters["CONTROL"]["calculation"] == "scf"
    if is_scf and job.is_finished_ok and get_use_cache(identifier=PW_PROCESS_TYPE):
        return False
    # A job that is created from the cache shares the directory of its source.
    remote = job.outputs.remote_folder
    filters = {"id": {">": remote.pk}, "attributes.remote_path": remote.get_remote_path()}
    has_copies = orm.QueryBuilder().append(orm.RemoteData, filters=filters).count() > 0
    return not (has_copies or job.base.caching.is_created_from_cache)
