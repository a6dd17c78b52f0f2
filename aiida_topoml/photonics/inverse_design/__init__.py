"""Inverse design of two-tone crystals, by gradient ascent on the band gap or on a learned model."""
