"""The search: from an embedded sample to the partition that the engine starts from."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, product
from typing import NamedTuple

import numpy as np
import xarray as xr

from ....core.runtime import Runtime
from ..criteria import Criterion
from ..defaults import Scale
from ..embedding.observations import Observations
from ..sampler.field import Field
from ..sampler.mixture import Mixture
from .candidates import count_separated, find_candidates, scored, separated_domains
from .consensus import consensus
from .marks import complete, named_by_marks
from .modes import clustering_values, find_mode, n_clusters, nearest_mode
from .scales import draw_scales, scale_prior
from .scoring import Covariation
from .separation import find_separated
from .weights import Structured, weigh_composition, weigh_modalities


class Request(NamedTuple):
    """What the user asked for."""

    #: The numbers of domains to choose from. None: any.
    candidates: Sequence[int] | None
    criterion: Criterion
    #: Steps of pooling. None: the data choose.
    steps: float | None
    structured: Structured
    #: The number of sites in a typical section, of which the search may see only a sample.
    section_size: float
    #: Each site's batch.
    batch: np.ndarray
    #: Each site's label where it is known, or to start from. -1 elsewhere.
    known: np.ndarray | None = None
    init: np.ndarray | None = None


class Partition(NamedTuple):
    """What the search found."""

    labels: np.ndarray
    n_domains: int
    mixture: Mixture
    #: The partitions of other embeddings and nearby scales.
    replicates: list[np.ndarray]
    #: The scores of the numbers of domains and of the scales, where these were compared.
    comparisons: xr.Dataset


class Replicate(NamedTuple):
    """One embedding of the sites' expression."""

    scores: np.ndarray
    #: The positions of its genes in `Observations.counts`. None: all.
    genes: np.ndarray | None = None


class Trial(NamedTuple):
    """One whole fit."""

    mixture: Mixture
    replicate: Replicate
    rng: np.random.Generator
    unit_length: str


def search(
    data: Observations, replicates: Sequence[Replicate], mixture: Mixture, request: Request, runtime: Runtime
) -> Partition:
    """Weigh the modalities, choose the number of domains and their scale, and let many fits vote."""
    defaults = mixture.defaults
    scales = defaults.scales if request.steps is None else (defaults.scale(request.steps),)
    if not data.scores.shape[1] and not data.modalities:
        scales = (defaults.scale(defaults.search.usual_steps),)
    candidates = request.candidates or []
    k = candidates[0] if len(candidates) == 1 else min(defaults.weights.pilot_domains, len(data))
    usual = mixture.at(_nearest(scales, defaults.search.usual_steps))
    mixture = weigh_composition(data, usual, k, runtime.rng)
    fine = mixture.at(_nearest(scales, defaults.search.fine_steps))
    mixture = weigh_modalities(data, fine, request.structured, k, runtime).at(mixture.scale)

    comparisons = xr.Dataset()
    separated = None
    if len(candidates) != 1:
        separated = separated_domains(data, _for_counting(data, mixture), runtime)
        is_spatial = any(request.structured)
        if len(scales) > 1:
            # Domains are counted at the usual scale, unless that would already blur them.
            scores = _compare_scales(data, mixture, k, request._replace(section_size=0), runtime)[1]
            mixture = mixture.at(min(scales[scores.argmax()], mixture.scale))
        counted = _for_counting(data, mixture)
        found = find_candidates(
            data, counted, request.candidates, separated, request.batch, is_spatial, runtime
        )
        comparisons = scored(found, request.criterion)
        k = int(comparisons["candidate_score"].idxmax())
    if request.known is not None:
        k = max(k, request.known.max() + 1)

    init = request.init
    if init is None and len(scales) > 1 and k > 1:
        if separated is None:
            separated = find_separated(data, mixture, n_clusters(k, len(data), defaults.separation), runtime)
        if _is_the_answer(separated, k, data, request.batch, mixture, runtime):
            init = separated
            scales = (fine.scale,)
    by_scale: list[np.ndarray] = []
    scores = np.zeros(1)
    if len(scales) > 1:
        by_scale, scores = _compare_scales(data, mixture, k, request, runtime)
        comparisons["scale_score"] = xr.DataArray(
            scores, {"steps": [scale.steps for scale in scales[: len(scores)]]}
        )
    mixture = mixture.at(scales[scores.argmax()])
    drawn = draw_scales(scales, scores, defaults.n_replicates, defaults)

    field = mixture.field(data)
    partitions = _fit_replicates(data, replicates, mixture, drawn, k, init, runtime)
    if partitions:
        labels = consensus(partitions)
    else:
        labels = _mode(field, k, init, runtime.rng, defaults.search.n_starts)
    if request.known is not None:
        start = named_by_marks([labels, *partitions, *by_scale], request.known, k)
        labels = _mode(replace(field, known=request.known), k, start, runtime.rng)
        partitions = _fit_replicates(data, replicates, mixture, drawn, k, labels, runtime)
    return Partition(labels, k, mixture, partitions, comparisons)


def _for_counting(data: Observations, mixture: Mixture) -> Mixture:
    """Without what only moves borders: such modalities, and the nuclei's density, which falls at the edge."""
    if not data.scores.shape[1]:
        return mixture
    weights = {
        name: weight for name, weight in mixture.modality_weights.items() if name not in mixture.borders_only
    }
    return replace(mixture, density=False, modality_weights=weights)


def _nearest(scales: Sequence[Scale], steps: float) -> Scale:
    return min(scales, key=lambda scale: abs(scale.steps - steps))


def _is_the_answer(
    separated: np.ndarray, k: int, data: Observations, batch: np.ndarray, mixture: Mixture, runtime: Runtime
) -> bool:
    """Whether K domains are well separated, and explain as much as any. Pooling could only blur them."""
    if separated.max() + 1 != k or count_separated(separated, batch, mixture.defaults.selection) != k:
        return False
    covariation = Covariation.of_all(data, mixture)
    rival = find_mode(mixture.field(data), k, runtime.rng).labels
    return covariation.explained(separated) > covariation.explained(rival) - mixture.defaults.least_gain


def _compare_scales(
    data: Observations, mixture: Mixture, k: int, request: Request, runtime: Runtime
) -> tuple[list[np.ndarray], np.ndarray]:
    """Fit the scales up to one past the likeliest. Return the partitions, and each scale's score."""
    defaults = mixture.defaults
    # An image is smooth at every scale, and would draw the choice to the coarsest.
    mixture = replace(mixture, modality_weights=_for_counting(data, mixture).modality_weights)
    prior = scale_prior(request.section_size, k, defaults)
    prior = prior[: prior.argmax() + 2]
    unit_lengths = defaults.search.unit_lengths[: defaults.search.fits_per_scale]
    settings = list(product(defaults.scales[: len(prior)], unit_lengths))
    trials = [
        Trial(mixture.at(scale), Replicate(data.scores), rng, length)
        for (scale, length), rng in zip(settings, runtime.rng.spawn(len(settings)), strict=True)
    ]
    partitions = runtime.map(_fit, trials, data, k, request.init, label="Comparing scales")
    covariation = Covariation.of_all(data, mixture)
    explained = np.reshape([covariation.explained(labels) for labels in partitions], (len(prior), -1))
    scores = prior + np.log(np.maximum(explained.mean(axis=1), 1e-6))
    return partitions, scores


def _fit_replicates(
    data: Observations,
    replicates: Sequence[Replicate],
    mixture: Mixture,
    scales: Sequence[Scale],
    k: int,
    init: np.ndarray | None,
    runtime: Runtime,
) -> list[np.ndarray]:
    """One fit for each of `scales`, taking the embeddings and the ways of scaling their scores in turn."""
    embeddings = cycle([Replicate(data.scores), *replicates])
    unit_lengths = cycle(mixture.defaults.search.unit_lengths)
    trials = list(
        map(Trial, map(mixture.at, scales), embeddings, runtime.rng.spawn(len(scales)), unit_lengths)
    )
    return runtime.map(_fit, trials, data, k, init, label="Comparing embeddings")


def _fit(trial: Trial, data: Observations, k: int, init: np.ndarray | None) -> np.ndarray:
    scores, genes = trial.replicate
    counts = data.counts if data.counts is None or genes is None else data.counts[:, genes]
    field = trial.mixture.field(replace(data, scores=scores, counts=counts), trial.unit_length)
    return _mode(field, k, init, trial.rng)


def _mode(
    field: Field, k: int, init: np.ndarray | None, rng: np.random.Generator, starts: int = 1
) -> np.ndarray:
    if init is None:
        return max((find_mode(field, k, rng) for _ in range(starts)), key=field.log_density).labels
    labels = complete(init, clustering_values(field), k, field.defaults.search, rng)
    return nearest_mode(field, labels, k, rng).labels
