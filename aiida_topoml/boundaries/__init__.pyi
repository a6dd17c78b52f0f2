from .corners import Corners, corner_states
from .edges import Edges, edge_states
from .localisation import FlakeStates
from .majorana import ModeClassification
from .proximity import Proximity, proximity_effect
from .ribbon import Channel, RibbonBands
from .settings import CornerSettings, EdgeSettings, ProximitySettings
from .surface import SpectralFunction
from .truncation import Truncation

__all__ = [
    "Channel",
    "CornerSettings",
    "Corners",
    "EdgeSettings",
    "Edges",
    "FlakeStates",
    "ModeClassification",
    "Proximity",
    "ProximitySettings",
    "RibbonBands",
    "SpectralFunction",
    "Truncation",
    "corner_states",
    "edge_states",
    "proximity_effect",
]
