"""Topological invariants and Dirac points of the lowest bands of one photonic crystal."""
