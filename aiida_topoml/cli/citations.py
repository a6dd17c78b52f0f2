"""The literature references of the methods and programs that produced a result."""

from typing import Any

from aiida_topoml.queries import Ingredient

_PHOTONIC_PAPER = (
    "The photonic method",
    "A. Ghorashi, S. Vaidya, Z. Liu, C. Loh, T. Christensen, M. Tegmark and M. Soljačić, "
    "“Symbolic Learning of Topological Bands in Photonic Crystals”",
)
_MATERIALS_PAPER = (
    "The materials method",
    "A. C. Tyner, “Machine learning guided discovery of stable, spin-resolved topological insulators”",
)
# (purpose, reference), keyed by a node kind, a solver, or the kind or name of a dependency.
_CITATIONS = {
    "crystals": _PHOTONIC_PAPER,
    "kan": ("Kolmogorov-Arnold networks", "Z. Liu et al., arXiv:2404.19756 (2024)"),
    "photonic_topology": ("Corner charges", "W. A. Benalcazar et al., Phys. Rev. B 99, 245151 (2019)"),
    "mpb": ("MPB", "S. G. Johnson and J. D. Joannopoulos, Opt. Express 8, 173 (2001)"),
    **dict.fromkeys(("tight_binding", "label", "materials"), _MATERIALS_PAPER),
    "z2pack": ("Z2Pack, for the check of Z2", "D. Gresch et al., Phys. Rev. B 95, 075146 (2017)"),
    "pw.x": ("Quantum ESPRESSO", "P. Giannozzi et al., J. Phys.: Condens. Matter 29, 465901 (2017)"),
    "wannier90.x": ("Wannier90", "G. Pizzi et al., J. Phys.: Condens. Matter 32, 165902 (2020)"),
    "projection": ("SCDM", "V. Vitale et al., npj Comput. Mater. 6, 66 (2020)"),
    "pseudopotential": (
        "The pseudopotentials",
        "their authors; for PseudoDojo, M. J. van Setten et al., Comput. Phys. Commun. 226, 39 (2018)",
    ),
    "aiida-core": ("AiiDA", "S. P. Huber et al., Sci. Data 7, 300 (2020)"),
}


def get_citations(nodes: list[Any], dependencies: list[Ingredient]) -> list[tuple[str, str]]:
    """Return (purpose, reference) for each work that applies to a result.

    :param nodes: The result and its ancestors.
    :param dependencies: The dependencies of the result.
    """
    keys = {key for dependency in dependencies for key in (dependency.kind, dependency.name)}
    for node in nodes:
        kind = getattr(node, "kind", "")
        keys |= {kind, node.base.attributes.get("solver", None)}
        if kind == "label" and node.content.z2pack is not None:
            keys.add("z2pack")
    return list(dict.fromkeys(citation for key, citation in _CITATIONS.items() if key in keys))
