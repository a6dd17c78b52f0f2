"""Calcfunctions, and the CalcJob that runs the same tasks through a scheduler."""
