"""Learns how much the composition and each further modality should count beside the expression."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ....core.runtime import Runtime
from ..embedding.composition import density_is_informative, image_noise
from ..embedding.observations import Observations
from ..sampler.mixture import Mixture
from .modes import find_mode, n_clusters
from .scoring import Covariation
from .separation import find_separated


class Structured(NamedTuple):
    """Which of the measurements are smoother than they would be on shuffled sites."""

    expression: bool
    composition: bool
    modalities: set[str]


def weigh_composition(data: Observations, mixture: Mixture, k: int, rng: np.random.Generator) -> Mixture:
    """Judge the counts' noise within the domains that they draw alone, which expression might not show."""
    if not data.composition.shape[1]:
        return mixture
    if mixture.fixed_image_weight is None:
        alone = replace(data, scores=data.scores[:, :0], modalities={}, counts=None)
        cautious = weigh_within(alone, mixture, np.zeros(len(data), np.intp))
        mixture = weigh_within(data, mixture, find_mode(cautious.field(alone), k, rng).labels)
    is_used = bool(data.scores.shape[1] and mixture.image_weight(data) and not mixture.defaults.paper_priors)
    # The density is a column of the embedding, which an emission of counts does not read.
    is_used = is_used and data.counts is None
    return replace(mixture, density=is_used and density_is_informative(data, mixture.defaults.weights))


def weigh_within(data: Observations, mixture: Mixture, labels: np.ndarray) -> Mixture:
    """Overdispersed counts are worth fewer independent ones, and counts unlike their neighbours' none.

    Beside the expression, residuals that neighbours share count as overdispersion too.
    """
    if not data.composition.shape[1] or mixture.defaults.paper_priors:
        return mixture
    noise = image_noise(data.composition, labels, data.graph, mixture.defaults.weights.composition_z)
    share = noise.relevance / noise.of_totals if data.scores.shape[1] else 1 / noise.overdispersion
    return replace(mixture, image_share=share, overdispersion=noise.of_totals)


def weigh_modalities(
    data: Observations, mixture: Mixture, structured: Structured, k: int, runtime: Runtime
) -> Mixture:
    """Give each modality the largest weight at which the domains still explain the expression.

    One that agrees with the expression, or that divides what the expression leaves whole, costs it nothing.
    A stain's gradient or another section's image draws borders of its own, and does.
    """
    for name in data.modalities:
        weight = float(name in structured.modalities)
        if weight and structured.expression:
            weight = _modality_weight(name, data, mixture, k, runtime)
        mixture = _with_weight(mixture, name, weight)
    return mixture


def _modality_weight(name: str, data: Observations, mixture: Mixture, k: int, runtime: Runtime) -> float:
    defaults = mixture.defaults
    weights = [0.0, *defaults.modality_weights]
    trials = [_with_weight(mixture, name, weight) for weight in weights]
    expression = Covariation.of(data.scores, data.graph)
    tasks = list(zip(trials, runtime.rng.spawn(len(trials)), strict=True))
    explained = np.array(runtime.map(_explained, tasks, data, expression, k, label=f"Weighing {name}"))
    harmless = 1 - explained <= (1 + defaults.modality_cost) * (1 - explained[0]) + defaults.weights.tolerance
    weight = weights[np.logical_and.accumulate(harmless).sum() - 1]
    if weight < weights[-1] and name not in mixture.borders_only:
        # A well-separated domain of its own may take the place of one that merely sliced the expression.
        n_groups = n_clusters(k, len(data), defaults.separation)
        without, with_it = (
            find_separated(data, trial, n_groups, runtime) for trial in (trials[0], trials[-1])
        )
        least = explained[0] - defaults.weights.cost_of_a_domain
        if with_it.max() > without.max() and expression.explained(with_it) > least:
            return weights[-1]
    return weight


def _with_weight(mixture: Mixture, name: str, weight: float) -> Mixture:
    return replace(mixture, modality_weights=mixture.modality_weights | {name: weight})


def _explained(
    task: tuple[Mixture, np.random.Generator], data: Observations, expression: Covariation, k: int
) -> float:
    mixture, rng = task
    field = mixture.field(data)
    modes = (find_mode(field, k, rng) for _ in range(mixture.defaults.weights.n_fits))
    return float(np.mean([expression.explained(mode.labels) for mode in modes]))
