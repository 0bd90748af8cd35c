"""Tells haze and the loss of haematoxylin alone from weak staining and from pale tissue.

The optical densities of two dyes lie in a plane (Macenko et al. 2009). Another tissue or weaker staining
moves colours within it, and the other two causes move them out of it. So hue says whether to correct, and
darkness, which is the more precise, says how much.
"""

import numpy as np

from .defaults import DEFAULTS
from .envelopes import envelope, has_nuclei, relative
from .restoration import Correction, remove_haze, restore_haematoxylin
from .stains import Colour, optical_density

_FADING = DEFAULTS.fading


def find_fading(cells: np.ndarray, nuclei: np.ndarray, glass: Colour) -> Correction | None:
    """Judge from the uint8 colours of each block's cells, and of its darkest nucleus."""
    densities = optical_density(nuclei, glass)
    stained = has_nuclei(envelope(densities[0]), _FADING.min_share)
    # Red saturates in dark nuclei, and blue is hardly absorbed.
    green = envelope(densities[1], _FADING.darkest)
    usual = np.quantile(green[stained], DEFAULTS.normalisation.usual_quantile)
    reference = stained & (green >= usual)
    pale = stained & (green < _FADING.pale * usual)
    whole = densities[1] > _FADING.whole_nucleus * envelope(densities[1])
    distance = _off_plane(nuclei[pale & whole], nuclei[reference & whole], cells[reference], glass)
    # A small area may stray further by its nature, as a patch of muscle does.
    if distance * np.sqrt(pale.sum() / stained.sum()) < _FADING.min_evidence:
        return None

    red, blue = (envelope(channel, _FADING.darkest) for channel in densities[::2])
    # Haze makes the darkest nuclei grey and all alike.
    greyness = _median_ratio(blue, red, pale) / _median_ratio(blue, red, reference)
    variety = _median_ratio(green, envelope(densities[1], _FADING.dark), pale)
    if greyness > _FADING.min_haziness * variety:
        contrast = 1 - np.exp(-red)
        return Correction(remove_haze, relative(contrast, stained, _FADING.clear_quantile).clip(max=1))
    return Correction(restore_haematoxylin, relative(green, stained, _FADING.unfaded_quantile).clip(max=1))


def _off_plane(pale: np.ndarray, usual: np.ndarray, reference: np.ndarray, glass: Colour) -> float:
    """How much greyer the `pale` colours are than the `usual`, off the plane that fits `reference`."""
    # The glass may itself be tinted by eosin.
    white = (max(glass),) * 3
    pale, usual, reference = (
        optical_density(part, white).reshape(3, -1) for part in (pale, usual, reference)
    )
    measurable = (reference[0] > DEFAULTS.stain.min_stained) & (reference[0] < _FADING.max_density)
    if not (pale.size and usual.size and measurable.any()):
        return 0.0
    hues = _hues(reference[:, measurable])
    slopes = np.linalg.lstsq(hues[:2].T, hues[2], rcond=None)[0]
    normal = np.append(-slopes, 1)
    return float(np.median(normal @ _hues(pale)) - np.median(normal @ _hues(usual)))


def _hues(densities: np.ndarray) -> np.ndarray:
    """Each channel's share of the optical density."""
    return densities / densities.sum(axis=0).clip(DEFAULTS.normalisation.min_haematoxylin)


def _median_ratio(top: np.ndarray, bottom: np.ndarray, blocks: np.ndarray) -> float:
    faintest = DEFAULTS.normalisation.min_haematoxylin
    return float(np.median(top[blocks].clip(faintest) / bottom[blocks].clip(faintest)))
