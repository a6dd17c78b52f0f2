"""The Euler number of two bands with C2T symmetry, which is the winding number of their Wilson loop."""

from functools import reduce

import numpy as np

from aiida_topoml.numerics.arrays import FloatArray, conjugate_transpose
from aiida_topoml.topology.system import BlochSystem, concatenate_states
from aiida_topoml.topology.transport import ParallelTransportSystem
from aiida_topoml.topology.wilson import compute_loop_overlaps


def compute_euler_number(
    system: BlochSystem, bands: slice, loop_k: FloatArray, transverse_k: FloatArray
) -> int:
    """Compute the magnitude of the Euler number of two isolated bands whose Wannier centres sum to zero.

    The eigenphases ±θ of a Wilson loop do not show whether two branches cross or touch. The loops are real
    rotations, so they share their eigenvectors after parallel transport, and one eigenvector sets the sign of
    θ.

    :param system: The eigenproblem.
    :param bands: The two bands.
    :param loop_k: Points along each loop in k1: ascending, and spanning less than 1.
    :param transverse_k: k2 of each loop: ascending, spanning exactly 1, and dense enough to resolve θ.
    """
    transport = ParallelTransportSystem(system, bands, max_bisected_step=np.inf)
    k_points = np.stack(np.meshgrid(loop_k, transverse_k), axis=-1)
    loop_states = list(map(transport.compute_eigenstates, k_points))
    bases = concatenate_states([states.select_rows(np.array([0])) for states in loop_states])
    rows = np.arange(len(transverse_k) - 1)
    links = transport.compute_overlaps(
        bases.select_rows(rows), bases.select_rows(rows + 1), np.diff(k_points[:, 0], axis=0)
    )
    frame, loops = np.eye(2), []
    for states, link in zip(loop_states, [frame, *links], strict=True):
        frame = frame @ link
        overlaps = compute_loop_overlaps(transport, states, axis=0)
        loops.append(frame @ reduce(np.matmul, overlaps) @ conjugate_transpose(frame))
    generators = 1j * (loops - conjugate_transpose(np.array(loops)))
    vector = np.linalg.eigh(generators[np.linalg.norm(generators, axis=(1, 2)).argmax()])[1][:, 0]
    angles = np.unwrap(np.angle(vector.conj() @ np.array(loops) @ vector))
    return abs(round((angles[-1] - angles[0]) / (2 * np.pi)))
