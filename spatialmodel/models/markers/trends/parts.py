"""The sufficient statistics of a part of a cohort, and the tests of all parts together.

They are the sums that one table of all the sections would have had, but that each part fits its own
dispersions. Only a few numbers for each gene and piece of tissue are kept apart.
"""

import numpy as np
import xarray as xr

from ....core.runtime import each
from ..genes import Fits, joined
from ..spatial import Ladder
from ..sums import add
from .curves import Binned
from .defaults import DEFAULTS
from .genes import GeneSums, Tests, gene_tests
from .scores import Shapes

#: The sums of each gene, with their further dimensions.
_BY_GENE = {
    "observed": ("bin",),
    "third": ("bin",),
    "expected": ("bin",),
    "by_piece": ("piece",),
    "scores": ("cumulant", "shape"),
    "spectrum": ("moment", "octave"),
    "n_seen": (),
    "n_converged": (),
    "n_covered": (),
}
_RULES = dict.fromkeys(("place", "is_patchy", "n_levels"), np.maximum)
#: Genes are tested in blocks of about this many numbers.
_BLOCK = 2**21
_BLOCK_GENES = 512


def exported(sums: GeneSums, ladder: Ladder) -> Fits:
    """Some genes' sums as a part keeps them. A gene whose fit failed in this part adds nothing."""
    observed, third, expected, by_piece = sums.binned
    spectrum = ladder.by_octave(sums.spectrum)
    by_bin = {"observed": observed, "third": third, "expected": expected.sum(axis=1)}
    kept = {name: values.astype(np.float32) for name, values in by_bin.items()}
    kept |= {"by_piece": by_piece.astype(np.float32), "scores": sums.scores.copy(), "spectrum": spectrum}
    kept |= {"n_converged": sums.n_converged.copy(), "n_covered": sums.n_covered.copy()}
    for values in kept.values():
        values[sums.n_converged == 0] = 0
    return kept | {"n_seen": sums.n_seen.astype(np.int64)}


def part_sums(fits: Fits, ladder: Ladder, information: np.ndarray, exposure: np.ndarray) -> xr.Dataset:
    """Lay out the `exported` genes and the geometry.

    `information` is each shape's weight in this part, and `exposure` that of each piece × bin.
    """
    by_gene = {name: (("examined", *dims), fits[name]) for name, dims in _BY_GENE.items()}
    return xr.Dataset({**by_gene, "exposure": (("piece", "bin"), exposure)}).merge(
        ladder.sums(information, "shape")
    )


def added(total: xr.Dataset | None, part: xr.Dataset) -> xr.Dataset:
    """The sums with those of another part. What is by piece of tissue is listed, for `with_pieces`."""
    pieces = [part[["by_piece", "exposure"]].drop_vars("gene", errors="ignore")]
    part = part.drop_dims("piece")
    if total is None:
        return part.assign_attrs(pieces=pieces)
    return add(total, part, _RULES).assign_attrs(pieces=total.attrs["pieces"] + pieces)


def with_pieces(total: xr.Dataset) -> xr.Dataset:
    pieces = total.attrs.pop("pieces")
    return total.merge(xr.concat(pieces, "piece"))


def joint_tests(total: xr.Dataset) -> Fits:
    """Test every gene by the sums that `with_pieces` gave."""
    sums = {str(name): values.to_numpy() for name, values in total.items()}
    ladder = Ladder.of(total)
    n = sums["n_locations"]
    centre = sums["value"] / np.where(n > 0, n, np.nan)
    place = sums["place"]
    tests = Tests(centre, place, Shapes.of(place), ladder.candidates(), n.sum(), bool(sums["fitted"].any()))
    step = int(np.clip(_BLOCK // sums["exposure"].size, 1, _BLOCK_GENES))

    def block(first: int) -> Fits:
        own = {name: sums[name][first : first + step].astype(float) for name in _BY_GENE}
        expected = _raked(sums["exposure"], own["by_piece"], own["expected"])
        binned = Binned(own["observed"], own["third"], expected, own["by_piece"])
        numbers = own["n_seen"], own["n_converged"], own["n_covered"]
        spectrum = own["spectrum"][:, :, ladder.octaves]
        return gene_tests(GeneSums(binned, own["scores"], spectrum, *numbers), tests)

    return joined(each(block, range(0, total.sizes["examined"], step)))


def _raked(exposure: np.ndarray, by_piece: np.ndarray, by_bin: np.ndarray) -> np.ndarray:
    """Genes × pieces × bins: `exposure`, scaled by iterative proportional fitting to each gene's margins."""
    bin_factor = np.ones(by_bin.shape)
    for _ in range(DEFAULTS.baseline_rounds):
        piece_factor = by_piece / np.maximum(bin_factor @ exposure.T, 1e-100)
        bin_factor = by_bin / np.maximum(piece_factor @ exposure, 1e-100)
    return piece_factor[:, :, None] * exposure * bin_factor[:, None]
