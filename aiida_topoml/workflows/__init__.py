"""WorkChains, and the protocols that define their default parameters."""
