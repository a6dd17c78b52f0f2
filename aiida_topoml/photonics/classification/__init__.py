"""Symmetry classes, band diagrams and band gaps of photonic crystals."""
