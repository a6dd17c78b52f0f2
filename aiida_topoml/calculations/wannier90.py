"""A minimal job for wannier90.x, with the ports of aiida-wannier90's, used when that plugin is absent."""

import re
from pathlib import Path
from typing import Any

from aiida import orm
from aiida.common import CalcInfo, CodeInfo
from aiida.common.folders import Folder
from aiida.engine import CalcJob, CalcJobProcessSpec, ExitCode
from aiida.parsers import Parser

from aiida_topoml.dft.projection import SEED
from aiida_topoml.dft.wannier import CENTRES_FILENAME, GAUGE_FILENAME


def _is_preprocessing(settings: orm.Dict | None) -> bool:
    return bool(settings and settings.get("postproc_setup"))


def _format_value(value: Any) -> str:
    return " ".join(map(_format_value, value)) if isinstance(value, list | tuple) else str(value).lower()


def get_error_message(text: str) -> str:
    """Return the last line of an error report, without the line "(rank: N)" that Wannier90 4 appends."""
    return re.sub(r"\(rank: *\d+\)", "", text).strip(". \n").rpartition("\n")[2].strip()


class Wannier90Calculation(CalcJob):
    """Run wannier90.x to list the k-point neighbours, or to localise from .amn, .mmn and .eig files."""

    @classmethod
    def define(cls, spec: CalcJobProcessSpec) -> None:
        super().define(spec)
        spec.input("structure", valid_type=orm.StructureData, help="The cell of the DFT runs.")
        spec.input("kpoints", valid_type=orm.KpointsData, help="All k-points of the grid.")
        spec.input("parameters", valid_type=orm.Dict, help="Keywords of the .win file, with mp_grid.")
        spec.input(
            "settings",
            valid_type=orm.Dict,
            required=False,
            help="{'postproc_setup': True} for a preprocessing run.",
        )
        spec.input(
            "remote_input_folder",
            valid_type=orm.RemoteData,
            required=False,
            help="The .amn, .mmn and .eig files.",
        )
        spec.output("output_parameters", valid_type=orm.Dict, help="The spread components, in Å².")
        spec.output(
            "nnkp_file", valid_type=orm.SinglefileData, required=False, help="The neighbours of each k-point."
        )
        spec.input("metadata.options.parser_name", valid_type=str, default="topoml.wannier90")
        spec.exit_code(300, "ERROR_STOPPED", message="wannier90.x stopped: {reason}", invalidates_cache=True)

    def prepare_for_submission(self, folder: Folder) -> CalcInfo:
        """Write the .win file, and link the remote input files."""
        structure, is_preprocessing = self.inputs.structure, _is_preprocessing(self.inputs.get("settings"))
        keywords = self.inputs.parameters.get_dict() | {"postproc_setup": is_preprocessing}
        lines = [f"{key} = {_format_value(value)}" for key, value in keywords.items()]
        blocks = {
            "unit_cell_cart": structure.cell,
            "atoms_cart": [[site.kind_name, *site.position] for site in structure.sites],
            "kpoints": self.inputs.kpoints.get_kpoints().tolist(),
        }
        for name, rows in blocks.items():
            lines += [f"begin {name}", *map(_format_value, rows), f"end {name}"]
        Path(folder.abspath, f"{SEED}.win").write_text("\n".join(lines) + "\n")

        command = CodeInfo()
        command.code_uuid, command.cmdline_params = self.inputs.code.uuid, [SEED]
        job = CalcInfo()
        job.codes_info = [command]
        job.retrieve_list = [f"{SEED}.wout", f"{SEED}*.werr", GAUGE_FILENAME, CENTRES_FILENAME]
        job.retrieve_temporary_list = [f"{SEED}.nnkp"]
        if not is_preprocessing:
            remote = self.inputs.remote_input_folder
            names = (f"{SEED}.{suffix}" for suffix in ("amn", "mmn", "eig"))
            job.remote_symlink_list = [
                (remote.computer.uuid, f"{remote.get_remote_path()}/{name}", name) for name in names
            ]
        return job


class Wannier90Parser(Parser):
    """Parse the spread, and detect failure from the files, since Wannier90 3 always exits with status 0."""

    def parse(self, **kwargs: Any) -> ExitCode | None:
        repository = self.retrieved.base.repository
        texts = {name: repository.get_object_content(name, "r") for name in repository.list_object_names()}
        output = texts.get(f"{SEED}.wout", "")
        nnkp = Path(kwargs["retrieved_temporary_folder"], f"{SEED}.nnkp")
        errors = "".join(text for name, text in texts.items() if name.endswith(".werr"))
        if errors or not (nnkp.exists() or "All done" in output):
            if self.node.exit_status:  # The scheduler has reported a walltime or memory limit.
                return ExitCode(self.node.exit_status, self.node.exit_message, invalidates_cache=True)
            stderr = texts.get(str(self.node.get_option("scheduler_stderr")), "")
            reason = get_error_message(errors or output.partition("Exiting...")[2]) or get_error_message(
                stderr
            )
            return self.exit_codes.ERROR_STOPPED.format(reason=reason or "it was killed")
        if nnkp.exists():
            self.out("nnkp_file", orm.SinglefileData(nnkp))
        spreads = re.findall(r"Omega (I|D|OD|Total) += +(\d+\.\d+)", output)
        self.out("output_parameters", orm.Dict({f"Omega_{name}": float(value) for name, value in spreads}))
        return ExitCode(0)
