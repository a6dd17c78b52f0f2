"""Numerical routines that the electronic and the photonic packages share."""
