"""Learns how much the composition and each further modality should count beside the expression."""

from dataclasses import replace

import numpy as np

from ....core.runtime import Runtime
from ..embedding.axes import shared_by_neighbours
from ..embedding.composition import density_is_informative, image_noise
from ..embedding.observations import Observations
from ..sampler.mixture import Mixture
from .modes import best_mode
from .scoring import Covariation

_TRIALS = 4


def weigh_composition(data: Observations, mixture: Mixture, k: int, rng: np.random.Generator) -> Mixture:
    """Judge the counts' noise within one domain, and then within rough ones found at that cautious weight."""
    if not data.composition.shape[1]:
        return mixture
    if mixture.fixed_image_weight is None:
        cautious = weigh_within(data, mixture, np.zeros(len(data), np.intp))
        mixture = weigh_within(data, mixture, best_mode(cautious.field(data), k, rng, split=False).labels)
    is_used = bool(data.scores.shape[1] and mixture.image_weight(data) and not mixture.defaults.paper_priors)
    return replace(mixture, density=is_used and density_is_informative(data))


def weigh_within(data: Observations, mixture: Mixture, labels: np.ndarray) -> Mixture:
    """Overdispersed counts are worth fewer independent ones, and counts unlike their neighbours' none."""
    if not data.composition.shape[1] or mixture.defaults.paper_priors:
        return mixture
    noise = image_noise(data.composition, labels, data.graph)
    relevance = noise.relevance if data.scores.shape[1] else 1
    return replace(mixture, image_share=relevance / noise.overdispersion, overdispersion=noise.of_totals)


def weigh_modalities(data: Observations, mixture: Mixture, k: int, runtime: Runtime) -> Mixture:
    """Give each modality the largest weight at which the domains still explain the expression.

    One that agrees with the expression, or that divides what the expression leaves whole, costs it nothing.
    A stain's gradient or another section's image draws borders of its own, and does.
    """
    defaults = mixture.defaults
    expression = Covariation.of(data.scores, data.graph)
    for name, values in data.modalities.items():
        weights = (
            [0.0, *defaults.modality_weights]
            if shared_by_neighbours(values, data.graph, runtime.rng)
            else [0.0]
        )
        trials = [
            replace(mixture, modality_weights=mixture.modality_weights | {name: weight}) for weight in weights
        ]
        if (
            len(trials) > 1
            and data.scores.shape[1]
            and shared_by_neighbours(data.scores, data.graph, runtime.rng)
        ):
            tasks = list(zip(trials, runtime.rng.spawn(len(trials)), strict=True))
            explained = np.array(
                runtime.map(_explained, tasks, data, expression, k, label=f"Weighing {name}")
            )
            harmless = explained >= explained[0] - defaults.modality_cost
            trials = trials[: np.logical_and.accumulate(harmless).sum()]
        mixture = trials[-1]
    return mixture


def _explained(
    task: tuple[Mixture, np.random.Generator], data: Observations, expression: Covariation, k: int
) -> float:
    mixture, rng = task
    field = mixture.field(data)
    return float(np.mean([expression.explained(best_mode(field, k, rng).labels) for _ in range(_TRIALS)]))
