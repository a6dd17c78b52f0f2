"""The plane group of a crystal, the irreps of its modes, and the topology of its multiplets."""
