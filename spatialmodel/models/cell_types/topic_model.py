"""Shares each location's nuclei among cell types that are learnt from the counts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.errors import require_integer
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model
from ...core.presets import resolve_preset
from ...core.runtime import Runtime
from .defaults import TOPIC_DEFAULTS, TopicDefaults
from .profiles import CountsAndNuclei, Mixtures, fitted_columns
from .topics import Topics, fit_topics, proportions


@dataclass(frozen=True)
class TopicModel(Model):
    """Latent Dirichlet allocation of the counts. `pp.deconvolve` explains the settings.

    Parameters
    ----------
    preset
        Other constants, as a `TopicDefaults`.
    """

    name: ClassVar[str] = "topic_model"
    result_kind: ClassVar[str] = "deconvolution"
    function: ClassVar[str] = "deconvolve"
    default_inference: ClassVar[Any] = "direct"
    default_key: ClassVar[str] = "composition"

    n_types: int
    n_nuclei: str = "n_nuclei"
    preset: TopicDefaults | None = None

    def __post_init__(self) -> None:
        require_integer("n_types", self.n_types, 2, self.defaults.max_types)
        if self.preset is not None:
            object.__setattr__(self, "preset", self.defaults)

    @property
    def defaults(self) -> TopicDefaults:
        """The constants of the chosen preset."""
        return resolve_preset(self.preset, {None: TOPIC_DEFAULTS})

    def profiles(self) -> Mapping[str, DataProfile]:
        return {"mixtures": CountsAndNuclei(self.n_nuclei)}

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Mixtures:
        return views["mixtures"]

    def compute(self, problem: Mixtures, runtime: Runtime) -> tuple[Topics, np.ndarray]:
        topics = fit_topics(problem.counts, self.n_types, self.defaults, runtime)
        return topics, proportions(problem.counts, topics, self.defaults, runtime)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        """Keep the fit's profiles, and find the proportions from those of its genes that were measured."""
        problem = self.prepare(views, runtime)
        learnt = fit["learnt/mixtures"]["profiles"]
        found, columns = fitted_columns(learnt["gene"], problem, self.n_types, runtime)
        topics = Topics(columns, learnt.to_numpy()[found])
        coverage = topics.profiles.sum(axis=0)
        on_panel = topics._replace(profiles=topics.profiles / coverage)
        # A type of which the panel sees little holds more of the RNA than its share of these counts.
        amounts = proportions(problem.counts, on_panel, self.defaults, runtime) / coverage
        return self.summarize(problem, (topics, amounts / amounts.sum(axis=1, keepdims=True)))

    def summarize(self, problem: Mixtures, result: tuple[Topics, np.ndarray]) -> Mapping[str, xr.Dataset]:
        topics, shares = result
        types = np.array([f"type {k + 1}" for k in range(self.n_types)], object)
        learnt = xr.Dataset(
            {"profiles": (("gene", "type"), topics.profiles)}, problem.genes[topics.genes].coords
        )
        estimates = learnt.reset_coords(drop=True).assign(
            value=(("location", "type"), np.nan_to_num(shares) * problem.n_nuclei),
            proportions=(("location", "type"), shares),
            classes=("type", types),
            columns=("type", types),
        )
        return {"estimates": estimates.assign_coords(type=types), "learnt/mixtures": learnt}
