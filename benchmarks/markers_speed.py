"""Marker tests a second beside statsmodels, and growth with the locations and the sections."""

import logging
import time
import warnings

import numpy as np
from common import section
from statsmodels.discrete.discrete_model import NegativeBinomial
from threadpoolctl import threadpool_limits

import spatialmodel as sm

PEER_GENES = 40


def seconds(data, groupby, errors, repeats=2, **options):
    """The least CPU time of a whole call on one thread."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        sm.tl.markers(data, groupby, errors=errors, n_jobs=1, **options)
        times.append(time.process_time() - start)
    return min(times)


def statsmodels_rate(data):
    """Tests a second, on a random sample of genes against every layer."""
    data = data[data.obs["label"].notna()]
    totals = np.asarray(data.X.sum(axis=1)).ravel()
    counts = data.X[:, np.random.default_rng(0).choice(data.n_vars, PEER_GENES, replace=False)].toarray()
    designs = [
        np.column_stack([np.ones(data.n_obs), data.obs["label"] == layer]) for layer in set(data.obs["label"])
    ]
    start = time.process_time()
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        for gene in counts.T.astype(float):
            for design in designs:
                NegativeBinomial(gene, design, offset=np.log(totals / totals.mean())).fit(disp=0)
    return PEER_GENES * len(designs) / (time.process_time() - start)


def in_sections(n_sections, n_spots, n_genes):
    """The same spots on one long lattice, cut into sections that each have all four domains."""
    data = sm.datasets.tissue(n_spots, n_genes, n_domains=4, mean_count=0.5)
    place = np.arange(n_spots)
    tile, within = np.divmod(place, n_spots // 400)
    data = data[np.random.default_rng(0).permutation(n_spots)]
    data = data[np.lexsort((data.obs["true_domain"].cat.codes, tile))].copy()
    data.obsm["spatial"] = np.column_stack([5 * tile + within % 5, within // 5]).astype(float)
    data.obs["section"] = (place * n_sections // n_spots).astype(str)
    return data


if __name__ == "__main__":
    logging.getLogger("spatialmodel").setLevel(logging.ERROR)
    cortex = section("dlpfc_151673")
    peer = statsmodels_rate(cortex)
    print(f"statsmodels: {peer:,.0f} tests a second")
    for errors in "independent", "spatial":
        rate = cortex.n_vars * cortex.obs["label"].nunique() / seconds(cortex, "label", errors)
        print(f"{errors}: {rate:,.0f} tests a second, {rate / peer:.0f} times statsmodels")
    small, large = (sm.datasets.tissue(n, 500, n_domains=7, mean_count=0.3) for n in (10_000, 100_000))
    for errors in "independent", "spatial":
        ratio = seconds(large, "true_domain", errors) / seconds(small, "true_domain", errors)
        print(f"{errors}: ten times the locations take {ratio:.1f} times as long")
    for shape in (20_000, 200), (20_000, 1_000), (40_000, 60), (8_000, 300):
        few, many = (
            seconds(in_sections(n, *shape), "true_domain", "spatial", section_key="section")
            for n in (40, 400)
        )
        print(f"{shape} spots and genes: 40 sections {few:.2f} s, 400 {many:.2f} s, {many / few:.1f} times")
