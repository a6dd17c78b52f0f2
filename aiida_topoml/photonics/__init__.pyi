from .band_symmetry.analysis import analyze_symmetry
from .band_symmetry.results import BandSymmetry, Multiplet
from .band_symmetry.settings import SymmetrySettings
from .band_topology.invariants import DiracPoint, Topology, topology
from .band_topology.settings import TopologySettings
from .classification.bands import BandDiagram, BandsSettings, compute_band_diagram, frequencies
from .classification.gaps import complete_gaps
from .classification.labelling import SolverSettings, classify, label
from .classification.origin_shifts import augment_with_origin_shifts, shift_origin
from .crystals import Crystals, Labels, TwoTone, concatenate_crystals, make_two_tone
from .exports.formats import Export, export
from .exports.gap_selection import BandGap
from .exports.settings import ExportSettings
from .geometry.materials import Gyromagnetic
from .inputs.drawings import Circle, Shapes, from_image, from_shapes
from .inputs.files import parse_crystals
from .inputs.sampling import SamplingSettings, sample, sample_crystals
from .inputs.tables import TableSettings
from .interfaces.settings import InterfaceSettings
from .interfaces.spectrum import Interface, interface
from .inverse_design.fabrication import apply_etch_bias, compute_feature_sizes
from .inverse_design.recipe import RecipeAccuracy, measure_recipe_accuracy
from .inverse_design.search import Designs, design
from .inverse_design.settings import DesignSettings

__all__ = [
    "BandDiagram",
    "BandGap",
    "BandSymmetry",
    "BandsSettings",
    "Circle",
    "Crystals",
    "DesignSettings",
    "Designs",
    "DiracPoint",
    "Export",
    "ExportSettings",
    "Gyromagnetic",
    "Interface",
    "InterfaceSettings",
    "Labels",
    "Multiplet",
    "RecipeAccuracy",
    "SamplingSettings",
    "Shapes",
    "SolverSettings",
    "SymmetrySettings",
    "TableSettings",
    "Topology",
    "TopologySettings",
    "TwoTone",
    "analyze_symmetry",
    "apply_etch_bias",
    "augment_with_origin_shifts",
    "classify",
    "complete_gaps",
    "compute_band_diagram",
    "compute_feature_sizes",
    "concatenate_crystals",
    "design",
    "export",
    "frequencies",
    "from_image",
    "from_shapes",
    "interface",
    "label",
    "make_two_tone",
    "measure_recipe_accuracy",
    "parse_crystals",
    "sample",
    "sample_crystals",
    "shift_origin",
    "topology",
]
