"""Tells haze and the loss of haematoxylin alone from weak staining and from pale tissue.

The hue of the pale nuclei says whether to correct. Their darkness, which is more precise, says how much.
"""

from typing import NamedTuple

import numpy as np

from .defaults import DEFAULTS
from .envelopes import envelope, has_nuclei, relative
from .restoration import Correction, pure_haematoxylin, remove_haze, restore_haematoxylin
from .stains import Colour, optical_density

_FADING = DEFAULTS.fading
_FAINTEST = DEFAULTS.normalisation.min_haematoxylin


class _Comparison(NamedTuple):
    """The pale part of a slide beside its best-stained part. All fields but `glass` mark blocks."""

    pale: np.ndarray
    reference: np.ndarray
    stained: np.ndarray
    #: Those that hold more than the edge of a nucleus, which has another hue.
    whole: np.ndarray
    glass: Colour

    @classmethod
    def of(
        cls, densities: np.ndarray, stained: np.ndarray, remaining: np.ndarray, pale: float, glass: Colour
    ) -> "_Comparison":
        """Blocks are pale under the share `pale` of what usually remains."""
        usual = np.quantile(remaining[stained], DEFAULTS.normalisation.usual_quantile)
        whole = densities[1] > _FADING.whole_nucleus * envelope(densities[1])
        return cls(
            stained & (remaining < pale * usual), stained & (remaining >= usual), stained, whole, glass
        )

    def pinkness(self, nuclei: np.ndarray) -> float:
        """How much further the pale nuclei's hue lies from haematoxylin's, towards eosin's."""
        red, green, _ = _hues(optical_density(nuclei, self.glass))
        return self._difference(green - red)

    def off_plane(self, nuclei: np.ndarray, cells: np.ndarray) -> float:
        """How much greyer the pale nuclei are than any mixture of the reference's two dyes.

        Such mixtures span a plane of optical densities (Macenko et al. 2009), which holds all kinds of tissue
        and weak staining too. Haze leaves it. So does the loss of pure haematoxylin, if the slide's is bluer.
        """
        white = (max(self.glass),) * 3  # The glass may itself be tinted by eosin.
        densities = optical_density(cells[self.reference], white).reshape(3, -1)
        measurable = (densities[0] > DEFAULTS.stain.min_stained) & (densities[0] < _FADING.max_density)
        if not measurable.any():
            return 0.0
        hues = _hues(densities[:, measurable])
        slopes = np.linalg.lstsq(hues[:2].T, hues[2], rcond=None)[0]
        excess_blue = np.tensordot(np.append(-slopes, 1), _hues(optical_density(nuclei, white)), 1)
        return self._difference(excess_blue)

    def _difference(self, values: np.ndarray) -> float:
        pale = values[self.pale & self.whole]
        reference = values[self.reference & self.whole]
        if not (len(pale) and len(reference)):
            return 0.0
        # A small area may stray further by its nature, as a patch of muscle does.
        weight = np.sqrt(self.pale.sum() / self.stained.sum())
        return float(weight * (np.median(pale) - np.median(reference)))


def find_fading(cells: np.ndarray, nuclei: np.ndarray, glass: Colour) -> Correction | None:
    """Judge from the uint8 colours of each block's cells, and of its darkest nucleus."""
    return _if_greyer(cells, nuclei, glass) or _if_pinker(nuclei, glass)


def _if_greyer(cells: np.ndarray, nuclei: np.ndarray, glass: Colour) -> Correction | None:
    """Haze, or the loss of haematoxylin from nuclei that hold little else."""
    densities = optical_density(nuclei, glass)
    stained = _stained(densities)
    red, green, blue = (envelope(channel, _FADING.darkest).clip(_FAINTEST) for channel in densities)
    # Either may understate a loss: red saturates in dark nuclei, and green also holds their eosin.
    remaining = np.minimum(
        *(relative(channel, stained, _FADING.unfaded_quantile) for channel in (red, green))
    )
    compared = _Comparison.of(densities, stained, remaining, _FADING.pale, glass)
    off_plane = compared.off_plane(nuclei, cells)
    if compared.pale.sum() < _FADING.min_blocks or off_plane < _FADING.min_off_plane_haze:
        return None
    # Haze makes the darkest nuclei grey and all alike.
    greyness = np.median((blue / green)[compared.pale]) / np.median((blue / green)[compared.reference])
    variety = np.median((green / envelope(densities[1], _FADING.dark).clip(_FAINTEST))[compared.pale])
    if greyness / np.sqrt(variety) > _FADING.min_haziness:
        contrast = relative(1 - np.exp(-red), stained, _FADING.clear_quantile)
        return Correction(remove_haze, contrast.clip(max=1))
    restaining = Correction(restore_haematoxylin, remaining.clip(max=1))
    return restaining if off_plane > _FADING.min_off_plane else None


def _if_pinker(nuclei: np.ndarray, glass: Colour) -> Correction | None:
    """The loss of haematoxylin from nuclei that keep their eosin, if restoring it gives back their hue."""
    densities = optical_density(nuclei, glass)
    stained = _stained(densities)
    remaining = relative(
        envelope(pure_haematoxylin(densities)), stained, DEFAULTS.normalisation.usual_quantile
    )
    restaining = Correction(restore_haematoxylin, remaining.clip(max=1))
    compared = _Comparison.of(densities, stained, remaining, _FADING.slightly_pale, glass)
    before = compared.pinkness(nuclei)
    after = compared.pinkness(restaining.applied(nuclei, glass))
    explains = before > _FADING.min_pinkness and abs(after) < _FADING.max_unexplained * before
    return restaining if explains else None


def _stained(densities: np.ndarray) -> np.ndarray:
    # Red is the measure here, since colour deconvolution goes by the hue.
    return has_nuclei(envelope(densities[0]), _FADING.min_share)


def _hues(densities: np.ndarray) -> np.ndarray:
    """Each channel's share of the optical density."""
    return densities / densities.sum(axis=0).clip(_FAINTEST)
