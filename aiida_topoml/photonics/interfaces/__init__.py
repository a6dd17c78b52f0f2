"""Modes at an interface between a photonic crystal and a cladding."""
