"""The default pipeline on arrays, cheaply enough to be repeated on simulated counts."""

import numpy as np
import scipy.sparse as sp

from ...core.counts import Counts
from ...core.runtime import Runtime
from ...profiles.geospatial import Layout
from ...profiles.principal import fingerprint_counts, learn_projection
from .arrangement import Arrangement
from .priors import Potts
from .reduction import Basis
from .search import best_mode
from .selection import COMPONENTS, Scored, guide, list_recipes
from .specification import Specification
from .tuning import spatial_share


def quick_domains(
    matrix: sp.csr_array, layout: Layout, n_domains: int, rng: np.random.Generator
) -> np.ndarray:
    """Label locations × genes counts with the plainest recipe, one start and no chains."""
    counts = Counts.of(matrix)
    projection = learn_projection(counts, layout, np.arange(counts.shape[1]), Runtime(rng, quiet=True))
    embeddings = projection.apply(counts.select(), np.maximum(counts.margins.location_totals, 1))
    data = Arrangement.of(layout, embeddings, np.empty((counts.shape[0], 0)), fingerprint_counts(counts))
    basis, scores = Basis.spatial(data.embeddings[0], data, min(COMPONENTS))
    scored = Scored(data, [scores], Specification(Potts(), temper=spatial_share(scores, data)))
    field = scored.field(list_recipes([basis], None, None)[0])
    return best_mode(field, guide(field), n_domains, rng, 1).labels[data.site].astype(np.int64)
