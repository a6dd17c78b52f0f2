"""A pair of π-flux vortices on a torus, where no edge states mix with the vortex modes."""
