"""Solvers of Maxwell's equations in 2D crystals, behind one interface."""

from aiida_topoml.photonics.solvers.base import MaxwellSolver, ModeSolver
from aiida_topoml.photonics.solvers.factory import create_mode_solver, create_solver

__all__ = ["MaxwellSolver", "ModeSolver", "create_mode_solver", "create_solver"]
