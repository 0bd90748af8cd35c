"""Spatial domains as a mixture under a Markov random field."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any, ClassVar

import numpy as np
import xarray as xr

from ...core.errors import InputError, require_choice, require_integer
from ...core.fit import Fit
from ...core.interfaces import DataProfile, Model, View
from ...core.limits import MAX_DOMAINS
from ...core.registry import resolve
from ...core.runtime import Runtime
from ...core.tissue import Tissue
from ...inference.gibbs import CHAIN_LENGTH, Chains, Gibbs, Record
from ...profiles.geospatial import Geospatial
from ...profiles.image import Image
from ...profiles.molecular import Molecular
from ...profiles.principal import SCALINGS
from .field import State
from .priors import LabelPrior
from .problem import Problem, prepare
from .specification import COVARIANCES, Specification
from .summary import summarize
from .transfer import prepare_transfer

_DIMS = {
    "mean": ("domain", "component"),
    "variance": ("domain", "component"),
    "covariance": ("domain", "component", "other_component"),
    "shares": ("domain", "cell_type"),
    "composition": ("domain", "cell_type"),
}


class _ImageIfPresent(Image):
    def extract(self, tissue: Tissue, runtime: Runtime, learnt: xr.Dataset | None = None) -> View[Any]:
        return super().extract(tissue, runtime, learnt) if self.key in tissue.table.obsm else View(None)


@dataclass(frozen=True)
class MRFMixture(Model):
    """Normal × multinomial^w domains under a label prior. `sm.tl.domains` describes the settings."""

    name: ClassVar[str] = "mrf_mixture"
    result_kind: ClassVar[str] = "domains"
    default_key: ClassVar[str] = "domain"

    n_domains: int | str | Sequence[int] = "auto"
    prior: LabelPrior | str | Mapping[str, Any] = "potts"
    _: KW_ONLY
    preset: str | None = None
    composition: str | None = "auto"
    use_rep: str | None = None
    image_weight: float | None = None
    grid: float | None = None
    covariance: str | None = None
    n_components: int | None = None
    pooling: float | None = None
    expression: bool = True
    min_island: int = 0

    def __post_init__(self) -> None:
        object.__setattr__(self, "prior", resolve(self.prior, LabelPrior))
        if not (isinstance(self.n_domains, str) and self.n_domains == "auto"):
            listed = isinstance(self.n_domains, list | tuple | range | np.ndarray) and len(self.n_domains) > 0
            for k in self.n_domains if listed else [self.n_domains]:  # type: ignore[union-attr]
                require_integer("n_domains, unless it is 'auto',", k, 1, MAX_DOMAINS)
        require_choice("preset", self.preset, (None, "iimpact"))
        require_choice("covariance", self.covariance, (None, *COVARIANCES))
        require_choice("expression", self.expression, (True, False))
        require_integer("min_island", self.min_island, 0)
        if self.n_components is not None:
            require_integer("n_components", self.n_components, 1, 200)
        _require_number("image_weight", self.image_weight, 0, 1)
        _require_number("pooling", self.pooling, 0, 1_000)
        _require_number("grid", self.grid, 1e-100, 1e100)
        if not self.expression and self.image_weight == 0:
            raise InputError("With expression=False and image_weight=0, nothing is left to fit.")

    def profiles(self) -> Mapping[str, DataProfile]:
        profiles: dict[str, DataProfile] = {"geospatial": Geospatial()}
        if self.composition is not None:
            automatic = isinstance(self.composition, str) and self.composition == "auto"
            profiles["image"] = _ImageIfPresent() if automatic else Image(self.composition)
        if self.expression and self.preset:
            profiles["molecular"] = Molecular(self.use_rep, self.n_components or 3, genes="variable")
        elif self.expression:
            # A user's embedding, unlike a PCA, need not have its signal in its first columns.
            width = max(self.n_components or 0, 40 if self.use_rep is None else 2_048)
            profiles["molecular"] = Molecular(self.use_rep, width, scalings=SCALINGS)
        return profiles

    def specification(self) -> Specification:
        """The settings that do not depend on the data."""
        prior: LabelPrior = resolve(self.prior, LabelPrior)
        if self.preset is None:
            return Specification(prior, self.covariance or "shared")
        published = 0.05 if self.grid is None else 0.5
        weight = published if self.image_weight is None else self.image_weight
        return Specification(prior, self.covariance or "diagonal", published=True, image_weight=weight)

    def prepare(self, views: Mapping[str, Any], runtime: Runtime) -> Problem:
        if self.image_weight and views.get("image") is None:
            raise InputError("image_weight needs a composition: run sm.pp.composition, or name one.")
        return prepare(self, views, runtime)

    def chain_length(self, problem: Problem) -> tuple[int, int]:
        """On large tissue the parameters hardly move, and the draws only have to resolve each label."""
        return CHAIN_LENGTH if len(problem.field) < 30_000 else (30, 70)

    def initialize(self, problem: Problem, rng: np.random.Generator) -> State:
        """Start from the chosen mode, with a tenth of the labels swapped so that chains differ."""
        labels = problem.start.labels.copy()
        swapped = np.flatnonzero(rng.random(len(labels)) < (0 if problem.fixed else 0.1))
        labels[swapped] = rng.permutation(labels[swapped])
        state = problem.field.state(labels, problem.start.n_domains)
        state.strength = problem.start.strength
        # The first parameters come from the mode itself: those of a small domain would be lost otherwise.
        problem.field.draw_parameters(
            State(labels, problem.start.sums, state.strength, state.parameters), rng
        )
        return state

    def sweep(self, problem: Problem, state: State, rng: np.random.Generator) -> State:
        field = problem.field
        # In a transfer the labels follow the source's parameters, and the draws describe the new section.
        state.parameters |= problem.fixed
        field.draw_labels(state, rng, smallest=0 if problem.fixed else 1)
        field.draw_parameters(state, rng)
        if type(field.prior).update_strength is not LabelPrior.update_strength:
            state.strength = float(field.prior.update_strength(state.strength, field.contacts(state), rng))
        return state

    def labels(self, problem: Problem, state: State) -> tuple[np.ndarray, int]:
        return state.labels, state.n_domains

    def record(self, problem: Problem, state: State) -> Record:
        record = {name: (_DIMS[name][-value.ndim :], value) for name, value in state.parameters.items()}
        return {**record, "strength": ((), state.strength), "lp": ((), problem.field.log_density(state))}

    def summarize(self, problem: Problem, result: Chains) -> Mapping[str, xr.Dataset]:
        return summarize(problem, result, self.min_island)

    def transfer(self, views: Mapping[str, Any], fit: Fit, runtime: Runtime) -> Mapping[str, xr.Dataset]:
        problem = prepare_transfer(self, views, fit, runtime)
        return self.summarize(problem, Gibbs().run(self, problem, runtime))


def _require_number(name: str, value: Any, low: float, high: float) -> None:
    if value is not None and (
        isinstance(value, bool) or not isinstance(value, Real) or not low <= float(value) <= high
    ):
        span = "a positive number" if high > 1e6 else f"a number from {low:g} to {high:g}"
        raise InputError(f"{name} must be None or {span}, not {value!r}.")
