"""One of each kind of spatialmodel component, written with public names only."""

import spatialmodel as sm

from .clusters import PooledKMeans
from .count_emission import Multinomial
from .criterion import MostStable
from .emission import StudentT
from .encoder import StainAmounts
from .engine import UntilConverged
from .hotspots import Hotspots, SignatureScore
from .kernel import RationalQuadratic
from .label_prior import DirectionalPotts
from .loading_prior import OneSided
from .loom import Loom
from .nuclei import DabNuclei

__all__ = [
    "DabNuclei",
    "DirectionalPotts",
    "Hotspots",
    "Loom",
    "MostStable",
    "Multinomial",
    "OneSided",
    "PooledKMeans",
    "RationalQuadratic",
    "SignatureScore",
    "StainAmounts",
    "StudentT",
    "UntilConverged",
]


@sm.hookimpl
def spatialmodel_components() -> list[type]:
    return [
        DabNuclei,
        DirectionalPotts,
        Hotspots,
        Loom,
        MostStable,
        Multinomial,
        OneSided,
        PooledKMeans,
        RationalQuadratic,
        SignatureScore,
        StainAmounts,
        StudentT,
        UntilConverged,
    ]
