"""Numerical routines that build and validate Wannier models from plane-wave states. No program is run."""
