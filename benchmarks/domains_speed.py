"""One full Gibbs sweep beside `numpy.exp`, and the published setting's time on the breast section."""

import timeit

import numpy as np
from common import section

import spatialmodel as sm
from spatialmodel.core.runtime import single_threaded_libraries
from spatialmodel.profiles.molecular import Embedding
from spatialmodel.spatial.layout import Layout


def fastest(function, repeat):
    function()
    return min(timeit.repeat(function, number=1, repeat=repeat))


def sweep(side, k=7):
    rng, (row, column) = np.random.default_rng(0), np.divmod(np.arange(side**2), side)
    values = 2 * rng.normal(size=(k, 3))[row * k // side] + rng.normal(size=(side**2, 3))
    layout = Layout.of(np.column_stack([column + row % 2 / 2, row * np.sqrt(3) / 2]))
    model = sm.models.MRFMixture(k, preset="iimpact")
    problem = model.prepare(
        {"geospatial": layout, "molecular": Embedding([values], values[:, 0])}, sm.Runtime(rng)
    )
    state, array = model.initialize(problem, rng), rng.normal(size=(side**2, k))
    # In turns, so that a busy spell of the machine slows both.
    steps = lambda: model.sweep(problem, state, rng), lambda: np.exp(array)
    ours, theirs = np.array([[fastest(step, 10) for step in steps] for _ in range(20_000 // side)]).T
    each, ratio = 1e9 * np.median(ours) / side**2, np.median(ours / theirs)
    print(f"{side**2:,} locations: {each:.1f} ns each, {ratio:.2f} × exp (target 2)")


if __name__ == "__main__":
    with single_threaded_libraries():
        for side in (100, 316, 1_000):
            sweep(side)
    breast = section("iimpact_breast")
    seconds = fastest(lambda: sm.tl.domains(breast, 5, "iimpact", "nuclei_counts", "X_pca"), 3)
    print(f"The published setting on the breast section: {seconds:.2f} s (aim 2)")
