"""Berry flux, Wilson loops and the Z2 invariant of any `BlochSystem`, electronic or photonic."""
