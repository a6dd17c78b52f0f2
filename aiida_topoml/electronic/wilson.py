"""Wannier centre spectra of a tight-binding model, and the independent Z2 check with Z2Pack."""

import logging
from dataclasses import dataclass
from functools import reduce

import numpy as np

from aiida_topoml.electronic.model import TightBinding
from aiida_topoml.electronic.operators import Operator
from aiida_topoml.electronic.sampling import get_initial_grid
from aiida_topoml.electronic.sectors import SpinChern
from aiida_topoml.electronic.spin_frame import recover_spin_frame
from aiida_topoml.electronic.systems import OccupiedBands, SpinSectors
from aiida_topoml.numerics.arrays import ComplexArray, FloatArray
from aiida_topoml.topology.wilson import compute_loop_overlaps, compute_wilson_spectrum

Z2PACK_TIGHT_OPTIONS = {
    "num_lines": 21,
    "iterator": range(20, 401, 20),
    "min_neighbour_dist": 1e-5,
    "pos_tol": 0.005,
}


@dataclass(frozen=True, eq=False)
class WilsonLoop:
    """Hybrid Wannier centres along a1 as a function of k2."""

    k: FloatArray  # (loop_count,): k2 from 0 to 1
    centres: FloatArray  # (loop_count, band_count): from 0 to 1, in units of a1
    converged: bool  # every loop is resolved, and neighbouring loops have close centres


@dataclass(frozen=True)
class Z2PackCheck:
    """The Z2 invariant computed by Z2Pack with strict convergence settings."""

    z2: int | None  # None if its Wannier centres are not in Kramers pairs
    converged: bool


def wilson_loop(model: TightBinding, sector: SpinChern | None = None) -> WilsonLoop:
    """Compute the Wannier centre spectrum of the occupied bands, or of their upper spin sector.

    :param model: The model. It is not symmetrised.
    :param sector: The result of `spin_chern` for this model, which selects the upper sector along its axis.
    """
    plain, spin_resolved = compute_wilson_loops(recover_spin_frame(model.fold_centres()), sector)
    return spin_resolved or plain


def compute_wilson_loops(
    model: TightBinding, sector: SpinChern | None
) -> tuple[WilsonLoop, WilsonLoop | None]:
    """Compute the spectra of the occupied bands and of the upper sector from the same eigenstates.

    :param sector: The result of `spin_chern`. If it is None or lacks an axis or a sector size, the second
        result is None.
    """
    system, multiplets = OccupiedBands(model), [slice(None)]
    if sector is not None and sector.axis is not None and (lower_count := sector.lower_sector_bands):
        system = SpinSectors(model, Operator.from_linear_combination(sector.axis, model.spin), lower_count)
        multiplets.append(slice(lower_count, None))
    first_count, second_count = get_initial_grid(model)
    spectrum = compute_wilson_spectrum(
        system,
        np.linspace(0, 1, 2 * first_count, endpoint=False),
        np.linspace(0, 1, min(second_count**2 // 4 * 2, 40) + 1),
        multiplets=multiplets,
        min_overlap=0.97,
        min_loop_spacing=1e-4,
    )
    plain, *others = (WilsonLoop(spectrum.k, centres, spectrum.converged) for centres in spectrum.centres)
    return plain, next(iter(others), None)


def run_z2pack_check(model: TightBinding) -> Z2PackCheck:
    """Recompute Z2 of a symmetrised `model` with Z2Pack, which may not detect a small gap."""
    import z2pack

    bands = OccupiedBands(model)

    class System(z2pack.system.OverlapSystem):
        def get_mmn(self, kpt: list[FloatArray]) -> list[ComplexArray]:
            """Return only the product of the overlaps, since Z2Pack copies all its data after each line."""
            states = bands.compute_eigenstates(np.array(kpt)[:-1, :2])
            return [reduce(np.matmul, compute_loop_overlaps(bands, states, axis=0))]

    # Z2Pack logs to standard output, which would mix with the caller's output.
    logger = logging.getLogger("z2pack")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        result = z2pack.surface.run(
            system=System(), surface=lambda s, t: [t, s / 2, 0], **Z2PACK_TIGHT_OPTIONS
        )
    finally:
        logger.setLevel(level)
    checks = [check for group in result.convergence_report.values() for check in group.values() if check]
    converged = not any(check["FAILED"] for check in checks)
    try:
        return Z2PackCheck(int(z2pack.invariant.z2(result)), converged)
    except ValueError:
        return Z2PackCheck(None, False)
