"""The search without each stage: `python benchmarks/domains_stages.py [PART ...] [--seeds N]`."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from domains_common import STUDIES, load, main, mean_ari

from spatialmodel.models.domains.defaults import Defaults

DEFAULTS = Defaults()


def changed(part, **values):
    return replace(DEFAULTS, **{part: replace(getattr(DEFAULTS, part), **values)})


def at_every_scale(**values):
    return Defaults(scales=tuple(scale._replace(**values) for scale in DEFAULTS.scales))


WITH_K_GIVEN = {
    "Votes; the densest of six fits instead": Defaults(n_replicates=0),
    "Twelve of the 21 votes": Defaults(n_replicates=9),
    "Other embeddings": changed("molecular", replicate_scalings=(), halved_scalings=()),
    "Other scalings of all genes": changed("molecular", replicate_scalings=()),
    "The choice of a scale": Defaults(scales=DEFAULTS.scales[3:4]),
    "The prior on the scale": Defaults(coarseness_reward=0.001),
    "A second fit at each scale": changed("search", fits_per_scale=1),
    "Scaling scores to length 1": changed("search", unit_lengths=("never",)),
    "All but one way of doing so": changed("search", unit_lengths=("softly",)),
    "Surplus clusters": changed("search", groups_per_domain=1, spare_groups=0),
    "Sweeps between merges": changed("search", quick_annealing=()),
    "Tempering": at_every_scale(temper=1),
    "The spherical part of the covariance": at_every_scale(sphericity=0),
    "Spatially variable genes": Defaults(genes="variable", scaling="none"),
    "Averaging before the PCA": changed("molecular", pooling=0),
    "Spatial axes": Defaults(spatial_axes=False),
    "The density of nuclei": changed("weights", least_density_change=np.inf),
}
WITH_K_CHOSEN = {
    "Six of the eight searches": changed("selection", n_searches=2),
    "The surplus domains as a yardstick": Defaults(surplus_factor=0),
    "The allowance for noise": Defaults(sites_of_noise=0),
    "Well-separated domains": Defaults(least_separation=1e6),
    "The test for a gradient": changed("separation", sharp_border=0),
}


def compare(presets, seeds, k):
    """Each change in the mean over studies, and its range with any one study left out."""
    studies = {study: list(map(load, names)) for study, names in STUDIES.items()}
    default = None
    for name, preset in {"Nothing": DEFAULTS, **presets}.items():
        start = time.process_time()
        scores = pd.Series(
            {
                study: np.mean([mean_ari(data, seeds, k, preset=preset, inference="icm") for data in own])
                for study, own in studies.items()
            }
        )
        seconds = (time.process_time() - start) / len(seeds)
        default = scores if default is None else default
        change = scores - default
        others = (change.sum() - change) / (len(change) - 1)
        print(
            f"{name}: {scores.mean():.3f}, {change.mean():+.3f} ({others.min():+.3f} to {others.max():+.3f}) "
            f"in {seconds:.0f} s; most hurt: {change.idxmin()} {change.min():+.2f}; "
            f"most helped: {change.idxmax()} {change.max():+.2f}",
            flush=True,
        )


def given(seeds):
    compare(WITH_K_GIVEN, seeds, None)


def chosen(seeds):
    compare(WITH_K_CHOSEN, seeds, "auto")


if __name__ == "__main__":
    main(__doc__, [given, chosen])
