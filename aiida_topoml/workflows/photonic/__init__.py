"""WorkChains for photonic crystals."""
