"""Settings that describe the source of a tight-binding model."""

from typing import Literal

from pydantic import Field

from aiida_topoml.settings import settings_class

SpinOrder = Literal["block", "interleaved", "spinless"]


@settings_class("wannier")
class WannierSettings:
    """The occupation and the spin order of a Wannier model, which override those of its files."""

    occupied: int | None = Field(
        None,
        description="Number of occupied bands of the Wannier model. By default it is read from the files.",
    )
    fermi_energy: float | None = Field(
        None,
        description="Energy in eV below which the bands are occupied, as an alternative to their number.",
    )
    spin_order: SpinOrder | None = Field(
        None,
        description="How the orbitals form spin pairs. By default the .spn file gives the spin, or else the "
        "order is inferred from time reversal.",
    )


@settings_class("builtin")
class BuiltinSettings:
    """A built-in tight-binding model, and the parameters that differ from its defaults."""

    name: str | None = Field(None, description="Name of the built-in model, such as bhz or kane-mele.")
    parameters: dict[str, float] = Field(
        default_factory=dict, description="Parameters of a built-in model that differ from their defaults."
    )
